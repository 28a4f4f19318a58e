-- The sets that are picked or still to be tried, with their stored scores, and why any of those is lacking.
-- A set across runs has a row for each run's part.

WITH wanted AS (
    SELECT *, members[-1] AS epoch, coalesce(len(members) > 1, false) OR $across_runs AS several
    FROM sets WHERE place = 1 OR undecided
),
stored AS (
    SELECT run_id, digest,
           any_value(value) FILTER (split = $select_split AND metric = $select_metric) AS dev,
           any_value(value) FILTER (split = $report_split AND metric = $report_metric) AS value
    FROM combination_scores SEMI JOIN wanted USING (run_id, digest)
    GROUP BY run_id, digest
),
-- A set needs a dev score where its members have one. A training loss belongs to no set.
with_dev AS (
    SELECT run_id, epoch, true AS needs_dev FROM score_values
    WHERE split = $select_split AND metric = $select_metric AND split != 'train'
),
at_hand AS (
    SELECT run_id, list(DISTINCT epoch) AS epochs
    FROM (SELECT run_id, epoch FROM checkpoint_files WHERE $method = 'average'
          UNION ALL
          SELECT run_id, epoch FROM checkpoint_names WHERE $method = 'average'
          UNION ALL
          SELECT run_id, epoch FROM (SELECT run_id, epoch FROM outcome_bits UNION ALL SELECT run_id, epoch FROM ($deferred))
          WHERE $method = 'vote' AND run_id IN (SELECT run_id FROM examples))
    SEMI JOIN wanted USING (run_id)
    GROUP BY run_id
),
judged AS (
    SELECT wanted.*, dev, value, origin, $key,
           several AND dev IS NULL AND (undecided OR needs_dev IS NOT NULL) AS lacks_dev,
           -- A language that was swept without such a file has nothing to be scored on.
           several AND value IS NULL AND NOT undecided AND (origin != 'sweep' OR run_id IN (
               SELECT run_id FROM score_values WHERE split = $report_split)) AS lacks_value,
           coalesce(list_has_all(at_hand.epochs, members), false) AS at_hand
    FROM wanted JOIN run_index USING (run_id)
    LEFT JOIN stored USING (run_id, digest) LEFT JOIN with_dev USING (run_id, epoch) LEFT JOIN at_hand USING (run_id)
)
SELECT judged.*, $method AS method,
       CASE WHEN NOT (lacks_dev OR lacks_value) THEN NULL
            WHEN NOT at_hand THEN 'no_weights' ELSE coalesce(unscorable.status, 'unscored') END AS status,
       CASE WHEN NOT at_hand AND $method = 'vote'
                THEN 'a vote needs predictions, which were not recorded, or were left behind by an export'
            WHEN NOT at_hand AND origin = 'sweep'
                THEN 'weights that it needs were pruned or not kept. To get them, sweep again under another --name'
            WHEN NOT at_hand
                THEN 'weights that it needs were pruned, never saved, or left behind by an export. Score it where they '
                     || 'are, or train again and keep every evaluation''s weights'
            WHEN unscorable.why IS NOT NULL THEN unscorable.why
            WHEN origin = 'sweep' OR $method = 'vote' THEN 'its score is not stored yet. `replay pick` works it out'
            ELSE 'only your own code can score its average. Pass a function to `replay.score`' END AS why
FROM (SELECT *, split_part(digest, $end_of_set, 1) AS named FROM judged) AS judged
LEFT JOIN (SELECT * RENAME (digest AS named) FROM ($unscorable)) AS unscorable USING ($key, named)
