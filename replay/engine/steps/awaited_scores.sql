-- `score_values` where test scores were deferred. NaN keeps the place of each that is still to come, so that its
-- epoch counts as evaluated, and no neighbour stands in for it.

SELECT run_id, split, metric, epoch, value FROM ($stored)
UNION ALL
SELECT run_id, $report_split, $report_metric, epoch, 'NaN'::DOUBLE FROM ($lacking)
