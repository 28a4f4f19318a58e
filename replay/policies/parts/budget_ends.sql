-- Where each run's budget ends, or with of=run its recording. A run that reached a budget of its own ends there.
-- Where a dev rule ended the run and the budget is not known, the run's end stands in, and is `too_soon`.

SELECT run_id,
       CASE WHEN $of = 'run' THEN max(epoch)
            WHEN ended_by IN ('budget', 'not yet') THEN least(budget_ends_at, max(epoch))
            ELSE coalesce(budget_ends_at, max(epoch)) END AS epoch,
       coalesce($of = 'budget' AND ended_by = 'dev rule' AND budget_ends_at IS NULL, false) AS too_soon
FROM curves
GROUP BY run_id, ended_by, budget_ends_at
