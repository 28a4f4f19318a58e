-- Keras 3's EarlyStopping with restore_best_weights=True.
--
-- "Best" moves only on a gain above min_delta, whose sign is ignored, and that best is what Keras restores. The
-- first value is the best whatever it is, so a NaN there is never beaten. Only an evaluation without a gain stops.
--
-- param patience: integer >= 0  -- evaluations to wait
-- param min_delta: number = 0  -- the gain that a new best must exceed
-- param warmup: integer >= 0 = 0  -- evaluations at the start that are ignored
-- param start_from_epoch: integer >= 0, or none = none  -- epochs with a lower number are ignored; Keras counts from 0
-- param baseline: number, or none = none  -- a new best resets the wait only if it also beats this value
-- trait: own dev set

WITH evaluations AS (
    -- NaN becomes NULL because DuckDB holds NaN greater than every number. Infinities count, as in Keras.
    SELECT run_id, epoch, $direction * nullif(dev, 'NaN') AS value
    FROM curves
    WHERE dev IS NOT NULL
),
histories AS ({{parts/histories}}),
replayed AS (
    SELECT run_id, list_reduce(
        history[$warmup + 1:],
        lambda state, now: CASE
            WHEN state.stopped_at IS NOT NULL OR now.epoch < $start_from_epoch THEN state
            WHEN state.epoch IS NULL OR now.value - abs($min_delta) > state.best THEN {
                epoch: now.epoch, best: now.value,
                waited: CASE WHEN $baseline IS NULL OR now.value - abs($min_delta) > $direction * $baseline
                             THEN 0 ELSE state.waited + 1 END,
                stopped_at: NULL}
            ELSE {
                epoch: state.epoch, best: state.best, waited: state.waited + 1,
                stopped_at: CASE WHEN state.waited + 1 >= $patience THEN now.epoch END}
        END,
        {epoch: NULL::BIGINT, best: NULL::DOUBLE, waited: 0, stopped_at: NULL::BIGINT}) AS state
    FROM histories
)
SELECT run_id, state.epoch AS epoch, state.stopped_at AS stopped_at FROM replayed
