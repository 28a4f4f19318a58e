-- Stop after `patience` evaluations in a row without a new best, and pick the best so far.
--
-- A new best beats every earlier score by more than `min_delta`. A tie does not, and nor does NaN. A smaller
-- gain can still be picked. Patience 0 acts as 1. Ties go to the earliest epoch.
--
-- title: Patience
-- caption: stops after the stated number of evaluations without a better dev score
-- param patience: integer >= 0  -- evaluations to wait
-- param min_delta: number >= 0 = 0  -- the gain that a new best must exceed
-- param warmup: integer >= 0 = 0  -- evaluations at the start that are ignored
-- param like: keras|lightning|hf, or none = none  -- stop and restore exactly as that framework does
-- variants: like
-- trait: own dev set, lean curves

WITH evaluations AS (SELECT run_id, epoch, score AS value FROM curves),
histories AS ({{parts/histories}}),
-- One step per evaluation. The margin on min_delta keeps 0.51 - 0.5 from exceeding 0.01.
replayed AS (
    SELECT run_id, list_reduce(
        history[$warmup + 1:],
        lambda state, now: CASE
            WHEN state.stopped_at IS NOT NULL THEN state
            WHEN now.value - state.best > $min_delta * (1 + 1e-9) THEN
                {epoch: now.epoch, best: now.value, waited: 0, stopped_at: NULL}
            ELSE {
                epoch: CASE WHEN now.value > state.best THEN now.epoch ELSE state.epoch END,
                best: greatest(state.best, now.value),
                waited: state.waited + 1,
                stopped_at: CASE WHEN state.waited + 1 >= $patience THEN now.epoch END}
        END,
        {epoch: NULL::BIGINT, best: '-inf'::DOUBLE, waited: 0, stopped_at: NULL::BIGINT}) AS state
    FROM histories
)
SELECT run_id, state.epoch AS epoch, state.stopped_at AS stopped_at FROM replayed
