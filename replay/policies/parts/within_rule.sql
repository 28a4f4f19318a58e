-- `curves` up to where the task's rule ends each run. A recording may go on, for the sake of other policies, or
-- be `cut_short`. Here epochs count from 1, so that a pruner's steps do not depend on how a log numbers them.

SELECT curves.* REPLACE (epoch + 1 - $first_epoch AS epoch), needs_epoch IS NOT NULL AND stopped_at IS NULL AS cut_short
FROM curves LEFT JOIN (SELECT run_id, stopped_at, needs_epoch FROM ({{devset}}) WHERE $budget IS NOT NULL) USING (run_id)
WHERE epoch <= coalesce(needs_epoch, epoch)
