-- The same epoch for every run.
--
-- title: Fixed
-- caption: takes the same $unit in every run
-- param epoch: number >= 0  -- the epoch, or the step where a task counts steps
-- trait: no scores, lean curves, batched

SELECT run_id, $epoch AS epoch, $epoch AS stopped_at FROM ({{parts/all_runs}})
