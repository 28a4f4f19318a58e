-- The most frequent prediction of the last `window` evaluations, up to the epoch `at`.
--
-- Of equally frequent predictions, the latest wins. With fewer evaluations than `window`, there is no pick.
--
-- title: Vote
-- caption: takes the most frequent prediction of a window of checkpoints
-- param window: integer >= 1  -- evaluations that vote
-- param at: number >= 0, or none = $rule_epochs  -- an epoch, devlang or dev; the default is where `last` ends
-- param of: budget|run = budget  -- as in last, where there is no `at` and the task has no rule
-- variants: at
-- trait: votes, no scores

WITH ends AS ({{parts/end_at_epoch}})
FROM ({{parts/window}})
