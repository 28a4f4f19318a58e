-- `exact_scores` where each run is asked for one epoch. Joining by run_id alone then indexes an array.

WITH asked_once AS (
    SELECT run_id::INTEGER AS run_id, wanted FROM asked WHERE wanted IS NOT NULL
),
-- MATERIALIZED keeps the optimizer from moving `is_wanted` into the join. With one reader, the rows still stream.
dev_scores AS MATERIALIZED (
    SELECT run_id, value AS dev, epoch = wanted AS is_wanted
    FROM (FROM evaluated WHERE NOT reported) JOIN asked_once USING (run_id)
),
reported_scores AS MATERIALIZED (
    SELECT run_id, value, epoch = wanted AS is_wanted
    FROM (FROM evaluated WHERE reported) JOIN asked_once USING (run_id)
)
SELECT run_id, wanted AS epoch, dev, value
FROM asked_once
LEFT JOIN (FROM dev_scores WHERE is_wanted) USING (run_id)
LEFT JOIN (FROM reported_scores WHERE is_wanted) USING (run_id)
WHERE coalesce(dev, value) IS NOT NULL
