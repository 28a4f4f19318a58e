-- The most frequent prediction of the last `window` evaluations, up to the epoch `at`.
--
-- Of equally frequent predictions, the latest wins. With fewer evaluations than `window`, there is no pick.
--
-- title: Vote
-- caption: takes the most frequent prediction of a window of checkpoints
-- param window: integer >= 1  -- evaluations that vote
-- param at: number >= 0, or none = $rule_epochs  -- an epoch, devlang or dev; without a budget, the last epoch
-- variants: at
-- trait: votes, no scores

WITH ends AS ({{parts/end_at_epoch}})
FROM ({{parts/window}})
