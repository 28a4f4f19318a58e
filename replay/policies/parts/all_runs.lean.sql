-- `all_runs` beside lean curves. It reads no score to learn what the engine already holds.

SELECT run_id, language, seed, phase, config, is_dev_language, finished, ended_by FROM task_runs
