-- The checkpoints that a task's own loops saved. A name that two models share is left out: one overwrote the other.

WITH first_read AS (
    SELECT run_id, file.epoch, any_value(file) AS file
    FROM (SELECT run_id, unnest(files) AS file FROM combinations) WHERE file.path IS NOT NULL GROUP BY ALL
),
named AS (
    SELECT run_id, task, epoch, (task, if(shared_model, '', language), seed, phase, config, epoch) AS model,
           -- A file that was not there when its name was stored is held to what was first scored.
           unnest(CASE WHEN sha256 IS NULL AND file IS NOT NULL
                       THEN {path: file.path, stamp: file.stamp, sha256: file.sha256}
                       ELSE {path: coalesce(path, name), stamp: stamp, sha256: sha256} END),
           origin = 'recorder' AND checkpoint_names.sha256 IS NOT NULL AS noted_in_time
    FROM checkpoint_names JOIN run_index USING (run_id) JOIN tasks USING (task) LEFT JOIN first_read USING (run_id, epoch)
),
clashes AS (
    SELECT own.run_id, own.epoch, other.task, other.run_id AS other_run, other.epoch AS other_epoch
    FROM named own JOIN named other USING (path)
    WHERE own.task = $task AND own.model <> other.model AND coalesce(own.sha256 = other.sha256, true)
      AND (other.task = $task OR NOT own.noted_in_time)
),
-- One log that was imported under two names has the same scores in both.
copies AS (
    SELECT DISTINCT clashes.run_id, clashes.epoch, task
    FROM clashes JOIN score_values own USING (run_id, epoch)
    JOIN score_values other
        ON (other.run_id, other.epoch, other.split, other.metric) = (other_run, other_epoch, own.split, own.metric)
    WHERE task <> $task
    GROUP BY clashes.run_id, clashes.epoch, task, other_run, other_epoch
    HAVING bool_and(own.value = other.value)
)
SELECT $key, list((epoch, path, stamp, sha256) ORDER BY epoch)
FROM (FROM named ANTI JOIN (FROM clashes ANTI JOIN copies USING (run_id, epoch, task)) USING (run_id, epoch))
JOIN run_index USING (run_id, task)
WHERE task = $task
GROUP BY ALL
