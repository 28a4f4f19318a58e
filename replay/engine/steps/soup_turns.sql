-- What each run's soup is walked over: its epochs in turn, the first one's dev score, and those of stored means.

SELECT run_id, turns, value, stored
FROM (SELECT run_id, turns, turns[1] AS epoch FROM proposed_sets WHERE turns IS NOT NULL)
LEFT JOIN (FROM score_values WHERE split = $select_split AND metric = $select_metric) USING (run_id, epoch)
LEFT JOIN (SELECT run_id, list((digest, value)) AS stored FROM combination_scores
           WHERE split = $select_split AND metric = $select_metric GROUP BY run_id) USING (run_id)
ORDER BY run_id
