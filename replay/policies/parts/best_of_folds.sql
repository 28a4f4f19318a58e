-- Each fold's best epoch on the part that it held out. Reads the `curves` of a policy on folds.
--
-- trait: folds

SELECT run_id, draw, fold_run, reason, max(epoch) AS last_epoch, max(epoch) + 1 - $first_epoch AS fold_epochs,
       arg_max(epoch, (score, CASE $ties WHEN 'early' THEN -epoch ELSE epoch END)) FILTER (score IS NOT NULL) AS best
FROM curves
GROUP BY run_id, draw, fold_run, reason
