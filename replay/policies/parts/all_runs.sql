-- One row for each run in `curves`.

SELECT DISTINCT run_id, language, phase, is_dev_language, finished FROM curves
