-- All that a policy sees.

SELECT run_id, task, language, seed, phase, is_dev_language, epoch, dev,
       CASE WHEN isfinite(dev) THEN $direction * dev END AS score,
       points.* EXCLUDE (run_id, epoch, dev),
       finished, coalesce(epoch = untrained_epoch, false) AS untrained, config, ended_by, budget_ends_at, started
FROM points JOIN task_runs USING (run_id)
