-- Train on all but one part of the training file, and take the best epoch on that part.
--
-- The score is the mean over folds of each fold's own model: what one random split gives. Needs `sweep --folds K`.
--
-- title: Holdout
-- caption: trains on all but one part of the training file and takes the best $unit on that part, as a mean over folds
-- param ties: early|late = early  -- which of equally good epochs wins
-- trait: folds

SELECT run_id, draw, fold_run, best AS epoch, last_epoch AS stopped_at, reason FROM ({{parts/best_of_folds}})
