-- Each trial's best epoch up to its stop, the earliest of equals. Reads `seen`, and `stops`: `trials` with `pruned_at`.

WITH ends AS (
    SELECT run_id, draw, coalesce(pruned_at, last_epoch) AS ends_at, cut_short AND pruned_at IS NULL AS unfired FROM stops
),
best AS (
    SELECT run_id, ends_at, arg_max(epoch, (score, -epoch)) AS epoch
    FROM (SELECT DISTINCT run_id, ends_at FROM ends) JOIN seen USING (run_id)
    WHERE score IS NOT NULL AND epoch <= ends_at
    GROUP BY run_id, ends_at
)
SELECT run_id, draw, epoch - 1 + $first_epoch AS epoch, CASE WHEN NOT unfired THEN ends_at - 1 + $first_epoch END AS stopped_at
FROM ends LEFT JOIN best USING (run_id, ends_at)
