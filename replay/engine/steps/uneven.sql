-- A row if the runs differ in how many dev scores they have of some metric. If not, stopped_early.sql finds no run.

SELECT 1
FROM (SELECT run_id, sum(hash(metric)) AS counts FROM main.score_values WHERE split = $ending_split GROUP BY run_id)
SEMI JOIN (FROM run_index WHERE task = $task) USING (run_id)
HAVING min(counts) < max(counts)
