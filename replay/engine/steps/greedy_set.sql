-- Each run's greedy soup, as far as stored scores take it. soup.py has walked them.
-- At the first mean whose dev score is not stored yet, the run is undecided, and `soup` says how to go on.

WITH reached AS (
    SELECT run_id, members, repeat([1e0], len(members)) AS weights, kept, score, tried FROM ($walked)
)
SELECT run_id, members, weights, $digest AS digest, asked_epoch, stopped_at, needs_epoch, reason, note,
       coalesce(tried < len(turns), false) AS undecided, 1 AS place,
       CASE WHEN undecided THEN {kept: kept, score: score, waiting: turns[tried + 1:]} END AS soup
FROM (SELECT * EXCLUDE (members, weights) FROM proposed_sets) LEFT JOIN reached USING (run_id)
