-- Each run's evaluations as a list, in order. Reads `evaluations(run_id, epoch, value)`.

-- Most lists come out in order, and seeing that costs far less than sorting them.
SELECT run_id,
       CASE WHEN list_transform(found, lambda point: point.epoch) = range(first_epoch, first_epoch + len(found))
            THEN found ELSE list_sort(found) END AS history
FROM (SELECT run_id, list({epoch: epoch, value: value}) AS found, min(epoch) AS first_epoch FROM evaluations GROUP BY run_id)
