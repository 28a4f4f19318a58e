-- Stop when the training loss is low enough or has levelled off, and keep the model as it is then.
--
-- Give `threshold`, `patience` or both; the first to be met stops. NaN meets no threshold and is no new low.
--
-- title: Train loss
-- caption: stops by the training loss
-- param threshold: number, or none = none  -- stop at the first loss at or below this
-- param patience: integer >= 1, or none = none  -- stop after this many losses in a row without a new low
-- param min_delta: number >= 0 = 0  -- how far a new low must lie below every earlier loss
-- needs: threshold patience
-- trait: training loss, no scores

WITH losses AS (
    SELECT run_id, epoch, CASE WHEN isfinite(train_loss) THEN train_loss END AS loss,
           row_number() OVER earlier AS position,
           loss IS NOT NULL AND coalesce(min(loss) OVER earlier - loss > $min_delta * (1 + 1e-9), true) AS new_low
    FROM curves
    WHERE train_loss IS NOT NULL
    WINDOW earlier AS (PARTITION BY run_id ORDER BY epoch ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
waiting AS (
    SELECT *, position - coalesce(max(position) FILTER (new_low) OVER (PARTITION BY run_id ORDER BY epoch), 0) AS waited
    FROM losses
),
stops AS (
    SELECT run_id, min(epoch) FILTER (loss <= $threshold OR waited >= $patience) AS stopped_at
    FROM waiting
    GROUP BY run_id
),
ends AS (
    SELECT run_id, coalesce(max(epoch) FILTER (dev IS NOT NULL), max(epoch)) AS last_epoch FROM curves GROUP BY run_id
)
SELECT run_id, CASE WHEN stops.run_id IS NOT NULL THEN coalesce(stopped_at, last_epoch) END AS epoch, stopped_at,
       CASE WHEN stops.run_id IS NULL THEN 'no training loss is recorded' END AS reason
FROM ends LEFT JOIN stops USING (run_id)
