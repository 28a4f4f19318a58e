-- Load a task's staged combinations.

CREATE TEMP TABLE events AS
SELECT run_id, staged.*
FROM read_json(getvariable('staged_events'), format = 'newline_delimited', hive_partitioning = false,
               maximum_object_size = 268435456, columns = {
    task: 'VARCHAR', language: 'VARCHAR', seed: 'BIGINT', phase: 'VARCHAR', config: 'VARCHAR',
    digest: 'VARCHAR', method: 'VARCHAR', epochs: 'BIGINT[]', weights: 'DOUBLE[]', mark: 'VARCHAR',
    files: 'STRUCT(epoch BIGINT, path VARCHAR, stamp VARCHAR, sha256 VARCHAR)[]', corrected_at: 'DOUBLE',
    scores: 'STRUCT(split VARCHAR, metric VARCHAR, value DOUBLE)[]',
    outcomes: 'STRUCT(split VARCHAR, bits VARCHAR)[]'
}) staged
JOIN run_index USING (task, language, seed, phase, config)
WHERE status <> 'pending';

INSERT INTO combinations SELECT run_id, digest, method, epochs, weights, mark, files, corrected_at FROM events;

INSERT INTO combination_scores SELECT run_id, digest, unnest(scores, recursive := true) FROM events;

INSERT INTO combination_outcomes SELECT run_id, digest, unnest(outcomes, recursive := true) FROM events;

DROP TABLE events;
