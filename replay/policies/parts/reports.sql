-- The dev scores as a pruner is told them. Here epochs count from 1, so that its steps do not depend on how a log
-- numbers them.

SELECT run_id, epoch + 1 - $first_epoch AS epoch, dev, score FROM curves WHERE dev IS NOT NULL
