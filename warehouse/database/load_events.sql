-- Load staged `epoch` and `examples` events. Where two say the same thing, the later line wins.

CREATE TEMP TABLE events AS
SELECT run_id, staged.*
FROM read_json(getvariable('staged_events'), format = 'newline_delimited', hive_partitioning = false,
               maximum_object_size = 268435456, columns = {
    number: 'INTEGER', line: 'BIGINT', event: 'VARCHAR', epoch: 'BIGINT', split: 'VARCHAR',
    scores: 'STRUCT(split VARCHAR, metric VARCHAR, value DOUBLE)[]',
    outcomes: 'STRUCT(split VARCHAR, bits VARCHAR)[]',
    changes: 'STRUCT(split VARCHAR, examples INTEGER[], predictions VARCHAR[], probabilities FLOAT[][])[]',
    examples: 'STRUCT(example INTEGER, copies INTEGER, source VARCHAR, answers VARCHAR[])[]',
    frame: 'STRUCT(file VARCHAR, base_epoch BIGINT, bytes BIGINT, sha256 VARCHAR)',
    checkpoint_name: 'VARCHAR', saved: 'STRUCT(path VARCHAR, stamp VARCHAR, sha256 VARCHAR)'
}) staged
JOIN (SELECT number, run_id FROM listed JOIN run_index USING (task, language, seed, phase, config)) USING (number);

CREATE TEMP TABLE new_scores AS
SELECT run_id, split, metric, epoch, arg_max(value, line) AS value
FROM (SELECT run_id, line, epoch, unnest(scores, recursive := true) FROM events)
GROUP BY ALL;
DELETE FROM score_values o USING new_scores n
WHERE o.run_id = n.run_id AND o.epoch = n.epoch AND o.split = n.split AND o.metric = n.metric;
INSERT INTO score_values FROM new_scores ORDER BY split, metric, run_id, epoch;

CREATE TEMP TABLE new_outcomes AS
SELECT run_id, split, epoch, arg_max(bits, line)::BIT AS correct
FROM (SELECT run_id, line, epoch, unnest(outcomes, recursive := true) FROM events)
WHERE split IS NOT NULL  -- Version 0.1.0 recorded outcomes under any key.
GROUP BY ALL;
DELETE FROM outcome_bits o USING new_outcomes n WHERE o.run_id = n.run_id AND o.epoch = n.epoch AND o.split = n.split;
INSERT INTO outcome_bits FROM new_outcomes ORDER BY split, run_id, epoch;

-- A split's examples, and its predictions at an epoch, are journalled once.
INSERT INTO examples
SELECT run_id, split, unnest(examples, max_depth := 2) FROM events WHERE event = 'examples';

INSERT INTO prediction_changes
SELECT run_id, change.split, unnest(change.examples), epoch, unnest(change.predictions), unnest(change.probabilities)
FROM (SELECT run_id, epoch, unnest(changes) AS change FROM events);

INSERT INTO checkpoint_files
SELECT run_id, epoch, frame.file, frame.base_epoch, frame.bytes, frame.sha256 FROM events WHERE frame IS NOT NULL;

DELETE FROM checkpoint_names o USING events n
WHERE o.run_id = n.run_id AND o.epoch = n.epoch AND n.checkpoint_name IS NOT NULL;
INSERT INTO checkpoint_names
SELECT DISTINCT ON (run_id, epoch) run_id, epoch, checkpoint_name, saved.path, saved.stamp, saved.sha256
FROM events WHERE checkpoint_name IS NOT NULL ORDER BY run_id, epoch, line DESC;

DROP TABLE events;
DROP TABLE new_scores;
DROP TABLE new_outcomes;
