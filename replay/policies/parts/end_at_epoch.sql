-- Where a combination ends: at the epoch `at`, or else at the run's last.

WITH asked_ends AS (
    SELECT run_id, coalesce($at, max(epoch)) AS epoch, NULL AS reason, NULL AS note FROM curves GROUP BY run_id
)
FROM ({{parts/nearest_end}})
