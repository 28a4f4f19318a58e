-- The config whose pick has the best dev score.
--
-- trait: one search, best dev wins

SELECT run_id, score FROM picks
