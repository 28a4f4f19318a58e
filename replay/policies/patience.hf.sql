-- The EarlyStoppingCallback of transformers 5, with load_best_model_at_end=True.
--
-- "Best" moves on any gain and is what is loaded, but only a gain above min_delta resets the wait. The first
-- evaluation always resets it, and patience 0 stops there. With no best at all, the model stays as it stopped.
--
-- param patience: integer >= 0  -- evaluations to wait
-- param min_delta: number = 0  -- early_stopping_threshold
-- trait: own dev set

WITH evaluations AS (
    SELECT run_id, epoch, coalesce($direction * nullif(dev, 'NaN'), '-inf') AS value,
           row_number() OVER (PARTITION BY run_id ORDER BY epoch) AS position,
           max(value) OVER (PARTITION BY run_id ORDER BY epoch ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS best
    FROM curves
    WHERE dev IS NOT NULL
),
waiting AS (
    SELECT run_id, epoch,
           position - max(position) FILTER (position = 1 OR (value > best AND value - best > $min_delta))
                      OVER (PARTITION BY run_id ORDER BY epoch) AS waited
    FROM evaluations
),
stops AS (
    SELECT run_id, min(epoch) AS stopped_at FROM waiting WHERE waited >= $patience GROUP BY run_id
)
SELECT run_id, coalesce(max(epoch) FILTER (value > coalesce(best, '-inf')), max(epoch)) AS epoch,
       any_value(stopped_at) AS stopped_at
FROM evaluations LEFT JOIN stops USING (run_id)
WHERE epoch <= coalesce(stopped_at, epoch)
GROUP BY run_id
