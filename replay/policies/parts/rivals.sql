-- One row for each run in the `curves` of a policy that compares configs.

SELECT DISTINCT run_id, search, config, started FROM curves
