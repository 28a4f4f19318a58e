-- A greedy soup: the best evaluation, and each next best that does not lower the dev score of the mean.
--
-- The evaluations are those that `devset` sees. Of equals, the earlier has its turn first. NaN is never kept.
--
-- title: Soup
-- caption: averages the best checkpoints greedily, by dev score
-- param best: integer >= 1, or none = none  -- try only this many of the best evaluations
-- param budget: integer >= 1, or none = $rule_epochs  -- as in devset
-- param extend: integer >= 1, or none = $rule_extend  -- as in devset
-- needs: budget if extend  -- `extend` needs a budget to extend. Add budget=N
-- trait: averages, own dev set

SELECT run_id, epoch, place AS turn, stopped_at, needs_epoch
FROM ({{parts/best_first}})
WHERE place <= coalesce($best, place)
