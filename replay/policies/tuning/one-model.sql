-- `dev` for a policy that judges a shared model as a whole, so that all its languages get one config.
--
-- A language that has no run of that config gets no pick, and not the runner-up.
--
-- caption: by the same mean dev score

WITH winners AS (
    SELECT seed, first(config ORDER BY score DESC, config) AS winner FROM picks WHERE score IS NOT NULL GROUP BY seed
),
judged AS (
    SELECT *, bool_or(config = winner) OVER (PARTITION BY language, seed) AS has_winner
    FROM picks LEFT JOIN winners USING (seed)
)
SELECT run_id, CASE WHEN has_winner THEN score END AS score,
       CASE WHEN NOT has_winner THEN 'there is no run of the winner, ' || winner END AS reason
FROM judged
