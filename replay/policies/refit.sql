-- Train on the whole training file, up to the epoch that was best in one fold.
--
-- The score is the mean over folds: what one random split gives. Needs `sweep --folds K`.
--
-- title: Refit
-- caption: trains on the whole training file up to one fold's best $unit, as a mean over folds
-- param ties: early|late = early  -- which of equally good epochs wins
-- trait: folds

SELECT run_id, draw, best AS epoch, best AS stopped_at, fold_epochs, reason FROM ({{parts/best_of_folds}})
