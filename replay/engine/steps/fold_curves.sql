-- What a policy on folds sees: for each main run, the held-out scores of its folds. A seed without folds of its own
-- reads its language's others. Where a fold is missing or unfinished there is one row, with the `reason`.

WITH fold_runs AS (
    SELECT run_id AS fold_run, language, config, seed AS fold_seed, phase, status, $facts.folds AS folds
    FROM run_index
    WHERE task = $task AND starts_with(phase, 'fold')
),
pairs AS (
    SELECT run_id, seed, fold_runs.*
    FROM task_runs LEFT JOIN fold_runs USING (language, config)
    WHERE task_runs.phase = 'main' AND run_id >= 0
    QUALIFY fold_seed = seed OR bool_or(fold_seed = seed) OVER (PARTITION BY run_id) IS NOT TRUE
),
problems AS (
    SELECT run_id,
           CASE WHEN count(fold_run) = 0 THEN 'the language has no folds. Sweep it with --folds K'
                WHEN bool_or(status != 'complete') THEN 'a fold is unfinished'
                WHEN min(folds) != max(folds) THEN 'its folds come from sweeps with different --folds'
                WHEN count(folds) IS DISTINCT FROM max(folds) * count(DISTINCT fold_seed) THEN 'a fold is missing'
           END AS reason
    FROM pairs
    GROUP BY run_id
),
whole AS (
    SELECT run_id, fold_run, count(*) OVER (PARTITION BY run_id) AS folds,
           row_number() OVER (PARTITION BY run_id ORDER BY fold_seed, phase) - 1 AS draw
    FROM pairs SEMI JOIN (FROM problems WHERE reason IS NULL) USING (run_id)
),
heldout AS (
    SELECT run_id AS fold_run, epoch, CASE WHEN isfinite(value) THEN $direction * value END AS score
    FROM score_values
    WHERE split = 'heldout' AND metric = $select_metric
)
FROM problems LEFT JOIN whole USING (run_id) LEFT JOIN heldout USING (fold_run)
