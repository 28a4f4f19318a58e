-- The best epoch of the other development languages' mean dev curve.
--
-- Each run is cut where the task's rule ends, and seeds are averaged first. An epoch counts only if every run
-- of every one of those languages has a finite score there. Ties go to the earliest epoch.
-- There is no pick if a run ended before its budget: the mean curve is not known from there on.
-- Where the languages share a model, the curves are that model's, which trains until each of them is known.
--
-- title: DevLang curve
-- caption: takes the best $unit of other development languages' mean curve
-- param languages: languages, or none = none  -- the development languages, in place of the task's
-- trait: other languages, mean of languages, lean curves
-- tune: devlang

WITH all_runs AS ({{parts/all_runs}}),
development_runs AS ({{parts/development_runs}}),
rule_ends AS (SELECT run_id, stopped_at FROM ({{devset}})),
development_languages AS (
    SELECT language, count(*) AS seeds, max(stopped_at) AS rule_end,
           coalesce(min(problem), CASE
               WHEN bool_or(ended_by = 'dev rule' AND ($rule_epochs IS NULL OR stopped_at IS NULL))
                   THEN 'a dev rule ended a run of the development language ' || language || ' before its budget'
               WHEN bool_or(ended_by IS NULL AND stopped_at IS NULL AND rule_ends.run_id IS NOT NULL) AND NOT $shared_model
                   THEN 'a run of the development language ' || language || ' ends before the task''s rule does' END) AS problem
    FROM development_runs LEFT JOIN rule_ends USING (run_id)
    GROUP BY language
),
-- Decimals add up exactly, so taking a language out of a total leaves no trace of it.
language_curves AS (
    SELECT language, epoch, try_cast(avg(score) AS DECIMAL(34, 15)) AS score
    FROM (SELECT run_id, epoch, score FROM curves)
    JOIN rule_ends USING (run_id) JOIN development_runs USING (run_id) JOIN development_languages USING (language)
    WHERE epoch <= coalesce(stopped_at, epoch)
    GROUP BY language, epoch, seeds
    HAVING count(score) = seeds
),
totals AS (
    SELECT epoch, sum(score) AS total, count(score) AS present,
           (SELECT count(*) FROM development_languages) AS expected
    FROM language_curves
    GROUP BY epoch
    HAVING present >= expected - 1
),
-- NULL stands for every target that is not a development language.
targets AS (
    SELECT language AS left_out, min(problem) OVER others AS problem, count(language) OVER others AS used,
           CASE WHEN count(rule_end) OVER others = used THEN max(rule_end) OVER others END AS rule_end
    FROM (SELECT language, problem, rule_end FROM development_languages UNION ALL SELECT NULL, NULL, NULL)
    WINDOW others AS (ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW)
),
best AS (
    SELECT left_out, arg_max(totals.epoch, (round(total - coalesce(own.score, 0), 11), -totals.epoch)) AS epoch
    FROM targets CROSS JOIN totals
    LEFT JOIN language_curves own ON own.language = left_out AND own.epoch = totals.epoch
    WHERE present - (own.score IS NOT NULL)::INTEGER = used
    GROUP BY left_out
),
answers AS (
    SELECT targets.left_out, epoch, CASE WHEN $shared_model THEN rule_end ELSE epoch END AS stopped_at,
           CASE WHEN used = 0 THEN 'there is no other development language'
                WHEN problem IS NOT NULL THEN problem
                WHEN epoch IS NULL THEN 'the other development languages share no epoch with finite dev scores'
           END AS reason
    FROM targets LEFT JOIN best ON best.left_out IS NOT DISTINCT FROM targets.left_out
)
SELECT run_id, CASE WHEN reason IS NULL THEN epoch END AS epoch, stopped_at, reason,
       CASE WHEN $shared_model THEN 'the epochs come from other languages of the same model'
            ELSE 'the epochs come from the ' || (SELECT any_value(phase) FROM development_runs) || ' runs' END AS note
FROM all_runs
LEFT JOIN development_languages own ON own.language = all_runs.language
JOIN answers ON left_out IS NOT DISTINCT FROM own.language
WHERE phase = 'main'
