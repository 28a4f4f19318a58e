-- Train on the whole training file, up to the best epoch of the folds' mean held-out curve.
--
-- An epoch counts only if every fold has a finite score there. Needs `sweep --folds K`.
--
-- title: CV
-- caption: trains on the whole training file up to the best $unit of the folds' mean curve
-- param ties: early|late = early  -- which of equally good epochs wins
-- trait: folds

WITH costs AS (
    SELECT run_id, sum(fold_epochs) AS fold_epochs FROM ({{parts/best_of_folds}}) GROUP BY run_id
),
mean_curves AS (
    -- Rounded, so that equal means tie in whatever order they were summed.
    SELECT run_id, reason, epoch,
           CASE WHEN count(score) = any_value(folds) THEN round(avg(score), 12) END AS mean
    FROM curves
    GROUP BY run_id, reason, epoch
),
peaks AS (
    SELECT run_id, reason,
           arg_max(epoch, (mean, CASE $ties WHEN 'early' THEN -epoch ELSE epoch END)) FILTER (mean IS NOT NULL) AS best
    FROM mean_curves
    GROUP BY run_id, reason
)
SELECT run_id, best AS epoch, best AS stopped_at, fold_epochs, reason FROM peaks JOIN costs USING (run_id)
