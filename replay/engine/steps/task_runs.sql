-- The task's runs, but for its folds. A language that is expected but has no run of some config gets a stand-in, with a negative id.

WITH known AS (
    SELECT run_id, $key, status, untrained_epoch, $facts AS facts,
           $unit = 'epoch' AND untrained_epoch IS DISTINCT FROM 0
               AND run_id IN (SELECT run_id FROM main.score_values WHERE epoch = 0) AS from_zero
    FROM run_index
    WHERE task = $task AND NOT starts_with(phase, 'fold')
),
endings AS ($endings),
-- Where languages share a model, each seed needs them all.
present AS (
    SELECT DISTINCT language, phase, config, CASE WHEN $shared_model THEN seed ELSE 0 END AS seed FROM known
),
development AS (
    SELECT unnest(coalesce(
        (SELECT dev_languages FROM tasks WHERE task = $task),
        (SELECT list(DISTINCT language) FROM present WHERE phase = 'selection'),
        (SELECT list(DISTINCT language) FROM present) || $targets,
        $targets)) AS language
    EXCEPT
    SELECT language FROM known WHERE facts.lacks_dev
),
expected AS (
    SELECT language, 'main' AS phase FROM (FROM development UNION SELECT unnest($targets))
    UNION
    SELECT language, phase FROM present
),
stand_ins AS (
    SELECT -row_number() OVER (ORDER BY language, phase, config, seed)::INTEGER AS run_id,
           $task AS task, language, seed, phase, config, 'missing' AS status
    FROM expected CROSS JOIN (SELECT config, seed FROM present UNION SELECT '', 0 WHERE NOT EXISTS (FROM present))
    ANTI JOIN present USING (language, phase, config, seed)
    WHERE $stand_ins
)
SELECT run_id, $key, language IN (FROM development) AS is_dev_language,
       status, status = 'complete' OR $include_unfinished AS finished, untrained_epoch, from_zero,
       facts.schedule, facts.started, ended_by, budget_ends_at
FROM (FROM known UNION ALL BY NAME FROM stand_ins) LEFT JOIN endings USING (run_id)
