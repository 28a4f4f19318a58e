-- A combining policy's rows, as one row for each set of checkpoints that it proposes in a main run.

WITH checked AS (
    SELECT * REPLACE (
        CASE WHEN epoch IS NULL THEN NULL
             WHEN NOT coalesce(isfinite(weight) AND weight >= 0, false)
                 THEN error('a weight is ' || coalesce(weight::VARCHAR, 'NULL') || ', and must be 0 or more')
             WHEN count(*) OVER (PARTITION BY run_id, candidate, epoch) > 1
                 THEN error('epoch ' || epoch || ' comes twice in one set')
             WHEN NOT coalesce(evaluated, false) THEN error('epoch ' || epoch || ' is not in that run''s `curves`')
             -- Seven digits: the last bits of a power differ between machines, and must not change the digest.
             WHEN weight > 0 THEN printf('%.6e', weight / max(weight) OVER (PARTITION BY run_id, candidate))::DOUBLE
        END AS weight)
    FROM returned
    LEFT JOIN (SELECT DISTINCT run_id, epoch, true AS evaluated FROM score_values SEMI JOIN returned USING (run_id))
        USING (run_id, epoch)
    WHERE run_id NOT IN (SELECT run_id FROM task_runs WHERE phase != 'main' OR run_id < 0)
)
SELECT run_id, candidate,
       list(epoch::BIGINT ORDER BY epoch) FILTER (weight > 0) AS members,
       list(weight ORDER BY epoch) FILTER (weight > 0) AS weights,
       list(epoch::BIGINT ORDER BY turn, epoch) FILTER (turn IS NOT NULL AND weight > 0) AS turns,
       max(asked_epoch) AS asked_epoch, max(stopped_at) AS stopped_at, max(needs_epoch) AS needs_epoch,
       min(reason) AS reason, min(note) AS note
FROM checked
GROUP BY run_id, candidate
