-- UPPER BOUND, not a usable policy: the best epoch on the test set itself, over the whole recording and every config.
--
-- Here alone `score` is the reported test score. Ties go to the earliest epoch. NaN never wins.
--
-- title: Oracle
-- caption: picks by the reported scores themselves: an upper bound, never marked as best
-- trait: upper bound, lean curves
-- tune: oracle

WITH peaks AS (
    SELECT run_id, max(score) AS score, max(epoch) AS last_epoch FROM curves GROUP BY run_id
)
SELECT run_id, min(epoch) AS epoch, any_value(last_epoch) AS stopped_at
FROM curves JOIN peaks USING (run_id, score)
GROUP BY run_id
