-- The epoch with the best moving average of dev scores, among the epochs that `devset` sees.
--
-- The window counts evaluations, and is shorter at the ends of the curve. NaN is left out of averages, and its
-- epoch never wins. Ties, to 12 decimals, go to the earliest epoch.
--
-- title: Smoothed
-- caption: takes the $unit with the best moving average of dev scores
-- param window: integer >= 1 = 5  -- evaluations in the average
-- param align: trailing|centered = trailing  -- whether the window ends at the epoch or lies around it
-- trait: own dev set, lean curves

WITH rule_ends AS (
    SELECT run_id, stopped_at, needs_epoch FROM ({{devset}})
),
averaged AS (
    SELECT run_id, epoch, score, stopped_at, needs_epoch,
           avg(score) OVER (
               PARTITION BY run_id ORDER BY epoch
               ROWS BETWEEN CASE $align WHEN 'trailing' THEN $window - 1 ELSE $window // 2 END PRECEDING
                        AND CASE $align WHEN 'trailing' THEN 0 ELSE ($window - 1) // 2 END FOLLOWING) AS average
    FROM curves JOIN rule_ends USING (run_id)
    WHERE epoch <= needs_epoch
)
SELECT run_id, arg_max(epoch, (round(average, 12), -epoch)) AS epoch, stopped_at, needs_epoch
FROM averaged
WHERE score IS NOT NULL
GROUP BY run_id, stopped_at, needs_epoch
