-- Where a combination ends: at the epoch `at`, or else where `last` does.

WITH budget_ends AS ({{parts/budget_ends}}),
asked_ends AS (
    SELECT run_id, coalesce($at, epoch) AS epoch, NULL AS reason, NULL AS note FROM budget_ends
)
SELECT ends.* REPLACE (CASE WHEN $at IS NOT NULL OR NOT too_soon THEN stopped_at END AS stopped_at)
FROM ({{parts/nearest_end}}) AS ends JOIN budget_ends USING (run_id)
