-- Optuna's SuccessiveHalvingPruner: at each rung, stop a run that is not among the best configs so far.
--
-- Configs run one after another, as parts/trials.sql orders them. Steps count from 1. At a rung, a tie
-- goes on and NaN stops. Every run's pick is its best epoch up to its stop, the earliest of equals.
-- A run that is not stopped ends where the task's rule ends it, as under `devset`.
--
-- title: ASHA
-- caption: stops runs by successive halving
-- param min_resource: integer >= 1, or auto = auto  -- the first rung; auto is a hundredth of the first run
-- param reduction_factor: integer >= 2 = 4  -- one in this many goes on, to a rung this many times as far
-- param min_early_stopping_rate: integer >= 0 <= 62 = 0  -- rungs at the start that are skipped
-- param bootstrap_count: integer >= 0 = 0  -- this many runs are stopped at each rung before any goes on
-- param order: recorded|name = recorded  -- of the trials; where none is recorded, orders are drawn
-- param orders: integer >= 1 <= 10000, or auto = auto  -- how many are drawn; auto is 50, or fewer in a large task
-- param budget: integer >= 1, or none = $rule_epochs  -- as in devset
-- param extend: integer >= 1, or none = $rule_extend  -- as in devset
-- needs: budget if extend  -- `extend` needs a budget to extend. Add budget=N
-- needs: min_resource if bootstrap_count>0  -- bootstrap_count needs min_resource=N, as in Optuna
-- trait: own dev set, compares configs, lean curves

WITH RECURSIVE seen AS NOT MATERIALIZED ({{parts/reports}}),
trials AS MATERIALIZED ({{parts/trials}}),
-- `auto` is known once a trial has completed. Those up to then meet no rung.
ladders AS (
    SELECT *, CASE WHEN $min_resource IS NULL THEN min(turn) FILTER (NOT fails) OVER rivals ELSE 0 END AS exempt,
           coalesce($min_resource, greatest(arg_min(last_epoch, turn) FILTER (NOT fails) OVER rivals // 100, 1)) AS resource
    FROM trials
    WINDOW rivals AS (PARTITION BY search)
),
rungs AS (
    SELECT run_id, search, turn, rung, try_cast(resource * pow($reduction_factor, $min_early_stopping_rate + rung) AS BIGINT) AS due
    FROM (SELECT *, unnest(range(log($reduction_factor, greatest(last_epoch, 1))::BIGINT + 1)) AS rung FROM ladders WHERE turn > exempt)
    WHERE due <= last_epoch
),
-- A rung is met at the first evaluation from its step on.
dues AS (SELECT DISTINCT run_id, due FROM rungs),
on_time AS (
    SELECT run_id, epoch AS due, epoch, dev
    FROM seen SEMI JOIN (SELECT run_id, due AS epoch FROM dues) USING (run_id, epoch)
),
-- Only a rung whose own step was not evaluated needs a search.
late AS (
    SELECT run_id, due, min(epoch) AS epoch, arg_min(dev, epoch) AS dev
    FROM seen JOIN (FROM dues ANTI JOIN on_time USING (run_id, due)) USING (run_id)
    WHERE epoch > due
    GROUP BY run_id, due
),
-- NULL stands for NaN. Infinities count, as in Optuna.
arrivals AS MATERIALIZED (
    SELECT run_id, search, turn, rung, epoch, $direction * nullif(dev, 'NaN') AS value
    FROM rungs LEFT JOIN (FROM on_time UNION ALL FROM late) USING (run_id, due)
),
-- One rung at a time: each run meets the earlier ones that got as far.
verdicts AS (
    SELECT run_id, search, -1::BIGINT AS rung, NULL::BIGINT AS epoch, true AS goes_on FROM trials
    UNION ALL
    SELECT run_id, search, rung, epoch,
           value IS NOT NULL AND count(value) OVER so_far > $bootstrap_count
           AND rank(ORDER BY value DESC NULLS LAST) OVER so_far <= greatest(count(value) OVER so_far // $reduction_factor, 1)
    FROM arrivals JOIN (SELECT run_id, search, rung + 1 AS rung FROM verdicts WHERE goes_on) USING (run_id, search, rung)
    WINDOW so_far AS (PARTITION BY search ORDER BY turn ROWS UNBOUNDED PRECEDING)
),
stops AS (
    SELECT trials.*, epoch AS pruned_at FROM trials LEFT JOIN (FROM verdicts WHERE NOT goes_on) USING (run_id, search)
)
FROM ({{parts/best_until_pruned}})
