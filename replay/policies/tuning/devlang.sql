-- The config with the best mean `devset` dev score over the other development languages, seeds averaged first.
--
-- A config counts only if it is finished and has a finite dev score in every seed of every one of those
-- languages. While one is unfinished, so is the choice. A seed that lacks the winner gets no pick. Means tie if
-- they agree to 11 decimals, and then the config whose best epochs come earliest wins. Where the languages share
-- a model, each seed goes by its own scores.
--
-- caption: by the dev scores of other development languages
-- param languages: languages, or none = none  -- the development languages, in place of the task's
-- param k: integer >= 1, or none = none  -- use only this many of them: those that `devlang` draws
-- param seed: integer = 0  -- seeds the draws
-- param order: recorded|name = recorded  -- as the policy's
-- trait: trains one, mean of languages, lean curves

WITH all_runs AS ({{parts/all_runs}}),
development_runs AS ({{parts/development_runs}}),
best_of_run AS (
    WITH curves AS NOT MATERIALIZED (SELECT curves.* FROM curves JOIN development_runs USING (run_id))
    SELECT run_id, score, epoch, needs_epoch FROM ({{devset}}) JOIN curves USING (run_id, epoch)
),
results AS (
    SELECT language, config, finished, CASE WHEN $shared_model THEN seed ELSE 0 END AS model,
           CASE WHEN finished THEN score END AS score, epoch, count(DISTINCT seed) OVER (PARTITION BY language, model) AS seeds
    FROM (FROM all_runs WHERE run_id >= 0) SEMI JOIN development_runs USING (run_id) LEFT JOIN best_of_run USING (run_id)
),
-- Decimals add up exactly, so taking a language out of a total leaves no trace of it.
by_language AS (
    SELECT language, model, config, try_cast(avg(score) AS DECIMAL(34, 15)) AS score, avg(epoch)::DECIMAL(34, 12) AS epoch
    FROM results
    GROUP BY language, model, config, seeds
    HAVING count(score) = seeds
),
shuffled AS (
    SELECT language, row_number() OVER (ORDER BY md5(concat_ws('/', $seed, draw, language))) AS place
    FROM (SELECT DISTINCT language FROM development_runs) CROSS JOIN (SELECT DISTINCT draw FROM picks)
),
-- A target reads the first k places, and one more if it holds one of them itself.
targets AS (
    SELECT language, coalesce(place <= coalesce($k, place), false) AS left_out,
           coalesce($k + left_out::INTEGER, places) AS reach, reach - left_out::INTEGER AS others
    FROM (SELECT DISTINCT language FROM picks) LEFT JOIN shuffled USING (language)
    CROSS JOIN (SELECT count(*) AS places FROM shuffled)
),
totals AS (
    SELECT reach, model, config, sum(score) AS total, sum(epoch) AS epochs, count(score) AS present
    FROM (SELECT DISTINCT reach FROM targets) JOIN shuffled ON place <= reach JOIN by_language USING (language)
    GROUP BY reach, model, config
),
means AS (
    SELECT language, model, config, round((total - CASE WHEN counts_itself THEN own ELSE 0 END)::DOUBLE / others, 11) AS mean,
           round((CASE WHEN counts_itself THEN epoch ELSE 0 END - epochs)::DOUBLE, 6) AS tie_break,
           rank() OVER (PARTITION BY language, model ORDER BY mean DESC, if($order = 'name', config, ''), tie_break DESC) = 1 AS wins
    FROM (SELECT *, score AS own, left_out AND score IS NOT NULL AS counts_itself
          FROM targets JOIN totals USING (reach) LEFT JOIN by_language USING (language, model, config))
    WHERE others > 0 AND present - counts_itself::INTEGER = others
),
waiting AS (
    SELECT DISTINCT targets.language, model, true AS waits
    FROM (SELECT DISTINCT language, model FROM results WHERE NOT finished) JOIN shuffled USING (language)
    JOIN targets ON place <= reach AND targets.language != shuffled.language
),
-- A shared model trains on until the task's rule has ended for each language that the target reads.
rule_ends AS (
    SELECT run_id, least(any_value(needs_epoch), max(curves.epoch)) AS epoch
    FROM best_of_run JOIN curves USING (run_id)
    WHERE $shared_model
    GROUP BY run_id
),
lengths AS (
    SELECT targets.language, seed AS model, config, max(epoch) AS needs_epoch
    FROM rule_ends JOIN all_runs USING (run_id) JOIN shuffled USING (language)
    JOIN targets ON place <= reach AND targets.language != shuffled.language
    GROUP BY ALL
),
judged AS (
    SELECT run_id, language, model, config, mean, tie_break, bool_or(wins) OVER (PARTITION BY language, seed) AS has_winner
    FROM (SELECT *, CASE WHEN $shared_model THEN seed ELSE 0 END AS model FROM picks)
    LEFT JOIN means USING (language, model, config)
)
SELECT run_id, CASE WHEN has_winner THEN mean END AS score, tie_break, waits IS NULL AS finished, needs_epoch,
       CASE WHEN others = 0 THEN 'there is no other development language'
            WHEN winner IS NOT NULL AND has_winner IS NOT TRUE THEN 'there is no run of the winner, ' || winner
            ELSE 'it is missing, unfinished or without a finite dev score in a development language' END AS reason
FROM judged JOIN targets USING (language)
LEFT JOIN waiting USING (language, model) LEFT JOIN lengths USING (language, model, config)
LEFT JOIN (SELECT language, model, min(config) AS winner FROM means WHERE wins GROUP BY ALL) USING (language, model)
