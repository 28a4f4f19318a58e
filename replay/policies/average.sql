-- The mean of the weights of the last `window` evaluations, up to the epoch `at`.
--
-- With fewer evaluations than that, there is no pick.
--
-- title: Average
-- caption: averages the weights of a window of checkpoints
-- param window: integer >= 1  -- evaluations in the mean
-- param at: number >= 0, or none = $rule_epochs  -- an epoch, devlang or dev; the default is where `last` ends
-- param of: budget|run = budget  -- as in last, where there is no `at` and the task has no rule
-- variants: at
-- trait: averages, no scores

WITH ends AS ({{parts/end_at_epoch}})
FROM ({{parts/window}})
