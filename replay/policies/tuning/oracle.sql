-- UPPER BOUND, and the default of `oracle` alone: the config with the best reported score.
--
-- caption: by the reported scores
-- trait: upper bound, one search

SELECT run_id, score FROM picks
