-- `dev` for a policy that judges a shared model as a whole, so that all its languages get one config.
--
-- A language that has no run of that config gets no pick, and not the runner-up.
--
-- caption: by the same mean dev score
-- param order: recorded|name = recorded  -- as the policy's

WITH ranked AS (
    SELECT *, score IS NOT NULL AND rank() OVER (PARTITION BY seed ORDER BY score DESC NULLS LAST, if($order = 'name', config, ''), epoch) = 1 AS wins FROM picks
),
judged AS (
    SELECT *, min(config) FILTER (wins) OVER (PARTITION BY seed) AS winner,
           bool_or(wins) OVER (PARTITION BY language, seed) AS has_winner
    FROM ranked
)
SELECT run_id, CASE WHEN has_winner THEN score END AS score, -epoch AS tie_break,
       CASE WHEN NOT has_winner THEN 'there is no run of the winner, ' || winner END AS reason
FROM judged
