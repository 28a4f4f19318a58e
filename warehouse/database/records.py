"""Reading what the database says about tasks and runs."""

import json
from typing import NamedTuple

import duckdb

from ..errors import ReplayError
from ..keys import KEY, RunKey, by_key
from ..storage.saved_files import SavedFile
from ..storage.task_record import Definition, TaskRecord

JSON_FIELDS = ("settings", "data", "versions")

# Each combination with its scores and outcomes, as journals and exports hold it.
COMBINATIONS = """
SELECT run_id, digest, method, epochs, weights, mark, files, corrected_at,
       coalesce(scores, []) AS scores, coalesce(outcomes, []) AS outcomes
FROM combinations
LEFT JOIN (SELECT run_id, digest, list_sort(list({split: split, metric: metric, value: value})) AS scores
           FROM combination_scores GROUP BY ALL) USING (run_id, digest)
LEFT JOIN (SELECT run_id, digest, list_sort(list({split: split, bits: correct::VARCHAR})) AS outcomes
           FROM combination_outcomes GROUP BY ALL) USING (run_id, digest)
"""


class RunRecord(NamedTuple):
    run_id: int
    status: str
    origin: str
    scores: int
    epochs: int  # the last one scored, or 0


def read_tasks(db: duckdb.DuckDBPyConnection, table: str = "tasks") -> dict[str, TaskRecord]:
    cursor = db.execute(f"SELECT * FROM {table} ORDER BY task")
    names = [column[0] for column in cursor.description]
    rows = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
    return {
        row["task"]: TaskRecord(**row | {name: json.loads(row[name]) for name in JSON_FIELDS}) for row in rows
    }


def require_task(db: duckdb.DuckDBPyConnection, task: str) -> TaskRecord:
    tasks = read_tasks(db)
    if not isinstance(task, str):
        raise ReplayError(f"Name one task, not {task!r}. The warehouse has: {', '.join(tasks) or 'none'}.")
    if task not in tasks:
        raise ReplayError(f"There is no task {task!r}. The warehouse has: {', '.join(tasks) or 'none'}.")
    return tasks[task]


def read_directions(
    db: duckdb.DuckDBPyConnection, task: str, table: str = "metrics"
) -> dict[str, bool | None]:
    query = f"SELECT metric, higher_is_better FROM {table} WHERE task = ? ORDER BY metric"
    return dict(db.execute(query, [task]).fetchall())


def read_definition(db: duckdb.DuckDBPyConnection, task: str) -> Definition:
    return Definition(require_task(db, task), read_directions(db, task))


def read_segments(db: duckdb.DuckDBPyConnection, task: str) -> set[int]:
    """Those that hold a run as it now stands."""
    query = "SELECT DISTINCT segment FROM run_index WHERE task = ? AND segment > 0"
    return {number for (number,) in db.execute(query, [task]).fetchall()}


def read_overwritten(db: duckdb.DuckDBPyConnection, condition: str) -> list[tuple[int, str]]:
    """Run id and digest of the combinations that were scored on files which now hold other weights.

    `condition` chooses among the runs.
    """
    rows = db.execute(
        f"""SELECT file.path, file.stamp, file.sha256, list((run_id, digest))
            FROM (SELECT run_id, digest, unnest(files) AS file FROM combinations)
            JOIN run_index USING (run_id)
            WHERE file.path IS NOT NULL AND {condition} GROUP BY ALL"""
    ).fetchall()
    return sorted({one for *file, users in rows if SavedFile(*file).is_overwritten() for one in users})


def read_runs(db: duckdb.DuckDBPyConnection, task: str) -> dict[RunKey, RunRecord]:
    """By phase, and then by key."""
    query = f"""SELECT {KEY}, run_id, status, origin, count(value), coalesce(max(epoch), 0)
                FROM run_index LEFT JOIN score_values USING (run_id)
                WHERE task = ? GROUP BY ALL ORDER BY phase, {KEY}"""
    return {key: RunRecord(*row) for key, row in by_key(db.execute(query, [task]).fetchall()).items()}
