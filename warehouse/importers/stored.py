"""What the warehouse already holds. Nothing here writes."""

import json
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np

from ..database.records import read_directions, read_tasks
from ..keys import KEY, RunKey, by_key
from ..storage.layout import has_journal
from ..storage.saved_files import SavedFile
from .curves import Curve, History
from .points import FINAL, Series

WAREHOUSE = "the warehouse"  # in place of a file's name
_AMONG = "run_id IN (SELECT unnest(?::JSON::INTEGER[]))"


class StoredRun(NamedTuple):
    key: RunKey
    run_id: int
    is_imported: bool
    hyperparameters: dict[str, Any] | None
    untrained_epoch: int | None
    provenance: dict[str, Any]  # Of an import: its `files`, and the digests of its `imports`.
    status: str = "complete"


class Stored:
    def __init__(self, db: duckdb.DuckDBPyConnection, root: Path) -> None:
        self._db, self._root = db, root
        self._runs: dict[str, dict[RunKey, StoredRun]] = {}
        self.tasks = read_tasks(db)

    def directions(self, task: str) -> dict[str, bool | None]:
        return read_directions(self._db, task)

    def has_journal(self, key: RunKey) -> bool:
        return has_journal(self._root, key)

    def runs(self, task: str) -> dict[RunKey, StoredRun]:
        if task not in self._runs:
            query = f"""SELECT {KEY}, run_id, origin = 'import', hyperparameters, untrained_epoch, provenance,
                               status
                        FROM run_index WHERE task = ? ORDER BY ALL"""
            rows = by_key(self._db.execute(query, [task]).fetchall())
            self._runs[task] = {
                key: StoredRun(
                    key, run_id, imported, json.loads(values) or None, untrained, json.loads(made), status
                )
                for key, (run_id, imported, values, untrained, made, status) in rows.items()
            }
        return self._runs[task]

    def histories(self, runs: Collection[StoredRun]) -> dict[RunKey, History]:
        """Of those that have scores."""
        if not runs:
            return {}
        ids = [json.dumps([run.run_id for run in runs])]
        curves: defaultdict[int, dict[Series, Curve]] = defaultdict(dict)
        query = f"""SELECT run_id, split, metric, list(epoch::DOUBLE) AS epochs, list(value) AS values
                    FROM score_values WHERE {_AMONG} GROUP BY ALL"""
        columns = self._db.execute(query, ids).fetchnumpy().values()
        for run_id, split, metric, at, value in zip(*columns, strict=True):
            curves[run_id][split, metric] = Curve(np.asarray(at), np.asarray(value)).where(np.argsort(at))
        names: defaultdict[int, dict[int, str]] = defaultdict(dict)
        saved: defaultdict[int, dict[int, SavedFile]] = defaultdict(dict)
        query = f"FROM checkpoint_names WHERE {_AMONG}"
        for run_id, epoch, name, path, *note in self._db.execute(query, ids).fetchall():
            names[run_id][epoch], saved[run_id][epoch] = name, SavedFile(path or name, *note)
        return {
            run.key: History(curves[run.run_id], names[run.run_id], (WAREHOUSE,), saved=saved[run.run_id])
            for run in runs
            if run.run_id in curves
        }

    def ends(self, runs: Collection[StoredRun]) -> dict[RunKey, int]:
        """How far each has come."""
        if not (keys := {run.run_id: run.key for run in runs}):
            return {}
        query = f"""SELECT run_id, max(epoch) FROM score_values
                    WHERE {_AMONG} AND NOT starts_with(split, '{FINAL}') GROUP BY ALL"""
        return {keys[id]: end for id, end in self._db.execute(query, [json.dumps([*keys])]).fetchall()}

    def early_starts(self, task: str) -> dict[RunKey, float | None]:
        """The first trained epoch with a dev score, of the runs where that is 1 or less."""
        query = f"""SELECT {KEY}, min(epoch) FROM score_values JOIN run_index USING (run_id)
                    WHERE task = ? AND split = 'dev' AND epoch <= 1
                      AND epoch IS DISTINCT FROM untrained_epoch GROUP BY ALL"""
        return {key: first for key, (first,) in by_key(self._db.execute(query, [task]).fetchall()).items()}
