"""How the runs in the table `incoming` stand to the warehouse's runs of the same keys."""

import json
from pathlib import Path
from typing import NamedTuple

import duckdb

from ..layout import RunKey

_OVERLAP = """
WITH shared_runs AS (
    SELECT run_id, task, language, seed, phase
    FROM run_index SEMI JOIN incoming USING (task, language, seed, phase)
),
theirs AS (
    SELECT run_id, unnest(scores, recursive := true)
    FROM incoming JOIN shared_runs USING (task, language, seed, phase)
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
)
SELECT task, language, seed, phase, run_id,
       coalesce(ours, 0), coalesce(only_ours, 0), coalesce(only_theirs, 0), difference
FROM shared_runs LEFT JOIN compared USING (run_id)
"""


class Overlap(NamedTuple):
    run_id: int
    ours: int  # scores that the warehouse has
    only_ours: int
    only_theirs: int
    difference: tuple[int, str, str, float, float] | None  # the first: epoch, split, metric, ours, theirs

    def describe(self, key: RunKey, there: Path) -> str:
        assert self.difference
        epoch, split, metric, ours, theirs = self.difference
        return (
            f"Two different runs are named {key}: {split} {metric} at {epoch} is {ours} in the "
            f"warehouse and {theirs} in {there}."
        )


def overlaps(db: duckdb.DuckDBPyConnection) -> dict[RunKey, Overlap]:
    query = "SELECT run_id FROM run_index SEMI JOIN incoming USING (task, language, seed, phase)"
    run_ids = [run_id for (run_id,) in db.execute(query).fetchall()]
    rows = db.execute(_OVERLAP, {"run_ids": json.dumps(run_ids)}).fetchall() if run_ids else []
    return {RunKey(*row[:4]): Overlap(*row[4:]) for row in rows}


def incoming_keys(db: duckdb.DuckDBPyConnection) -> list[RunKey]:
    return [RunKey(*row) for row in db.execute("SELECT task, language, seed, phase FROM incoming").fetchall()]


def drop_incoming(db: duckdb.DuckDBPyConnection, keys: list[RunKey]) -> None:
    db.execute(
        """DELETE FROM incoming USING (SELECT unnest(?::JSON::VARCHAR[][]) AS key)
           WHERE [task, language, seed::VARCHAR, phase] = key""",
        [json.dumps([list(map(str, key)) for key in keys])],
    )
