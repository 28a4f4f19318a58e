-- The EarlyStoppingCallback of transformers 5, with load_best_model_at_end=True.
--
-- "Best" moves on any gain and is what is loaded, but only a gain above min_delta resets the wait. The first
-- evaluation always resets it, and patience 0 stops there. With no best at all, the model stays as it stopped.
-- The evaluation that eval_on_start makes before any training is never the best, and is not waited on.
--
-- param patience: integer >= 0  -- evaluations to wait
-- param min_delta: number = 0  -- early_stopping_threshold
-- trait: own dev set

WITH evaluations AS (
    -- NaN becomes NULL because DuckDB holds NaN greater than every number. Infinities count, as in transformers.
    SELECT run_id, epoch, $direction * nullif(dev, 'NaN') AS value
    FROM curves
    WHERE dev IS NOT NULL AND NOT untrained
),
histories AS ({{parts/histories}}),
replayed AS (
    SELECT run_id, history[-1].epoch AS last_epoch, list_reduce(
        history,
        lambda state, now: CASE
            WHEN state.stopped_at IS NOT NULL THEN state
            WHEN state.waited IS NULL OR (now.value > state.best AND now.value - state.best > $min_delta) THEN {
                epoch: CASE WHEN now.value > state.best THEN now.epoch END,
                best: greatest(state.best, now.value),
                waited: 0,
                stopped_at: CASE WHEN $patience = 0 THEN now.epoch END}
            ELSE {
                epoch: CASE WHEN now.value > state.best THEN now.epoch ELSE state.epoch END,
                best: greatest(state.best, now.value),
                waited: state.waited + 1,
                stopped_at: CASE WHEN state.waited + 1 >= $patience THEN now.epoch END}
        END,
        {epoch: NULL::BIGINT, best: '-inf'::DOUBLE, waited: NULL::INTEGER, stopped_at: NULL::BIGINT}) AS state
    FROM histories
)
SELECT run_id, coalesce(state.epoch, state.stopped_at, last_epoch) AS epoch, state.stopped_at AS stopped_at FROM replayed
