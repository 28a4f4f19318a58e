-- Optuna's MedianPruner: stop a run whose best score is below the median of the completed runs at that step.
--
-- Configs run one after another, as parts/trials.sql orders them. Steps count from 1. A tie goes on, and
-- a run with nothing but NaN stops. Every run's pick is its best epoch up to its stop, the earliest of equals.
-- A run that is not stopped ends where the task's rule ends it, as under `devset`.
--
-- title: Median
-- caption: stops runs that fall below the median of earlier ones
-- param n_startup_trials: integer >= 0 = 5  -- runs that must complete before any is stopped
-- param n_warmup_steps: integer >= 0 = 0  -- no run is stopped before this step
-- param interval_steps: integer >= 1 = 1  -- steps from one check to the next
-- param n_min_trials: integer >= 1 = 1  -- completed runs that must have a score at a step for it to count
-- param order: recorded|name = recorded  -- of the trials; where none is recorded, orders are drawn
-- param orders: integer >= 1 <= 10000, or auto = auto  -- how many are drawn; auto is 50, or fewer in a large task
-- param budget: integer >= 1, or none = $rule_epochs  -- as in devset
-- param extend: integer >= 1, or none = $rule_extend  -- as in devset
-- needs: budget if extend  -- `extend` needs a budget to extend. Add budget=N
-- trait: own dev set, compares configs, lean curves

WITH RECURSIVE seen AS NOT MATERIALIZED ({{parts/reports}}),
trials AS MATERIALIZED ({{parts/trials}}),
-- As lists, so that a turn does not read the evaluations of runs that have no part in it. `epochs` is left out where it
-- only counts from 1. NULL stands for NaN. Infinities count, as in Optuna.
runs AS MATERIALIZED (
    SELECT run_id, nullif(list(epoch), range(1, count(*) + 1)) AS epochs, list(value) AS reported,
           min(if(warm, epoch, NULL)) AS first_check,
           greatest(max(if(warm, NULL, $direction * value)), $direction * arg_min_null(value, if(warm, epoch, NULL))) AS first_best
    FROM (SELECT *, nullif(dev, 'NaN') AS value, epoch >= $n_warmup_steps AS warm FROM seen)
    LEFT JOIN (SELECT DISTINCT run_id, last_epoch FROM trials WHERE $budget IS NOT NULL) USING (run_id)
    WHERE $budget IS NULL OR epoch <= last_epoch
    GROUP BY run_id
),
-- One turn at a time, in all searches at once. The medians, `bars`, are worked out anew only after a run completes.
turns AS (
    SELECT DISTINCT search, 0::BIGINT AS turn, NULL::BIGINT AS run_id, NULL::BIGINT AS pruned_at, []::BIGINT[] AS completed,
           NULL::MAP(BIGINT, DOUBLE) AS bars
    FROM trials
    UNION ALL (
        WITH rivals AS (
            SELECT search, epoch, list_sort(list(value) FILTER (value IS NOT NULL)) AS sorted
            FROM (SELECT search, unnest(coalesce(epochs, range(1, len(reported) + 1))) AS epoch, unnest(reported) AS value
                  FROM (SELECT search, unnest(completed) AS run_id FROM turns
                        WHERE bars IS NULL AND len(completed) >= $n_startup_trials) JOIN runs USING (run_id))
            GROUP BY search, epoch
            HAVING count(*) >= $n_min_trials
        ),
        -- As NumPy interpolates, since a last bit can break a tie.
        medians AS (
            SELECT search, epoch, sorted[(len(sorted) + 1) // 2] AS low, coalesce(sorted[(len(sorted) + 3) // 2], low) AS high,
                   $direction * nullif(CASE len(sorted) % 2 WHEN 1 THEN low + (high - low) * 0 ELSE high - (high - low) / 2 END, 'NaN') AS bar
            FROM rivals
        ),
        current AS (
            SELECT trials.*, completed, coalesce(bars, anew) AS bars
            FROM trials JOIN (SELECT search, turn + 1 AS turn, completed, bars FROM turns) USING (search, turn)
            LEFT JOIN (SELECT search, map(list(epoch), list(bar)) AS anew FROM medians GROUP BY search) USING (search)
        ),
        -- Most runs fall at their first check, and the rest of their curves is never read.
        opened AS (
            SELECT search, runs.*, bars, coalesce(first_best IS NULL OR first_best < bars[first_check], false) AS falls
            FROM current JOIN runs USING (run_id)
            WHERE len(completed) >= greatest($n_startup_trials, 1) AND first_check IS NOT NULL
        ),
        checks AS (
            SELECT search, epoch, max($direction * value) OVER so_far AS best
            FROM (SELECT search, unnest(coalesce(epochs, range(1, len(reported) + 1))) AS epoch, unnest(reported) AS value
                  FROM opened WHERE NOT falls)
            WINDOW so_far AS (PARTITION BY search ORDER BY epoch ROWS UNBOUNDED PRECEDING)
            QUALIFY epoch >= $n_warmup_steps
                AND ($interval_steps = 1 OR lag(epoch, 1, -1) OVER so_far < epoch - (epoch - $n_warmup_steps) % $interval_steps)
        ),
        pruned AS (
            SELECT search, first_check AS pruned_at FROM opened WHERE falls
            UNION ALL
            SELECT search, min(epoch)
            FROM checks
            JOIN (SELECT search, unnest(map_keys(bars)) AS epoch, unnest(map_values(bars)) AS bar FROM opened WHERE NOT falls)
                USING (search, epoch)
            WHERE best < bar
            GROUP BY search
        )
        SELECT search, turn, run_id, pruned_at, if(completes, list_append(completed, run_id), completed), if(completes, NULL, bars)
        FROM (SELECT *, pruned_at IS NULL AND NOT fails AS completes FROM current LEFT JOIN pruned USING (search))
    )
),
stops AS (
    SELECT trials.*, pruned_at FROM trials LEFT JOIN turns USING (run_id, search)
)
FROM ({{parts/best_until_pruned}})
