-- The metrics whose dev curves differ in length. Without any, stopped_early.sql finds no run.

SELECT metric
FROM (SELECT metric, count(*) AS length FROM main.score_values SEMI JOIN (FROM run_index WHERE task = $task) USING (run_id)
      WHERE split = $ending_split GROUP BY run_id, metric)
GROUP BY metric
HAVING min(length) < max(length)
