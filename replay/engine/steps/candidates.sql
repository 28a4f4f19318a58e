-- The picks as a tuning rule sees them. Nothing here depends on a reported score, or on where there is one.

-- An asked epoch without a dev score goes to the nearest that has one. Before the first or past the last it finds nothing.
WITH unmet AS (
    SELECT DISTINCT run_id, wanted FROM entries WHERE selected IS NULL AND wanted IS NOT NULL
),
dev_scores AS (
    SELECT run_id, epoch, value FROM score_values
    WHERE split = $select_split AND metric = $select_metric AND run_id IN (SELECT run_id FROM unmet)
),
nearest AS (
    SELECT unmet.run_id, wanted, CASE WHEN wanted - before.epoch <= after.epoch - wanted THEN before ELSE after END AS point
    FROM unmet
    ASOF JOIN dev_scores after ON unmet.run_id = after.run_id AND wanted <= after.epoch
    ASOF JOIN dev_scores before ON unmet.run_id = before.run_id AND wanted >= before.epoch
)
SELECT position, draw, run_id, task, language, seed, config, finished OR $include_unfinished AS finished,
       CASE WHEN selected IS NULL THEN point.epoch ELSE wanted END AS epoch, asked_stop AS stopped_at,
       coalesce(selected, point.value) AS dev
FROM entries LEFT JOIN nearest USING (run_id, wanted)
