-- Each run's evaluation that is nearest to the asked epoch; of two, the earlier. Outside the recording there is none.
-- Reads `asked_ends(run_id, epoch, reason, note)`.

WITH rounded AS (
    SELECT run_id, epoch AS asked_epoch, floor(round(epoch, 9) + 0.5) AS wanted, reason, note FROM asked_ends
),
nearest AS (
    SELECT run_id, asked_epoch, note,
           CASE WHEN wanted < min(epoch) THEN 'no evaluation leads up to its end' ELSE reason END AS reason,
           CASE WHEN wanted BETWEEN min(epoch) AND max(epoch) THEN arg_min(epoch, (abs(epoch - wanted), epoch)) END AS epoch
    FROM rounded LEFT JOIN (FROM curves WHERE NOT untrained) USING (run_id)
    GROUP BY run_id, asked_epoch, wanted, rounded.reason, note
)
SELECT *, coalesce(epoch, asked_epoch) AS stopped_at FROM nearest
