-- The mean of the weights of the best evaluations by dev score, among those that `devset` sees.
--
-- Ties go to the earlier. NaN never counts. With fewer evaluations than `best`, there is no pick.
--
-- title: Top
-- caption: averages the weights of the best checkpoints by dev score
-- param best: integer >= 1  -- evaluations in the mean
-- param budget: integer >= 1, or none = $rule_epochs  -- as in devset
-- param extend: integer >= 1, or none = $rule_extend  -- as in devset
-- needs: budget if extend  -- `extend` needs a budget to extend. Add budget=N
-- trait: averages, own dev set

SELECT run_id, CASE WHEN evaluations >= $best THEN epoch END AS epoch, stopped_at, needs_epoch,
       CASE WHEN evaluations < $best THEN 'fewer than ' || $best || ' evaluations have a finite dev score' END AS reason
FROM ({{parts/best_first}})
WHERE place <= $best
