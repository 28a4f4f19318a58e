-- The runs that stand for each development language: its selection runs where the task has them, else its
-- main runs. A language without such a run keeps a row, so that it cannot drop out of an average unseen.
-- Languages that share a model always go by that model, in their main runs.
-- Reads `all_runs`, which is one row of `curves` for each run.

WITH chosen AS (
    SELECT DISTINCT language, is_dev_language
    FROM all_runs
    WHERE CASE WHEN $languages IS NULL THEN is_dev_language ELSE list_contains($languages, language) END
),
source_phase AS (
    SELECT CASE WHEN bool_and(is_dev_language) AND EXISTS (FROM all_runs WHERE phase = 'selection') AND NOT $shared_model
                THEN 'selection' ELSE 'main' END AS phase
    FROM chosen
),
-- A policy meets one config at a time, and the language may have runs of the others.
scope AS (
    SELECT CASE WHEN min(config) = max(config) AND min(config) <> '' THEN ' of ' || min(config) ELSE '' END AS of_config
    FROM all_runs WHERE run_id >= 0
)
SELECT language, phase, run_id, ended_by,
       CASE WHEN run_id IS NULL OR run_id < 0
            THEN 'the development language ' || language || ' has no ' || phase || ' run' || of_config
            WHEN NOT finished THEN 'a ' || phase || ' run of the development language ' || language || ' is unfinished'
       END AS problem
FROM chosen CROSS JOIN source_phase CROSS JOIN scope LEFT JOIN all_runs USING (language, phase)
