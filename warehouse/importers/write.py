"""Carrying out a plan."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import numpy as np
import polars as pl

from ..batching import batches
from ..database import repository
from ..database.records import read_tasks
from ..keys import KEY, RunKey, by_key
from ..storage.saved_files import SavedFile
from .curves import History
from .plan import BATCH_SCORES, Plan, PlannedRun

Connection = duckdb.DuckDBPyConnection


def write(plan: Plan, db: Connection) -> None:
    records = read_tasks(db)
    for task, (record, directions) in plan.tasks.items():
        if record != records.get(task):
            repository.set_task(db, record)
        repository.set_directions(db, task, directions)
    changed = {planned.run.key: planned for planned in plan.runs if planned.outcome != "unchanged"}
    for keys in batches({key: planned.history.size for key, planned in changed.items()}, BATCH_SCORES):
        _write_runs(db, {key: changed[key] for key in keys})


def _write_runs(db: Connection, batch: dict[RunKey, PlannedRun]) -> None:
    histories = [planned.history for planned in batch.values()]
    runs = pl.DataFrame(list(batch), schema=RunKey.__annotations__, orient="row").with_columns(
        pl.Series("provenance", [json.dumps(planned.provenance) for planned in batch.values()]),
        pl.Series("hyperparameters", [json.dumps(history.hyperparameters or {}) for history in histories]),
        pl.Series("untrained_epoch", [history.untrained_epoch for history in histories], pl.Int64),
        pl.Series("status", [planned.status for planned in batch.values()]),
    )
    scored = {key: planned for key, planned in batch.items() if planned.has_new_scores}
    if replaced := dict(planned.replaces for planned in scored.values() if planned.replaces):
        for (run_id,) in db.execute("SELECT DISTINCT run_id FROM combinations").fetchall():
            if run_id in replaced:
                repository.forget_combinations(db, run_id, replaced[run_id])
        # Per-example outcomes, which came with an export, may be those of abandoned epochs.
        repository.clear_runs(db, list(replaced), ("score_values", "checkpoint_names", "outcome_bits"))
    _stage(db, runs)
    repository.set_imported_runs(db, "staged")
    ids = by_key(db.execute(f"SELECT {KEY}, run_id FROM run_index JOIN staged USING ({KEY})").fetchall())
    by_id = sorted((ids[key][0], planned.history) for key, planned in scored.items())
    _add_scores(db, by_id)
    names = [
        (run_id, at, name, *run.saved[at]) for run_id, run in by_id for at, name in run.checkpoints.items()
    ]
    if names:
        schema = {"run_id": int, "epoch": int} | dict.fromkeys(("name", *SavedFile._fields), str)
        _stage(db, pl.DataFrame(names, schema=schema, orient="row"))
        repository.add_checkpoint_names(db, "staged")


def _add_scores(db: Connection, by_id: list[tuple[int, History]]) -> None:
    """In one statement however many metrics there are, and ordered so that a query reads only its own."""
    curves = sorted(
        ((*series, run_id, curve) for run_id, run in by_id for series, curve in run.curves.items()),
        key=lambda row: row[:3],
    )
    if not curves:
        return
    splits, metrics, run_ids, points = zip(*curves, strict=True)
    labels = pl.DataFrame({"split": splits, "metric": metrics, "run_id": run_ids})
    curve_of_row = np.repeat(np.arange(len(points), dtype=np.uint32), [len(curve.at) for curve in points])
    rows = labels[curve_of_row].with_columns(
        epoch=np.concatenate([curve.at for curve in points]).astype(np.int64),
        value=np.concatenate([curve.value for curve in points]),
    )
    with _streaming(db, rows):
        repository.add_scores(db, "streamed")


def _stage(db: Connection, frame: pl.DataFrame) -> None:
    with _streaming(db, frame):
        db.execute("CREATE OR REPLACE TEMP TABLE staged AS FROM streamed")


class _Stream:
    """DuckDB reads a Polars frame through pyarrow, but any other Arrow stream by itself."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


@contextmanager
def _streaming(db: Connection, frame: pl.DataFrame) -> Iterator[None]:
    stream = _Stream(frame)
    db.register("streamed", stream)
    yield
    # DuckDB keeps every stream until the transaction ends, but need not keep its rows.
    del stream.__arrow_c_stream__
