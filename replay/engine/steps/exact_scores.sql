-- The scores at each asked epoch that was evaluated.

SELECT run_id, epoch, any_value(value) FILTER (NOT reported) AS dev, any_value(value) FILTER (reported) AS value
FROM evaluated SEMI JOIN (SELECT run_id, wanted AS epoch FROM asked_epochs) USING (run_id, epoch)
GROUP BY run_id, epoch
