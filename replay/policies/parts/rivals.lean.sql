-- `rivals` beside lean curves. It reads no score to learn what the engine already holds.

SELECT run_id, min(run_id) OVER (PARTITION BY language, seed, phase)::BIGINT AS search, config, started FROM task_runs
