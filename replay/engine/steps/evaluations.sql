-- A run without the selection metric keeps its evaluated epochs, or else one empty row.
-- One that was never evaluated has the epochs that it trained.

FROM series
UNION ALL
SELECT run_id, epoch, NULL
FROM (FROM task_runs ANTI JOIN series USING (run_id))
LEFT JOIN (
    SELECT run_id, epoch FROM score_values WHERE split = $report_split AND metric = $report_metric
    UNION
    SELECT run_id, unnest(list(epoch)) FROM score_values SEMI JOIN (FROM task_runs ANTI JOIN series USING (run_id)) USING (run_id)
    GROUP BY run_id HAVING NOT bool_or(split IN ('dev', 'test', $report_split))
) USING (run_id)
