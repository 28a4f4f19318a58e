-- The selection metric. A run without it keeps its evaluated epochs, or else one empty row.

SELECT run_id, epoch, value AS dev FROM score_values WHERE split = $select_split AND metric = $select_metric
UNION ALL
SELECT run_id, epoch, NULL
FROM task_runs
LEFT JOIN (SELECT run_id, epoch FROM score_values WHERE split = $report_split AND metric = $report_metric) USING (run_id)
WHERE last_dev_epoch IS NULL
