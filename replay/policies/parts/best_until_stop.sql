-- Each run's best epoch up to its stop; ties go to the earliest. Reads `stops(run_id, stopped_at)`.

SELECT run_id, arg_max(epoch, (score, -epoch)) AS epoch, any_value(stopped_at) AS stopped_at
FROM curves LEFT JOIN stops USING (run_id)
WHERE score IS NOT NULL AND epoch <= coalesce(stopped_at, epoch)
GROUP BY run_id
