-- Which runs patience must have stopped, where the task's rule does not extend. Reads `known` and `dev_series`.

WITH peaks AS (
    SELECT run_id, metric, arg_max(epoch, (score, -epoch)) FILTER (score IS NOT NULL) AS best
    FROM dev_series
    WHERE has_direction
    GROUP BY run_id, metric
),
waits AS (
    SELECT run_id, metric, max(epoch) AS ends_at, count(*) AS length, count(*) FILTER (epoch > best) AS waited,
           -- A language whose runs all end at one place, wherever their best lies, has a budget of its own.
           length < max(length) OVER (PARTITION BY metric)
               AND NOT (count(*) OVER alike > 2 AND min(max(epoch)) OVER alike = max(max(epoch)) OVER alike
                        AND min(waited) OVER alike < max(waited) OVER alike) AS is_short
    FROM dev_series JOIN peaks USING (run_id, metric) JOIN (SELECT run_id, language FROM known) USING (run_id)
    GROUP BY run_id, metric, language
    WINDOW alike AS (PARTITION BY metric, language)
),
-- Runs of unequal length that end equally far after their best were stopped by patience, on whichever metric.
-- Most of the short runs must agree, since among many runs a few always do.
patience AS (
    SELECT metric, waited AS patience, count(*) FILTER (is_short) AS agreeing
    FROM waits JOIN (SELECT metric, count(*) FILTER (is_short) AS short_runs FROM waits GROUP BY metric) USING (metric)
    WHERE waited > 0
    GROUP BY metric, waited, short_runs
    HAVING count(DISTINCT length) > 1 AND 2 * agreeing > short_runs
    ORDER BY agreeing DESC, count(*) DESC, metric
    LIMIT 1
),
-- So were runs under a rule that looks only now and then: wherever a short run ended, it had stalled for longer
-- than any run that went on.
stalls AS (
    SELECT run_id, metric, epoch, turn - arg_max(turn, (score, -turn)) FILTER (score IS NOT NULL) OVER so_far AS stalled
    FROM (SELECT *, row_number() OVER (PARTITION BY run_id, metric ORDER BY epoch) AS turn
          FROM dev_series SEMI JOIN (FROM waits WHERE is_short) USING (metric))
    WINDOW so_far AS (PARTITION BY run_id, metric ORDER BY epoch)
),
went_on AS (
    SELECT metric, max(stalled) AS longest_stall
    FROM stalls JOIN waits USING (run_id, metric)
    SEMI JOIN (SELECT metric, ends_at AS epoch FROM waits WHERE is_short) USING (metric, epoch)
    WHERE epoch < ends_at
    GROUP BY metric
),
rules AS (
    SELECT metric, patience AS least_wait, patience AS most_wait FROM patience
    UNION ALL
    (SELECT metric, longest_stall + 1, NULL FROM waits JOIN went_on USING (metric)
     WHERE is_short AND NOT EXISTS (FROM patience)
     GROUP BY metric, longest_stall
     HAVING count(*) > 3 AND min(waited) > longest_stall
     ORDER BY metric LIMIT 1)
)
-- If one of the longest ended otherwise, that length was the budget.
SELECT run_id, is_short OR bool_and(waited BETWEEN least_wait AND coalesce(most_wait, waited))
                               FILTER (NOT is_short) OVER () AS by_patience
FROM waits JOIN rules USING (metric)
