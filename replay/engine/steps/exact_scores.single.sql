-- `exact_scores` where each run has one wish. Joining by run_id alone then indexes an array.

WITH only_wishes AS (
    SELECT run_id::INTEGER AS run_id, wanted, known_dev FROM asked WHERE wanted IS NOT NULL
),
-- MATERIALIZED keeps the optimizer from moving `is_wanted` into the join. With one reader, the rows still stream.
dev_scores AS MATERIALIZED (
    SELECT run_id, value AS found_dev, epoch = wanted AS is_wanted
    FROM (FROM evaluated WHERE NOT reported) JOIN (FROM only_wishes WHERE known_dev IS NULL) USING (run_id)
),
reported_scores AS MATERIALIZED (
    SELECT run_id, value, epoch = wanted AS is_wanted
    FROM (FROM evaluated WHERE reported) JOIN only_wishes USING (run_id)
)
SELECT run_id, wanted AS epoch, coalesce(known_dev, found_dev) AS dev, value
FROM only_wishes
LEFT JOIN (FROM dev_scores WHERE is_wanted) USING (run_id)
LEFT JOIN (FROM reported_scores WHERE is_wanted) USING (run_id)
WHERE coalesce(dev, value) IS NOT NULL
