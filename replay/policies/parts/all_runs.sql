-- One row for each run in `curves`.

SELECT DISTINCT run_id, language, seed, phase, config, is_dev_language, finished, ended_by FROM curves
