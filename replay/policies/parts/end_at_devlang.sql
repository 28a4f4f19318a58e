-- Where a combination ends: at the epoch that `devlang` picks. A shared model trains on until that is known.

WITH asked_ends AS ({{devlang}})
SELECT ends.* REPLACE (CASE WHEN $shared_model THEN asked_ends.stopped_at ELSE ends.stopped_at END AS stopped_at)
FROM ({{parts/nearest_end}}) AS ends JOIN asked_ends USING (run_id)
