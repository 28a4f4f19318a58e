-- For each search, the runs that still matter when the best dev score wins, and the epochs that the others took.

WITH plain_picks AS NOT MATERIALIZED (
    SELECT run_id::INTEGER AS run_id, wanted,
           CASE WHEN stopped_at = asked_epoch THEN wanted ELSE greatest(wanted, stopped_at::BIGINT) END
               + coalesce(fold_epochs, 0) AS trained
    FROM asked
    WHERE stopped_at IS NOT NULL AND draw IS NULL AND chosen_by IS NULL
),
-- MATERIALIZED for the reason in exact_scores.single.sql.
dev_scores AS MATERIALIZED (
    SELECT run_id, value, trained, epoch = wanted AS is_wanted
    FROM score_values JOIN plain_picks USING (run_id)
    WHERE split = $select_split AND metric = $select_metric
),
rivals AS MATERIALIZED (
    SELECT run_id, language, seed, trained + from_zero::INTEGER AS trained,
           CASE WHEN isfinite(value) AND status = 'complete' THEN $direction * value END AS config_score
    FROM task_runs LEFT JOIN (FROM dev_scores WHERE is_wanted) USING (run_id)
    WHERE phase = 'main'
)
SELECT language, seed, list(run_id) FILTER (config_score IS NULL OR config_score = best) AS kept,
       coalesce(sum(trained) FILTER (config_score < best), 0)::DOUBLE AS others_trained
FROM rivals JOIN (SELECT language, seed, max(config_score) AS best FROM rivals GROUP BY language, seed) USING (language, seed)
GROUP BY language, seed
