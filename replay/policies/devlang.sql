-- The mean of the other development languages' best epochs. The run's own dev set plays no part.
--
-- A language's best epoch is what `devset` picks, averaged over its seeds. It comes from selection runs where
-- the task has them, else from main runs. If one is missing, unfinished or cut short, there is no pick.
-- Where the languages share a model, the epochs are that model's, which trains until each of them is known.
--
-- title: DevLang
-- caption: takes the $average of the best ${unit}s of other development languages
-- param average: mean|median = mean  -- how the languages' best epochs are combined
-- param languages: languages, or none = none  -- the development languages, in place of the task's
-- param k: integer >= 1, or none = none  -- use only this many of them, drawn at random
-- param draws: integer >= 1 <= 10000 = 200  -- how many draws of k
-- param seed: integer = 0  -- seeds the draws
-- needs: k if draws seed  -- nothing is drawn without k=N
-- trait: other languages, lean curves, endings under a rule
-- tune: devlang

WITH all_runs AS ({{parts/all_runs}}),
development_runs AS ({{parts/development_runs}}),
-- Of all runs. Within a search, DuckDB would hold every score in memory to narrow them first.
best_of_run AS ({{devset}}),
best_of_language AS (
    SELECT language, avg(epoch) AS best_epoch, bool_or(stopped_at IS NULL) AS cut_short, max(stopped_at) AS rule_end,
           coalesce(min(problem), CASE WHEN count(epoch) < count(*)
               THEN 'a run of the development language ' || language || ' has no finite dev score'
               WHEN bool_or(stopped_at IS NULL AND ended_by IS NULL) AND NOT $shared_model
               THEN 'a run of the development language ' || language || ' ends before the task''s rule does' END) AS problem
    FROM development_runs LEFT JOIN best_of_run USING (run_id)
    GROUP BY language
),
-- Each draw shuffles the development languages. Every other language comes after them, with no place.
shuffled AS (
    SELECT draw, language, best_epoch, cut_short, rule_end, problem,
           CASE WHEN cut_short IS NOT NULL THEN row_number() OVER (
               PARTITION BY draw ORDER BY cut_short IS NULL, md5(concat_ws('/', $seed, draw, language))) END AS place
    FROM (SELECT DISTINCT language FROM all_runs) LEFT JOIN best_of_language USING (language)
    CROSS JOIN range(CASE WHEN $k IS NULL THEN 1 ELSE $draws END) AS draws(draw)
),
-- A target takes the first k places, and one spare if it holds one of them itself.
pools AS (
    SELECT *, place <= coalesce($k + spare, place) AS drawn
    FROM shuffled CROSS JOIN range(CASE WHEN $k IS NULL THEN 1 ELSE 2 END) AS spares(spare)
),
leave_one_out AS (
    SELECT draw, language,
           CASE $average WHEN 'mean' THEN avg(best_epoch) FILTER (drawn) OVER others
                         ELSE median(best_epoch) FILTER (drawn) OVER others END AS epoch,
           count(*) FILTER (drawn) OVER others AS used,
           bool_or(cut_short) FILTER (drawn) OVER others AS cut_short,
           max(rule_end) FILTER (drawn) OVER others AS rule_end,
           min(problem) OVER others AS problem
    FROM pools
    WINDOW others AS (PARTITION BY draw, spare ORDER BY language
                      ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW)
    QUALIFY spare = coalesce(place <= $k, false)::INTEGER
),
answers AS (
    SELECT *, CASE WHEN used = 0 THEN 'there is no other development language'
                   WHEN used < $k THEN 'there are only ' || used || ' other development languages'
                   ELSE problem END AS reason
    FROM leave_one_out
)
SELECT run_id, CASE WHEN $k IS NOT NULL THEN draw END AS draw,
       CASE WHEN reason IS NULL THEN epoch END AS epoch, reason,
       CASE WHEN NOT $shared_model THEN epoch WHEN NOT cut_short THEN rule_end END AS stopped_at,
       CASE WHEN $shared_model THEN 'the epochs come from other languages of the same model'
            ELSE 'the epochs come from the ' || (SELECT any_value(phase) FROM development_runs) || ' runs' END AS note
FROM all_runs JOIN answers USING (language)
WHERE phase = 'main'
