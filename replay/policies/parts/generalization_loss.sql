-- Prechelt's GL at each evaluation: by how many percent the error exceeds the lowest so far.
-- The error is the distance from a perfect score. NaN is infinitely bad, once there is a number to compare with.

WITH errors AS (
    SELECT *, $direction * coalesce($perfect, CASE $direction WHEN 1 THEN 1 ELSE 0 END) - score AS error,
           min(error) OVER (PARTITION BY run_id ORDER BY epoch) AS lowest
    FROM curves
    WHERE dev IS NOT NULL
)
SELECT *, CASE WHEN lowest IS NULL OR error = lowest THEN 0
               WHEN error IS NULL OR lowest = 0 THEN 'inf'::DOUBLE
               ELSE round(100 * (error / lowest - 1), 9) END AS gl
FROM errors
