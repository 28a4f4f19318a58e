-- The config whose pick has the best dev score.
--
-- caption: by dev score
-- trait: one search, best dev wins

SELECT run_id, score FROM picks
