"""Writing histories into the database, joined to what it already holds."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import polars as pl

from ..batching import batches
from ..compatibility import require_hyperparameters
from ..database import repository
from ..errors import ReplayError
from ..keys import KEY, RunKey, by_key
from ..storage.layout import has_journal
from ..storage.saved_files import SavedFile
from ..summary import ImportSummary
from .curves import Curve, History, Notices
from .joining import STORED, join

_BATCH_SCORES = 1_000_000


class _Stream:
    """DuckDB reads a Polars frame through pyarrow, but any other Arrow stream by itself."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


class _Facts(NamedTuple):
    hyperparameters: dict[str, Any]
    untrained_epoch: int | None


class _Stored(NamedTuple):
    run_id: int
    provenance: dict[str, Any]
    facts: _Facts


def _first_change(old: History, new: History) -> int:
    """The first epoch whose scores the new history alters, takes away or comes to add at the end."""
    first = max(curve.at[-1] for curve in old.curves.values()) + 1
    for series, curve in old.curves.items():
        now = dict(zip(*new.curves.get(series, ([], [])), strict=True))
        altered = (at for at, value in zip(*curve, strict=True) if repr(now.get(at)) != repr(value))
        first = min(first, next(altered, first))
    return int(first)


def _hashes(history: History) -> dict[int, str | None]:
    return {at: saved.sha256 for at, saved in history.saved.items()}


class Store:
    def __init__(
        self,
        db: duckdb.DuckDBPyConnection,
        root: Path,
        summary: ImportSummary,
        notices: Notices,
        replace: bool,
    ) -> None:
        self._db, self._root, self._summary = db, root, summary
        self._notices, self._replace = notices, replace

    def add(self, task: str, unit: str, histories: Mapping[RunKey, History]) -> None:
        repository.ensure_task(self._db, task, unit)
        metrics = {metric for history in histories.values() for _, metric in history.curves}
        repository.ensure_metrics(self._db, task, metrics)
        sizes = {key: sum(len(curve.at) for curve in run.curves.values()) for key, run in histories.items()}
        for keys in batches(sizes, _BATCH_SCORES):
            self._add_batch(unit, {key: histories[key] for key in keys})

    def _add_batch(self, unit: str, batch: dict[RunKey, History]) -> None:
        stored = self._index(list(batch))
        digests = {key: history.digest() for key, history in batch.items()}
        known = {key: run.facts for key, run in stored.items()}
        stated = {key: self._facts(key, known.get(key, _Facts({}, None)), run) for key, run in batch.items()}
        for key, (_, provenance, _) in stored.items():
            if has_journal(self._root, key):
                raise ReplayError(
                    f"{batch[key].files[0]} would alter {key}, which a sweep or a recorder made. "
                    "Import it under another task, language or seed."
                )
            # An old log must not undo what a later one replaced.
            if (
                digests[key] in provenance.get("imports", ())
                and stated[key] == known[key]
                and not self._replace
            ):
                self._summary.note_run(key, "unchanged")
                del batch[key]
        earlier = self._histories({run_id: key for key, (run_id, *_) in stored.items() if key in batch})
        combined = {run for (run,) in self._db.execute("SELECT DISTINCT run_id FROM combinations").fetchall()}
        paths = {file for history in batch.values() for file in history.files}
        absolute, provenances = {file: str(Path(file).absolute()) for file in paths}, []
        for key, history in list(batch.items()):
            provenance = stored[key][1] if key in stored else {}
            if key in earlier:
                batch[key] = join(key, earlier[key], history, unit, self._notices, replace=self._replace)
                self._note_files(batch[key], history, earlier[key])
                same = (
                    batch[key].digest() == earlier[key].digest()
                    and stated[key] == known[key]
                    and _hashes(batch[key]) == _hashes(earlier[key])
                )
                self._summary.note_run(key, "unchanged" if same else "updated")
                if same:
                    del batch[key]
                    continue
                if stored[key].run_id in combined:
                    repository.forget_combinations(
                        self._db, stored[key].run_id, _first_change(earlier[key], batch[key])
                    )
                if batch[key] is history:
                    provenance = {}
            else:
                self._note_files(history, history, None)
                self._summary.note_run(key, "added")
            files = [absolute[file] for file in history.files]
            for name, new in (("imports", [digests[key]]), ("files", files)):
                provenance[name] = list(dict.fromkeys(provenance.get(name, []) + new))
            provenances.append(json.dumps(provenance))
        if batch:
            self._write(
                batch,
                provenances,
                [stated[key] for key in batch],
                [stored[key][0] for key in earlier if key in batch],
            )

    def _note_files(self, joined: History, new: History, old: History | None) -> None:
        """A checkpoint that was imported before keeps its note: its file may be another training's by now."""
        # A log names its checkpoints from the folder where training ran, which it does not name.
        folders = [*Path(new.files[0]).absolute().parents[:3]]
        kept = {}
        if old:
            end = _first_change(old, joined)
            kept = {
                at: old.saved[at]
                for at, name in old.checkpoints.items()
                if at < end and joined.checkpoints.get(at) == name
            }
        for at, name in joined.checkpoints.items():
            found = kept[at] if at in kept and not self._replace else SavedFile.named(name, folders)
            joined.saved[at] = found if found.sha256 else kept.get(at, found)

    def _facts(self, key: RunKey, known: _Facts, new: History) -> _Facts:
        if not self._replace:
            require_hyperparameters(key.task, key.config, known.hyperparameters, new.hyperparameters or {})
        untrained = (
            known.untrained_epoch
            if new.untrained_epoch is None and not self._replace
            else new.untrained_epoch
        )
        return _Facts(new.hyperparameters or known.hyperparameters, untrained)

    def _index(self, keys: list[RunKey]) -> dict[RunKey, _Stored]:
        self._stage(pl.DataFrame(keys, schema=RunKey.__annotations__, orient="row"))
        query = f"""SELECT {KEY}, run_id, provenance, hyperparameters, untrained_epoch
                    FROM run_index JOIN staged USING ({KEY})"""
        rows = by_key(self._db.execute(query).fetchall())
        found = {
            key: _Stored(run_id, json.loads(provenance), _Facts(json.loads(settings), untrained))
            for key, (run_id, provenance, settings, untrained) in rows.items()
        }
        return {key: found[key] for key in keys if key in found}  # A join's order varies from run to run.

    def _histories(self, keys: dict[int, RunKey]) -> dict[RunKey, History]:
        if not keys:
            return {}
        self._stage(pl.DataFrame({"run_id": list(keys)}))
        histories: dict[RunKey, History] = {}
        curves = self._db.execute(
            """SELECT run_id, split, metric, list(epoch::DOUBLE) AS epochs, list(value) AS values
               FROM score_values SEMI JOIN staged USING (run_id) GROUP BY ALL"""
        ).fetchnumpy()
        for run_id, split, metric, at, value in zip(*curves.values(), strict=True):
            history = histories.setdefault(keys[run_id], History({}, files=[STORED]))
            order = np.argsort(at)
            history.curves[split, metric] = Curve(np.asarray(at)[order], np.asarray(value)[order])
        names = self._db.execute("FROM checkpoint_names SEMI JOIN staged USING (run_id)").fetchall()
        for run_id, epoch, name, path, *note in names:
            histories[keys[run_id]].checkpoints[epoch] = name
            histories[keys[run_id]].saved[epoch] = SavedFile(path or name, *note)
        return histories

    def _write(
        self, batch: dict[RunKey, History], provenances: list[str], facts: list[_Facts], replaced: list[int]
    ) -> None:
        db = self._db
        runs = pl.DataFrame(list(batch), schema=RunKey.__annotations__, orient="row")
        self._stage(
            runs.with_columns(
                pl.Series("provenance", provenances),
                pl.Series("hyperparameters", [json.dumps(run.hyperparameters) for run in facts]),
                pl.Series("untrained_epoch", [run.untrained_epoch for run in facts], pl.Int64),
                status=pl.lit("complete"),
            )
        )
        repository.set_imported_runs(db, "staged")
        ids = {key: run.run_id for key, run in self._index(list(batch)).items()}
        if replaced:
            # Per-example outcomes, which came with an export, may be those of abandoned epochs.
            repository.clear_runs(db, replaced, ("score_values", "checkpoint_names", "outcome_bits"))
        by_id = sorted((ids[key], history) for key, history in batch.items())
        self._add_scores(by_id)
        names = [
            (run_id, at, name, *run.saved[at])
            for run_id, run in by_id
            for at, name in run.checkpoints.items()
        ]
        if names:
            schema = {"run_id": int, "epoch": int} | dict.fromkeys(("name", *SavedFile._fields), str)
            self._stage(pl.DataFrame(names, schema=schema, orient="row"))
            repository.add_checkpoint_names(db, "staged")

    def _add_scores(self, by_id: list[tuple[int, History]]) -> None:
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
        with self._streaming(rows):
            repository.add_scores(self._db, "streamed")

    def _stage(self, frame: pl.DataFrame) -> None:
        with self._streaming(frame):
            self._db.execute("CREATE OR REPLACE TEMP TABLE staged AS FROM streamed")

    @contextmanager
    def _streaming(self, frame: pl.DataFrame) -> Iterator[None]:
        stream = _Stream(frame)
        self._db.register("streamed", stream)
        yield
        # DuckDB keeps every stream until the transaction ends, but need not keep its rows.
        del stream.__arrow_c_stream__
