-- The last evaluated epoch, whatever its score.

SELECT run_id, max(epoch) AS epoch, max(epoch) AS stopped_at FROM curves GROUP BY run_id
