-- Lightning 2's EarlyStopping, with the checkpoint that ModelCheckpoint keeps for the same metric.
--
-- The stopper's "best" moves only on a gain above min_delta, which may be negative. The checkpoint is the true
-- best. A value that is not finite stops at once. Only an evaluation without a gain stops.
--
-- param patience: integer >= 0  -- evaluations to wait
-- param min_delta: number = 0  -- the gain that a new best must exceed
-- trait: own dev set, lean curves

WITH evaluations AS NOT MATERIALIZED (
    SELECT run_id, epoch, score AS value, coalesce($direction * nullif(dev, 'NaN'), '-inf') AS checkpoint_value
    FROM curves
    WHERE dev IS NOT NULL
),
histories AS ({{parts/histories}}),
stops AS (
    SELECT run_id, list_reduce(
        history,
        lambda state, now: CASE
            WHEN state.stopped_at IS NOT NULL THEN state
            WHEN now.value - $min_delta > state.best THEN {best: now.value, waited: 0, stopped_at: NULL}
            ELSE {
                best: state.best, waited: state.waited + 1,
                stopped_at: CASE WHEN now.value IS NULL OR state.waited + 1 >= $patience THEN now.epoch END}
        END,
        {best: '-inf'::DOUBLE, waited: 0, stopped_at: NULL::BIGINT}).stopped_at AS stopped_at
    FROM histories
)
SELECT run_id, arg_max(epoch, (checkpoint_value, -epoch)) AS epoch, any_value(stopped_at) AS stopped_at
FROM evaluations JOIN stops USING (run_id)
WHERE epoch <= coalesce(stopped_at, epoch)
GROUP BY run_id
