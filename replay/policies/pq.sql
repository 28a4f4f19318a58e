-- Prechelt's PQ: stop once GL divided by training progress exceeds `alpha`, and pick the best so far.
--
-- It is checked at the end of each strip of evaluations. Progress is how far the strip's mean training loss lies
-- above its lowest, per thousand. A strip that lacks a finite, positive training loss cannot stop. See `gl`.
--
-- title: PQ
-- caption: stops by Prechelt's progress quotient, and takes the best $unit so far
-- param alpha: number >= 0  -- the quotient that stops
-- param strip: integer >= 2 = 5  -- evaluations in a strip
-- param perfect: number, or none = none  -- the perfect score; none is 1 where higher is better, else 0
-- trait: own dev set, training loss, lean curves

WITH losses AS ({{parts/generalization_loss}}),
strips AS (
    SELECT run_id, epoch, error, gl,
           CASE WHEN isfinite(train_loss) AND train_loss > 0 THEN train_loss END AS loss,
           CASE WHEN row_number() OVER strip % $strip = 0 AND count(loss) OVER strip = $strip
                THEN round(1000 * (avg(loss) OVER strip / min(loss) OVER strip - 1), 9) END AS progress
    FROM losses
    WINDOW strip AS (PARTITION BY run_id ORDER BY epoch ROWS $strip - 1 PRECEDING)
),
stops AS (
    SELECT run_id, min(epoch) FILTER (gl > $alpha * progress OR error < 0) AS stopped_at,
           CASE WHEN stopped_at = min(epoch) FILTER (error < 0)
                    THEN 'a dev score is better than perfect: give the scale, as in perfect=100'
                WHEN count(loss) = 0 THEN 'no positive training loss is recorded with the dev scores' END AS reason
    FROM strips
    GROUP BY run_id
),
best AS ({{parts/best_until_stop}})
SELECT run_id, CASE WHEN reason IS NULL THEN epoch END AS epoch, best.stopped_at, reason
FROM best JOIN stops USING (run_id)
