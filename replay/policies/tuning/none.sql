-- No choice: the mean over the configs, which is what a random one gives.
--
-- caption: at random
-- trait: at random, trains one, no scores

SELECT run_id, 0 AS score FROM picks
