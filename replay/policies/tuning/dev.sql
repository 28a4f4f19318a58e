-- The config whose pick has the best dev score. Of equals, the one that got there first.
--
-- caption: by dev score
-- trait: one search, best dev wins

SELECT run_id, score, -epoch AS tie_break FROM picks
