-- Stop after `patience` evaluations in a row without a new best, and pick the best so far.
--
-- A new best beats every earlier score by more than `min_delta`. A tie does not, and nor does NaN. A smaller
-- gain can still be picked. Patience 0 acts as 1. Ties go to the earliest epoch.
--
-- param patience: integer >= 0  -- evaluations to wait
-- param min_delta: number >= 0 = 0  -- the gain that a new best must exceed
-- param warmup: integer >= 0 = 0  -- evaluations at the start that are ignored
-- param like: keras|lightning|hf, or none = none  -- stop and restore exactly as that framework does
-- trait: own dev set

WITH numbered AS (
    SELECT run_id, epoch, score, row_number() OVER (PARTITION BY run_id ORDER BY epoch) AS position
    FROM curves
    QUALIFY position > $warmup
),
judged AS (
    SELECT *, score IS NOT NULL AND coalesce(score - max(score) OVER earlier > $min_delta * (1 + 1e-9), true) AS new_best
    FROM numbered
    WINDOW earlier AS (PARTITION BY run_id ORDER BY epoch ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
waiting AS (
    SELECT *, position - coalesce(max(position) FILTER (new_best) OVER (PARTITION BY run_id ORDER BY epoch), $warmup) AS waited
    FROM judged
),
stops AS (
    SELECT run_id, min(epoch) AS stopped_at FROM waiting WHERE waited >= greatest($patience, 1) GROUP BY run_id
)
SELECT run_id, arg_max(epoch, (score, -epoch)) AS epoch, any_value(stopped_at) AS stopped_at
FROM numbered LEFT JOIN stops USING (run_id)
WHERE score IS NOT NULL AND epoch <= coalesce(stopped_at, epoch)
GROUP BY run_id
