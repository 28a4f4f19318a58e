-- The reported scores, which only the oracle sees.

SELECT run_id, epoch, value AS dev FROM score_values WHERE split = $report_split AND metric = $report_metric
