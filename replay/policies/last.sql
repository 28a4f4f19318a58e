-- The epoch at which the budget ends, whatever its score.
--
-- The budget is the task's, or else the run's own. A run that a dev rule ended sooner is censored. With of=run it
-- is the last evaluation however the run ended, so that the dev set may have had a part.
--
-- title: Last
-- caption if of=run: takes the last evaluated $unit, wherever training ended
-- caption: takes the last $unit of the budget, or of the log where none is known
-- param of: budget|run = budget  -- whose end it takes
-- trait: no scores

SELECT run_id, epoch, CASE WHEN NOT too_soon THEN epoch END AS stopped_at FROM ({{parts/budget_ends}})
