"""How the runs in the table `incoming` stand to the warehouse's runs of the same keys."""

import json
from pathlib import Path
from typing import NamedTuple

import duckdb

from ..keys import KEY, RunKey, by_key

_OVERLAP = f"""
WITH shared_runs AS (
    SELECT run_id, {KEY},
           ours.hyperparameters::VARCHAR <> '{{}}' AND theirs.hyperparameters = '{{}}'
               OR ours.untrained_epoch IS NOT NULL AND theirs.untrained_epoch IS NULL AS we_know_more,
           ours.hyperparameters::VARCHAR = '{{}}' AND theirs.hyperparameters <> '{{}}'
               OR ours.untrained_epoch IS NULL AND theirs.untrained_epoch IS NOT NULL AS they_know_more
    FROM run_index ours JOIN incoming theirs USING ({KEY})
),
theirs AS (
    SELECT run_id, unnest(scores, recursive := true) FROM incoming JOIN shared_runs USING ({KEY})
),
ours AS (
    FROM score_values WHERE run_id IN (SELECT unnest($run_ids::JSON::INTEGER[]))
),
compared AS (
    SELECT run_id,
           count(ours.value) AS ours,
           count(*) FILTER (theirs.value IS NULL) AS only_ours,
           count(*) FILTER (ours.value IS NULL) AS only_theirs,
           min((epoch, split, metric, ours.value, theirs.value))
               FILTER (ours.value <> theirs.value) AS difference
    FROM ours FULL JOIN theirs USING (run_id, split, metric, epoch)
    GROUP BY run_id
),
their_combinations AS (
    SELECT run_id, unnest(combinations, max_depth := 2) FROM incoming JOIN shared_runs USING ({KEY})
),
-- 1 where our scores of a combination overrule theirs, and -1 where theirs do.
ranked AS (
    SELECT run_id, digest, ours.epochs,
           CASE WHEN ours.mark <> theirs.mark AND segment = 0 THEN 1
                WHEN ours.files[1].path IS NOT NULL AND len(theirs.files) > 0
                     AND [f.sha256 FOR f IN ours.files] <> [f.sha256 FOR f IN theirs.files] THEN 1
                ELSE sign(ours.corrected_at - coalesce(theirs.corrected_at, 0)) END AS winner
    FROM combinations ours JOIN their_combinations theirs USING (run_id, digest) JOIN run_index USING (run_id)
),
combined AS (
    SELECT run_id,
           bool_or(winner = 1 OR theirs.value IS NULL AND winner IS DISTINCT FROM -1) AS we_combined_more,
           bool_or(winner = -1 OR ours.value IS NULL AND winner IS DISTINCT FROM 1) AS they_combined_more,
           list((digest, epochs, split, metric, ours.value, theirs.value) ORDER BY digest, split, metric)
               -- Another machine may round otherwise.
               FILTER (winner = 0 AND ours.value <> theirs.value
                       AND abs(ours.value - theirs.value) > 1e-6 * least(abs(ours.value), abs(theirs.value)))
               AS disputes
    FROM (FROM combination_scores SEMI JOIN combinations USING (run_id, digest)) ours
    FULL JOIN (SELECT run_id, digest, unnest(scores, recursive := true) FROM their_combinations) theirs
        USING (run_id, digest, split, metric)
    LEFT JOIN ranked USING (run_id, digest)
    GROUP BY run_id
)
SELECT {KEY}, run_id,
       coalesce(ours, 0), coalesce(only_ours, 0), coalesce(only_theirs, 0), difference,
       we_know_more, they_know_more, coalesce(we_combined_more, false), coalesce(they_combined_more, false),
       coalesce(disputes, [])
FROM shared_runs LEFT JOIN compared USING (run_id) LEFT JOIN combined USING (run_id)
"""


class Overlap(NamedTuple):
    run_id: int
    ours: int  # scores that the warehouse has
    only_ours: int
    only_theirs: int
    difference: tuple[int, str, str, float, float] | None  # the first: epoch, split, metric, ours, theirs
    we_know_more: bool  # hyperparameters, or which evaluation was untrained
    they_know_more: bool
    we_combined_more: bool
    they_combined_more: bool
    # Combinations with two scores, neither a correction: digest, epochs, split, metric, ours, theirs.
    disputes: list[tuple[str, list[int], str, str, float, float]]

    def describe(self, key: RunKey, there: Path) -> str:
        if not self.difference:
            _, epochs, split, metric, ours, theirs = self.disputes[0]
            return (
                f"One combination of {key}, of {len(epochs)} checkpoints up to {epochs[-1]}, has two scores: "
                f"{split} {metric} is {ours} in the warehouse and {theirs} in {there}."
            )
        epoch, split, metric, ours, theirs = self.difference
        return (
            f"Two different runs are named {key}: {split} {metric} at {epoch} is {ours} in the "
            f"warehouse and {theirs} in {there}."
        )


def overlaps(db: duckdb.DuckDBPyConnection) -> dict[RunKey, Overlap]:
    query = f"SELECT run_id FROM run_index SEMI JOIN incoming USING ({KEY})"
    run_ids = [run_id for (run_id,) in db.execute(query).fetchall()]
    rows = db.execute(_OVERLAP, {"run_ids": json.dumps(run_ids)}).fetchall() if run_ids else []
    return {key: Overlap(*row) for key, row in by_key(rows).items()}


def incoming_keys(db: duckdb.DuckDBPyConnection) -> list[RunKey]:
    return [RunKey(*row) for row in db.execute(f"SELECT {KEY} FROM incoming").fetchall()]


def drop_incoming(db: duckdb.DuckDBPyConnection, keys: list[RunKey]) -> None:
    listed = f"json_array({KEY})::VARCHAR[] IN (SELECT unnest(?::JSON::VARCHAR[][]))"
    db.execute(f"DELETE FROM incoming WHERE {listed}", [json.dumps(keys)])
