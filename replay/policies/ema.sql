-- The exponential moving average of the weights, up to the epoch `at`.
--
-- It starts as the first evaluation's weights, and each later one moves it by 1 - `decay`, as in PyTorch. With
-- start=zero the first has no extra weight, as after Adam's bias correction.
--
-- title: EMA
-- caption: takes an exponential moving average of the weights
-- param decay: number >= 0 <= 1  -- how much of the average each evaluation leaves
-- param start: first|zero = first  -- what the average starts from
-- param at: number >= 0, or none = $rule_epochs  -- an epoch, devlang or dev; the default is where `last` ends
-- param of: budget|run = budget  -- as in last, where there is no `at` and the task has no rule
-- variants: at
-- trait: averages, no scores

WITH ends AS ({{parts/end_at_epoch}})
FROM ({{parts/decayed}})
