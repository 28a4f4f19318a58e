"""The only code that writes the stored tables. Callers decide what to write, and hold the transaction."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from ..directions import known_direction
from ..keys import IS_KEY, KEY, RunKey
from ..storage.layout import FORMAT, literal
from ..storage.task_record import TaskRecord
from .records import JSON_FIELDS

RUN_TABLES = (
    "score_values",
    "outcome_bits",
    "examples",
    "prediction_changes",
    "checkpoint_files",
    "checkpoint_names",
)
COMBINATION_TABLES = ("combination_scores", "combination_outcomes", "combinations")
# The `segment` of a run that a journal holds.
JOURNALLED = 0

# Since format 1.
_RENAMED = {"outcomes": "outcome_bits"}
_STATE = ("status", "error", "origin", "provenance", "hyperparameters", "untrained_epoch", "segment")
_KEY_TYPES = {
    "task": "VARCHAR",
    "language": "VARCHAR",
    "seed": "BIGINT",
    "phase": "VARCHAR",
    "config": "VARCHAR",
}
_IDS = "SELECT unnest(?::JSON::INTEGER[])"

_ADD_INCOMING = f"""
CREATE OR REPLACE TEMP TABLE arriving AS
SELECT run_id, scores, outcomes, checkpoint_names FROM incoming JOIN run_index USING ({KEY});

INSERT INTO score_values
FROM (SELECT run_id, unnest(scores, recursive := true) FROM arriving)
ANTI JOIN (FROM score_values SEMI JOIN arriving USING (run_id)) USING (run_id, split, metric, epoch)
ORDER BY split, metric, run_id, epoch;

INSERT INTO checkpoint_names BY NAME
FROM (SELECT run_id, unnest(checkpoint_names, recursive := true) FROM arriving)
ANTI JOIN checkpoint_names USING (run_id, epoch);
"""


def create_tables(db: Connection) -> None:
    db.begin()
    _run_script(db, "schema.sql")
    db.execute("INSERT INTO format VALUES (?)", [FORMAT])
    db.commit()


def set_task(db: Connection, record: TaskRecord) -> None:
    row = asdict(record) | {name: json.dumps(getattr(record, name)) for name in JSON_FIELDS}
    db.execute(f"INSERT OR REPLACE INTO tasks ({', '.join(row)}) VALUES (${', $'.join(row)})", row)


def define_task(db: Connection, record: TaskRecord, directions: Mapping[str, bool | None]) -> None:
    """These become the task's only metrics."""
    set_task(db, record)
    db.execute("DELETE FROM metrics WHERE task = ?", [record.task])
    set_directions(db, record.task, directions)


def drop_task(db: Connection, task: str) -> None:
    _drop_runs(db, "task = ?", [task])
    for table in ("metrics", "tasks"):
        db.execute(f"DELETE FROM {table} WHERE task = ?", [task])


def drop_run(db: Connection, key: RunKey) -> None:
    _drop_runs(db, IS_KEY, key)


def _drop_runs(db: Connection, condition: str, parameters: Sequence[str | int]) -> None:
    for table in (*RUN_TABLES, *COMBINATION_TABLES, "run_index"):
        db.execute(
            f"DELETE FROM {table} WHERE run_id IN (SELECT run_id FROM run_index WHERE {condition})",
            parameters,
        )


def ensure_metrics(db: Connection, task: str, metrics: Iterable[str]) -> None:
    _add_metrics(db, "IGNORE", task, {metric: known_direction(metric) for metric in metrics})


def set_directions(db: Connection, task: str, higher_is_better: Mapping[str, bool | None]) -> None:
    _add_metrics(db, "REPLACE", task, higher_is_better)


def _add_metrics(db: Connection, on_conflict: str, task: str, directions: Mapping[str, bool | None]) -> None:
    if directions:
        db.execute(
            f"""INSERT OR {on_conflict} INTO metrics
                SELECT ?, unnest(?::JSON::VARCHAR[]), unnest(?::JSON::BOOLEAN[])""",
            [task, json.dumps(list(directions)), json.dumps(list(directions.values()))],
        )


def plan_runs(db: Connection, keys: Sequence[RunKey], segment: int | None = JOURNALLED) -> None:
    """Those that do not exist yet become pending."""
    _stage(db, [key._asdict() for key in dict.fromkeys(keys)], _KEY_TYPES)
    db.execute(
        f"""INSERT INTO run_index ({KEY}, status, origin, segment)
            SELECT {KEY}, 'pending', 'sweep', ? FROM listed ANTI JOIN run_index USING ({KEY})""",
        [segment],
    )


def set_imported_runs(db: Connection, source: str) -> None:
    """`source` is a temporary table with the key, `status`, `provenance` and what else a log tells."""
    _set_runs(
        db,
        f"""SELECT {KEY}, status, NULL, 'import', provenance, hyperparameters, untrained_epoch, NULL
            FROM {source}""",
    )


def _set_runs(db: Connection, query: str) -> None:
    db.execute(
        f"""INSERT INTO run_index ({KEY}, {", ".join(_STATE)}) {query}
            ON CONFLICT ({KEY}) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _STATE)}"""
    )


def mark_journalled(db: Connection, keys: Iterable[RunKey]) -> None:
    _stage(db, [key._asdict() for key in keys], _KEY_TYPES)
    listed = f"SELECT run_id FROM run_index SEMI JOIN listed USING ({KEY})"
    db.execute(f"UPDATE run_index SET segment = {JOURNALLED} WHERE run_id IN ({listed})")


def clear_runs(db: Connection, run_ids: Sequence[int], tables: Sequence[str] = RUN_TABLES) -> None:
    for table in tables if run_ids else ():
        db.execute(f"DELETE FROM {table} WHERE run_id IN ({_IDS})", [json.dumps(run_ids)])


def reset_run(db: Connection, run_id: int) -> None:
    """Make way for another run of the same name."""
    clear_runs(db, [run_id])
    forget_combinations(db, run_id)
    db.execute(
        "UPDATE run_index SET hyperparameters = '{}', untrained_epoch = NULL WHERE run_id = ?", [run_id]
    )


def begin_combination_events(db: Connection) -> None:
    """Combinations reach their tables through their journal alone, since it decides which of them count."""
    db.execute("CREATE OR REPLACE TEMP TABLE combination_events (task VARCHAR, event JSON)")


def add_combinations(db: Connection, source: str) -> None:
    """`source` has the columns of `records.COMBINATIONS`."""
    db.execute(
        f"""INSERT INTO combination_events
            SELECT task, to_json(struct_pack(event := 'combination', key := json_array({KEY}), digest, method,
                                             epochs, weights, mark, files, corrected_at, scores, outcomes))
            FROM ({source}) JOIN run_index USING (run_id) ORDER BY {KEY}, digest"""
    )


def forget_combinations(db: Connection, run_id: int, from_epoch: int | None = None) -> None:
    """All of the run's, or those with a member at `from_epoch` or later."""
    db.execute(
        f"""INSERT INTO combination_events
            SELECT task, to_json({{event: 'forget', key: json_array({KEY}), epoch: ?::BIGINT}})
            FROM run_index WHERE run_id = ?""",
        [from_epoch, run_id],
    )


def add_scores(db: Connection, source: str) -> None:
    db.execute(f"INSERT INTO score_values BY NAME FROM {source}")


def add_checkpoint_names(db: Connection, source: str) -> None:
    db.execute(f"INSERT INTO checkpoint_names BY NAME FROM {source}")


def add_incoming(db: Connection) -> None:
    """Add the new runs, scores and names of `incoming`. Its rows stay in `arriving`, by run id."""
    _set_runs(
        db,
        f"""SELECT {KEY}, theirs.status, NULL, 'import', theirs.provenance,
                   coalesce(nullif(theirs.hyperparameters, '{{}}'), ours.hyperparameters::VARCHAR, '{{}}'),
                   coalesce(theirs.untrained_epoch, ours.untrained_epoch), NULL
            FROM incoming theirs LEFT JOIN run_index ours USING ({KEY}) ORDER BY theirs.rowid""",
    )
    db.execute(_ADD_INCOMING)


def add_outcomes(db: Connection, run_id: int, split: str, epochs: list[int], bits: Iterable[str]) -> None:
    """Epochs that have outcomes keep them."""
    db.execute(
        """INSERT INTO outcome_bits
           SELECT $run_id, $split, epoch, bits::BIT
           FROM (SELECT unnest($epochs::JSON::BIGINT[]) AS epoch, unnest(string_split($bits, ' ')) AS bits)
           WHERE epoch NOT IN (SELECT epoch FROM outcome_bits WHERE run_id = $run_id AND split = $split)""",
        {"run_id": run_id, "split": split, "epochs": json.dumps(epochs), "bits": " ".join(bits)},
    )


def load_runs(db: Connection, runs: Sequence[Mapping[str, Any]], staged: Path | None) -> None:
    """Set these journals' runs. Each has a `number`, by which the staged events name it."""
    types = dict.fromkeys(_STATE[:-1], "VARCHAR") | {"untrained_epoch": "BIGINT"}
    _stage(db, runs, _KEY_TYPES | types | {"number": "INTEGER", "afresh": "BOOLEAN"})
    stale = db.execute(f"SELECT run_id FROM run_index JOIN listed USING ({KEY}) WHERE afresh").fetchall()
    clear_runs(db, [run_id for (run_id,) in stale])
    _set_runs(db, f"SELECT {KEY}, {', '.join(_STATE[:-1])}, {JOURNALLED} FROM listed")
    if staged:
        _run_script(db, "load_events.sql", staged)


def load_combinations(db: Connection, task: str, staged: Path | None) -> None:
    """These become the task's only combinations."""
    for table in COMBINATION_TABLES:
        db.execute(
            f"DELETE FROM {table} WHERE run_id IN (SELECT run_id FROM run_index WHERE task = ?)", [task]
        )
    if staged:
        _run_script(db, "load_combinations.sql", staged)


def assign_segment(db: Connection, task: str, number: int) -> int:
    """Give this segment the task's runs that no file holds yet, and count them."""
    assign = "UPDATE run_index SET segment = ? WHERE task = ? AND segment IS NULL"
    return int(db.execute(assign, [number, task]).fetchall()[0][0])


def load_segments(db: Connection, files: Mapping[str, list[str]]) -> None:
    """`files` lists each table's files. Their run ids are those of the database that wrote them."""
    read = "read_parquet(?, hive_partitioning = false, union_by_name = true)"
    db.execute(
        f"""CREATE OR REPLACE TEMP TABLE latest AS FROM {read}
            QUALIFY segment = max(segment) OVER (PARTITION BY {KEY}) ORDER BY segment, run_id""",
        [files["run_index"]],
    )
    _set_runs(db, f"SELECT {KEY}, {', '.join(_STATE)} FROM latest")
    for table in filter(files.get, RUN_TABLES):
        db.execute(
            f"""INSERT INTO {table} BY NAME
                SELECT stored.* EXCLUDE (run_id, segment), new_id AS run_id FROM {read} stored
                JOIN (SELECT latest.segment, latest.run_id, run_index.run_id AS new_id
                      FROM latest JOIN run_index USING ({KEY})) USING (segment, run_id)""",
            [files[table]],
        )


def copy_missing_runs(db: Connection, source: str) -> None:
    """Add the runs that only the attached database `source` has. It may be of format 1."""
    db.execute(
        f"""CREATE OR REPLACE TEMP TABLE missing AS
            FROM (SELECT * REPLACE (coalesce(config, '') AS config, NULL AS segment,
                                    coalesce(hyperparameters, '{{}}') AS hyperparameters)
                  FROM (FROM {source}.run_index UNION ALL BY NAME (FROM run_index LIMIT 0))) theirs
            ANTI JOIN (FROM run_index WHERE status <> 'pending') USING ({KEY})
            WHERE status <> 'pending' OR ({KEY}) NOT IN (SELECT ({KEY}) FROM run_index)
            ORDER BY run_id"""
    )
    _set_runs(db, f"SELECT {KEY}, {', '.join(_STATE)} FROM missing")
    present = db.execute(
        "SELECT table_name FROM duckdb_tables() WHERE database_name = ?", [source]
    ).fetchall()
    stored_as = {_RENAMED.get(name, name): name for (name,) in present}
    for table in stored_as.keys() & {*RUN_TABLES, *COMBINATION_TABLES}:
        db.execute(
            f"""INSERT INTO {table} BY NAME
                SELECT stored.* EXCLUDE (run_id), new_id AS run_id FROM {source}.{stored_as[table]} stored
                JOIN (SELECT missing.run_id, run_index.run_id AS new_id
                      FROM missing JOIN run_index USING ({KEY})) USING (run_id)"""
        )


def set_loaded(db: Connection, journals: Sequence[Mapping[str, Any]]) -> None:
    texts = dict.fromkeys(("path", "stamp", "task", "unit", "directions"), "VARCHAR")
    _stage(db, journals, texts | {"loaded_bytes": "BIGINT", "crc": "BIGINT"})
    db.execute("INSERT OR REPLACE INTO journals BY NAME FROM listed")


def forget_journals(db: Connection, folder: Path) -> None:
    """The next load reads the journals under this folder, which is relative, from their start."""
    db.execute("DELETE FROM journals WHERE starts_with(path, ?)", [f"{folder.as_posix()}/"])


def _stage(db: Connection, rows: Sequence[Mapping[str, Any]], types: Mapping[str, str]) -> None:
    """Make the temporary table `listed`. One text crosses to DuckDB far faster than many values."""
    db.execute(
        f"""CREATE OR REPLACE TEMP TABLE listed AS
            SELECT unnest(from_json(?, '{json.dumps([types])}'), max_depth := 2)""",
        [json.dumps(rows)],
    )


def _run_script(db: Connection, name: str, staged: Path | None = None) -> None:
    if staged:
        db.execute("SET VARIABLE staged_events = ?", [literal(staged)])
    db.execute(Path(__file__).with_name(name).read_text(encoding="utf-8"))
