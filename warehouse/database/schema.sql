-- Users may rely on the five views at the end; the tables are ours to change.
-- All of it is rebuilt from the warehouse's other files.

CREATE TABLE format (version INTEGER NOT NULL);

CREATE TABLE tasks (
    task VARCHAR PRIMARY KEY,
    unit VARCHAR NOT NULL DEFAULT 'epoch',  -- what the epoch column counts: 'epoch' or 'step'
    -- The original stopping rule: train rule_epochs, then rule_extend more for as long as the best
    -- epoch is fewer than rule_extend back. No rule_extend: a plain budget. Neither: no rule.
    rule_epochs BIGINT,
    rule_extend BIGINT,
    dev_languages VARCHAR[],  -- NULL: the languages with selection runs, or else all of them
    settings JSON NOT NULL DEFAULT '{}',
    data JSON NOT NULL DEFAULT '{}',  -- language -> checksum of its examples
    versions JSON NOT NULL DEFAULT '{}',
    command VARCHAR[],  -- the arguments of `replay sweep` that train this task on; NULL if not ours
    shared_model BOOLEAN NOT NULL DEFAULT false  -- for each seed and config, all languages are one model's scores
);

CREATE TABLE metrics (
    task VARCHAR NOT NULL,
    metric VARCHAR NOT NULL,
    higher_is_better BOOLEAN,  -- NULL: not known, and never to be guessed
    PRIMARY KEY (task, metric)
);

CREATE SEQUENCE next_run_id;
CREATE TABLE run_index (
    run_id INTEGER PRIMARY KEY DEFAULT nextval('next_run_id'),
    task VARCHAR NOT NULL,
    language VARCHAR NOT NULL,
    seed BIGINT NOT NULL,
    phase VARCHAR NOT NULL CHECK (regexp_full_match(phase, 'main|selection|fold[1-9][0-9]*')),
    status VARCHAR NOT NULL,  -- pending, running, interrupted, failed or complete
    error VARCHAR,
    origin VARCHAR NOT NULL,  -- sweep, recorder or import
    provenance JSON NOT NULL DEFAULT '{}',
    config VARCHAR NOT NULL DEFAULT '',  -- empty where there was no search
    hyperparameters JSON NOT NULL DEFAULT '{}',
    untrained_epoch BIGINT,  -- the position of an evaluation made before any training
    segment INTEGER,  -- which of the task's segments holds the run; 0: a journal; NULL: to be saved at commit
    UNIQUE (task, language, seed, phase, config)
);

-- The large tables have no keys, whose indexes would cost more memory than the rows.
-- Writers delete what they replace.
CREATE TABLE score_values (
    run_id INTEGER NOT NULL,
    split VARCHAR NOT NULL,
    metric VARCHAR NOT NULL,
    epoch BIGINT NOT NULL,
    value DOUBLE NOT NULL
);

-- Bit i says whether example i of the split was right.
CREATE TABLE outcome_bits (
    run_id INTEGER NOT NULL,
    split VARCHAR NOT NULL,
    epoch BIGINT NOT NULL,
    correct BIT NOT NULL
);

-- Equal examples share a row, and own the `copies` bits that start at `example`.
CREATE TABLE examples (
    run_id INTEGER NOT NULL,
    split VARCHAR NOT NULL,
    example INTEGER NOT NULL,
    copies INTEGER NOT NULL,
    source VARCHAR NOT NULL,
    answers VARCHAR[] NOT NULL
);

-- A sweep's prediction holds from its epoch until that example's next row. A recorder's holds for its epoch.
CREATE TABLE prediction_changes (
    run_id INTEGER NOT NULL,
    split VARCHAR NOT NULL,
    example INTEGER NOT NULL,
    epoch BIGINT NOT NULL,
    prediction VARCHAR NOT NULL,
    probabilities FLOAT[]  -- of the classes 0, 1, 2..., where they were recorded
);

CREATE TABLE checkpoint_files (
    run_id INTEGER NOT NULL,
    epoch BIGINT NOT NULL,
    file VARCHAR NOT NULL,  -- within the run's folder
    base_epoch BIGINT,  -- the epoch that this file is a difference from; NULL for a full frame
    bytes BIGINT NOT NULL,
    sha256 VARCHAR NOT NULL
);

-- Checkpoints that someone else's training loop saved, as its log names them.
CREATE TABLE checkpoint_names (
    run_id INTEGER NOT NULL,
    epoch BIGINT NOT NULL,
    name VARCHAR NOT NULL,
    -- Where it lay, and what it held, when it was recorded or imported: the fields of SavedFile.
    path VARCHAR,
    stamp VARCHAR,
    sha256 VARCHAR
);

-- Weighted sets of a run's checkpoints that were scored as one model. `digest` names the set.
-- A set across runs has a row for each run's part.
CREATE TABLE combinations (
    run_id INTEGER NOT NULL,
    digest VARCHAR NOT NULL,
    method VARCHAR NOT NULL,
    epochs BIGINT[] NOT NULL,
    weights DOUBLE[] NOT NULL,
    -- journals/combination_log.py explains these three.
    mark VARCHAR,
    files STRUCT(epoch BIGINT, path VARCHAR, stamp VARCHAR, sha256 VARCHAR)[] DEFAULT [],
    corrected_at DOUBLE DEFAULT 0
);

CREATE TABLE combination_scores (
    run_id INTEGER NOT NULL,
    digest VARCHAR NOT NULL,
    split VARCHAR NOT NULL,
    metric VARCHAR NOT NULL,
    value DOUBLE NOT NULL
);

CREATE TABLE combination_outcomes (
    run_id INTEGER NOT NULL,
    digest VARCHAR NOT NULL,
    split VARCHAR NOT NULL,
    correct BIT NOT NULL
);

-- How far each journal has been loaded.
CREATE TABLE journals (
    path VARCHAR PRIMARY KEY,  -- within the warehouse folder
    stamp VARCHAR,  -- its size and time; NULL if it did not end in a sound line
    loaded_bytes BIGINT NOT NULL,
    crc BIGINT NOT NULL,  -- over the CRCs of all the loaded lines
    task VARCHAR,
    unit VARCHAR,  -- as a run's journal states it, and likewise:
    directions JSON
);

CREATE VIEW runs AS
SELECT task, language, seed, phase, status, error, origin, provenance, hyperparameters, config
FROM run_index;

CREATE VIEW scores AS
SELECT task, language, seed, phase, epoch, split, metric, value, config
FROM score_values JOIN run_index USING (run_id);

CREATE VIEW checkpoints AS
SELECT task, language, seed, phase, epoch, bytes, sha256, config
FROM checkpoint_files JOIN run_index USING (run_id);

CREATE VIEW predictions AS
WITH spans AS (
    SELECT prediction_changes.*,
           if(origin = 'recorder', epoch + 1,
              lead(epoch) OVER (PARTITION BY run_id, split, example ORDER BY epoch)) AS replaced_at
    FROM prediction_changes JOIN run_index USING (run_id)
),
judged AS (
    SELECT run_id, split, example, copies, epoch AS made_at, replaced_at, source, answers, prediction,
           probabilities, list_contains(answers, prediction) AS correct
    FROM spans JOIN examples USING (run_id, split, example)
),
scored_epochs AS (
    SELECT run_id, split, list(epoch) AS epochs FROM outcome_bits GROUP BY run_id, split
),
per_epoch AS (
    SELECT judged.*,
           unnest(list_filter(epochs, lambda e: e >= made_at AND (replaced_at IS NULL OR e < replaced_at))) AS epoch
    FROM judged JOIN scored_epochs USING (run_id, split)
)
SELECT task, language, seed, phase, epoch, split, source,
       CASE WHEN correct THEN prediction ELSE answers[1] END AS reference,
       prediction, correct,
       example + unnest(range(copies)) AS example, config, probabilities
FROM per_epoch JOIN run_index USING (run_id);

CREATE VIEW outcomes AS
SELECT task, language, seed, phase, epoch, split,
       unnest(range(bit_length(correct))) AS example,
       unnest(string_split(correct::VARCHAR, '')) = '1' AS correct, config
FROM outcome_bits JOIN run_index USING (run_id);
