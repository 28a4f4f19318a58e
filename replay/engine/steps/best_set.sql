-- Each run's sets, with place 1 for the one that is picked. Of several candidates, that is the one with the best
-- dev score, and of equals the first. A candidate whose dev score is not stored yet leaves the run undecided.

WITH tried AS (
    SELECT proposed_sets.* EXCLUDE (turns), named.digest, coalesce(combined.value, single.value) AS dev
    FROM proposed_sets CROSS JOIN LATERAL (SELECT $digest AS digest) AS named
    LEFT JOIN combination_scores AS combined
        ON (combined.run_id, combined.digest, combined.split, combined.metric)
            = (proposed_sets.run_id, named.digest, $select_split, $select_metric)
    LEFT JOIN (FROM score_values WHERE split = $select_split AND metric = $select_metric) AS single
        ON single.run_id = proposed_sets.run_id AND single.epoch = CASE WHEN len(members) = 1 THEN members[1] END
),
judged AS (
    SELECT *, CASE WHEN isfinite(dev) THEN $direction * dev END AS score,
           coalesce(candidate IS NOT NULL AND len(members) > 1 AND dev IS NULL, false) AS undecided,
           candidate IS NOT NULL AND score IS NULL AND NOT undecided AS out
    FROM tried
)
SELECT * EXCLUDE (candidate, dev, score, out) REPLACE (CASE WHEN NOT out THEN members END AS members),
       row_number() OVER (PARTITION BY run_id ORDER BY undecided DESC, score DESC NULLS LAST, candidate) AS place,
       NULL AS soup
FROM judged
