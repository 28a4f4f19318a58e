-- For languages that share a model: the epoch with the best mean dev score over the model's languages.
--
-- `devset` picks on the mean curve, under the task's rule. An epoch counts only if each of those languages has
-- a finite score there. Means tie if they agree to 11 decimals, and the earliest wins. In a search, the same
-- mean chooses the config.
--
-- title: DevMean
-- caption if others=true languages: takes the $unit with the best mean dev score over a model's other stated languages
-- caption if others=true: takes the $unit with the best mean dev score over a model's other languages
-- caption if languages: takes the $unit with the best mean dev score over a model's stated languages
-- caption: takes the $unit with the best mean dev score over a model's languages
-- tune caption if tune=dev: by the same mean dev score
-- param languages: languages, or none = none  -- average over these alone
-- param others: true|false = false  -- leave each language's own dev set out of its mean
-- trait: shared model, other languages, mean of languages, lean curves
-- tune: dev if others=true
-- tune: one-model

WITH main_runs AS (FROM ({{parts/all_runs}}) WHERE phase = 'main'),
-- Decimals add up exactly, so taking a language out of a total leaves no trace of it.
points AS (
    SELECT language, epoch, try_cast(score AS DECIMAL(34, 15)) AS score
    FROM (SELECT run_id, epoch, score FROM curves WHERE dev IS NOT NULL) JOIN main_runs USING (run_id)
    WHERE $languages IS NULL OR list_contains($languages, language)
),
pool AS (
    SELECT language,
           CASE WHEN run_id < 0 THEN 'the model has no run of ' || language
                WHEN NOT finished THEN 'the run of ' || language || ' is unfinished'
                WHEN language NOT IN (SELECT language FROM points WHERE score IS NOT NULL)
                    THEN language || ' has no finite dev score. Name those that have with languages='
           END AS problem
    FROM main_runs
    WHERE $languages IS NULL OR list_contains($languages, language)
),
-- A run for each mean curve: 0 for the whole pool, and one for each language that is left out of its own.
means AS (
    SELECT 0 AS mean_id, NULL AS left_out
    UNION ALL
    SELECT row_number() OVER (ORDER BY language), language FROM pool WHERE $others = 'true'
),
sizes AS (
    SELECT mean_id, left_out, count(language) AS used, min(problem) AS problem
    FROM means LEFT JOIN pool ON language IS DISTINCT FROM left_out
    GROUP BY mean_id, left_out
),
totals AS (
    SELECT epoch, sum(score) AS total, count(score) AS finite, count(*) AS evaluated FROM points GROUP BY epoch
),
mean_curves AS (
    SELECT mean_id AS run_id, totals.epoch,
           CASE WHEN finite - (own.score IS NOT NULL)::INTEGER = used
                THEN round((total - coalesce(own.score, 0))::DOUBLE / used, 11) END AS score
    FROM sizes CROSS JOIN totals LEFT JOIN points own ON own.language = left_out AND own.epoch = totals.epoch
    WHERE evaluated > (own.language IS NOT NULL)::INTEGER
),
best AS (
    WITH curves AS NOT MATERIALIZED (FROM mean_curves)
    SELECT run_id AS mean_id, epoch, stopped_at, needs_epoch, score FROM ({{devset}}) JOIN curves USING (run_id, epoch)
),
answers AS (
    SELECT *, CASE WHEN used = 0 THEN 'there is no other language to average over'
                   WHEN problem IS NOT NULL THEN problem
                   WHEN epoch IS NULL THEN 'the languages share no epoch with finite dev scores' END AS reason
    FROM sizes LEFT JOIN best USING (mean_id)
)
SELECT run_id, CASE WHEN reason IS NULL THEN epoch END AS epoch, stopped_at, needs_epoch, reason,
       CASE WHEN reason IS NULL THEN $direction * score END AS chosen_by
FROM (SELECT run_id, coalesce(mean_id, 0) AS mean_id FROM main_runs LEFT JOIN means ON language = left_out)
JOIN answers USING (mean_id)
