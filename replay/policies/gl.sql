-- Prechelt's GL: stop once the dev error is more than `alpha` percent above its lowest, and pick the best so far.
--
-- The error is the distance from a perfect score. NaN after a finite score stops. Ties go to the earliest epoch.
--
-- title: GL
-- caption: stops by Prechelt's generalization loss, and takes the best $unit so far
-- param alpha: number >= 0  -- the loss of generalization that stops, in percent
-- param perfect: number, or none = none  -- the perfect score; none is 1 where higher is better, else 0
-- trait: own dev set, lean curves

WITH losses AS ({{parts/generalization_loss}}),
stops AS (
    SELECT run_id, min(epoch) AS stopped_at, arg_min(error < 0, epoch) AS past_perfect
    FROM losses
    WHERE gl > $alpha OR error < 0
    GROUP BY run_id
),
best AS ({{parts/best_until_stop}})
SELECT run_id, CASE WHEN past_perfect IS NOT TRUE THEN epoch END AS epoch, best.stopped_at,
       CASE WHEN past_perfect THEN 'a dev score is better than perfect: give the scale, as in perfect=100' END AS reason
FROM best LEFT JOIN stops USING (run_id)
