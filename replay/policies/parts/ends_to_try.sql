-- Where a combination may end: at the last evaluation in each `stride` epochs, of those that `devset` sees.

SELECT run_id, max(epoch) AS epoch, max(epoch) AS candidate, stopped_at, needs_epoch, NULL AS reason
FROM ({{parts/seen_by_devset}})
GROUP BY run_id, ceil((epoch + 1 - $first_epoch) / $stride), stopped_at, needs_epoch
