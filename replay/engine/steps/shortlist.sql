-- For each search, the runs that still matter when the best dev score wins, and the epochs that the others took.

WITH plain_picks AS NOT MATERIALIZED (
    SELECT run_id::INTEGER AS run_id, wanted, known_dev,
           CASE WHEN stopped_at = asked_epoch THEN wanted ELSE greatest(wanted, stopped_at::BIGINT) END AS trained
    FROM asked
    WHERE stopped_at IS NOT NULL AND draw IS NULL AND chosen_by IS NULL
),
-- MATERIALIZED for the reason in exact_scores.single.sql.
dev_scores AS MATERIALIZED (
    SELECT run_id, value, trained, epoch = wanted AS is_wanted
    FROM score_values JOIN (FROM plain_picks WHERE known_dev IS NULL) USING (run_id)
    WHERE split = $select_split AND metric = $select_metric
),
scored AS (
    SELECT run_id, value, trained FROM dev_scores WHERE is_wanted
    UNION ALL
    SELECT run_id, known_dev, trained FROM plain_picks WHERE known_dev IS NOT NULL
),
rivals AS MATERIALIZED (
    SELECT run_id, language, seed, trained,
           CASE WHEN isfinite(value) AND status = 'complete' THEN $direction * value END AS merit
    FROM task_runs LEFT JOIN scored USING (run_id)
    WHERE phase = 'main'
)
SELECT language, seed, list(run_id) FILTER (merit IS NULL OR merit = best) AS kept,
       coalesce(sum(trained) FILTER (merit < best), 0)::DOUBLE AS others_trained
FROM rivals JOIN (SELECT language, seed, max(merit) AS best FROM rivals GROUP BY language, seed) USING (language, seed)
GROUP BY language, seed
