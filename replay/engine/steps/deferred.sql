-- The evaluations whose test scores a sweep left for later, each with why it has none now.

SELECT run_id, epoch, if(at_hand, 'unscored', 'no_weights') AS status,
       CASE WHEN NOT at_hand
            THEN 'its test score was deferred, and its weights were pruned, or left behind by an export. '
                 || 'Pick it where they are, or sweep again under another --name'
            ELSE coalesce(unscorable.why, 'its test score was deferred. `replay pick` works it out') END AS why
FROM (SELECT *, epoch::VARCHAR AS digest FROM ($lacking) JOIN (SELECT run_id, $key FROM run_index) USING (run_id))
LEFT JOIN (SELECT * EXCLUDE (status) FROM ($unscorable)) AS unscorable USING ($key, digest)
