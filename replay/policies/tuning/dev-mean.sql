-- The config whose picks have the best mean dev score over the language's seeds. All seeds get that config.
--
-- A config counts only if it has a finite dev score in every seed. Means tie if they agree to 12 decimals.
-- Of equals, the one whose picks come earliest on average wins.
--
-- caption: by the mean dev score over seeds

WITH languages AS (
    SELECT language, count(DISTINCT seed) AS seeds, bool_and(finished) AS finished FROM picks GROUP BY language
),
means AS (
    SELECT language, config, CASE WHEN count(score) = seeds THEN round(avg(score), 12) END AS mean, -avg(epoch) AS tie_break
    FROM picks JOIN languages USING (language)
    GROUP BY language, config, seeds
)
SELECT run_id, mean AS score, tie_break, languages.finished, 'it lacks a finite dev score in some seed' AS reason
FROM picks JOIN means USING (language, config) JOIN languages USING (language)
