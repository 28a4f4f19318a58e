"""Writing to files what a command has changed in the tables, before those changes count."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb

from ..compatibility import require_hyperparameters
from ..errors import DamagedFile, RunBusy
from ..keys import KEY, RunKey
from ..storage.changes import Change, overtaken
from ..storage.journals import combination_log, lines, task_log
from ..storage.journals.lines import Event
from ..storage.journals.task_log import TaskHistory
from ..storage.layout import RUN_JOURNAL, segment_folder, task_folder
from ..storage.task_record import Definition
from . import loading, repository, segments
from .records import read_definition, read_segments

_FINGERPRINTS = """
WITH hashed AS (
    SELECT task, hash(t) AS part FROM tasks t
    UNION ALL SELECT task, hash(t) FROM metrics t
    UNION ALL SELECT task, hash(t) FROM run_index t
)
SELECT task, sum(part) FROM hashed SEMI JOIN tasks USING (task) GROUP BY task ORDER BY task
"""


class Saving:
    """Made before a command writes to the tables. Afterwards, `stage` puts what it wrote in the change."""

    def __init__(self, db: duckdb.DuckDBPyConnection, change: Change, left_out: Sequence[str]) -> None:
        self._db, self._change, self._root = db, change, change.root
        self._before = dict(db.execute(_FINGERPRINTS).fetchall())
        self._loaded, self._left_out = loading.positions(db), left_out
        repository.begin_combination_events(db)

    def stage(self) -> None:
        for task, fingerprint in self._db.execute(_FINGERPRINTS).fetchall():
            if fingerprint != self._before.get(task):
                self._require_one_meaning_of_each_config(task)
                self._stage_task(task)
        query = "SELECT task, list(event ORDER BY rowid) FROM combination_events GROUP BY task"
        for task, events in self._db.execute(query).fetchall():
            self._require_loaded(path := combination_log.journal_path(self._root, task))
            combination_log.add_in(self._change, path, map(json.loads, events))

    def _stage_task(self, task: str) -> None:
        path = task_log.journal_path(self._root, task)
        history = TaskHistory.read(self._root, task)
        if task_folder(Path(), task).as_posix() in self._left_out:
            raise DamagedFile(f"Task {task!r} has a damaged file. Run `replay check`; nothing was changed.")
        self._require_loaded(path)
        events = [*_news(read_definition(self._db, task), history), *self._stage_segment(task, history)]
        if events := history.opening(task) + events:
            lines.append_in(self._change, path, events)

    def _stage_segment(self, task: str, history: TaskHistory) -> list[Event]:
        # Not a folder that a damaged journal has lost sight of, either.
        number = max(history.segments, default=0) + 1
        while segment_folder(self._root, task, number).exists():
            number += 1
        if not repository.assign_segment(self._db, task, number):
            return []
        staged = self._change.stage(segment_folder(self._root, task, number))
        checksums = segments.write(self._db, task, number, staged)
        obsolete = sorted(history.segments.keys() - read_segments(self._db, task))
        for old in obsolete:
            self._change.remove(segment_folder(self._root, task, old))
        saved = self._db.execute(
            f"SELECT {KEY} FROM run_index WHERE task = ? AND segment = ?", [task, number]
        )
        self._change.require(partial(self._require_no_new_journal, task, set(saved.fetchall())))
        return [{"event": "segment", "number": number, "checksums": checksums, "obsolete": obsolete}]

    def _require_loaded(self, journal: Path) -> None:
        """The command decided by what the database held, so the journal must say no more than that."""
        self._change.require_unchanged(journal)
        position = self._loaded.get(journal.relative_to(self._root).as_posix(), loading.Position())
        if lines.sound_bytes(journal) != position.loaded_bytes:
            raise overtaken(journal)

    def _require_no_new_journal(self, task: str, saved: set[tuple]) -> None:
        for path in task_folder(self._root, task).glob(f"*/{RUN_JOURNAL}"):
            if not self._loaded.get(path.relative_to(self._root).as_posix(), loading.Position()).loaded_bytes:
                for event in islice(lines.read_events(path), 1):
                    if (key := RunKey(*event["key"])) in saved:
                        raise RunBusy(f"Another process has begun to record {key}. Nothing was changed.")

    def _require_one_meaning_of_each_config(self, task: str) -> None:
        """Logs alone are exempt: in a random search, each seed draws its own trial 3."""
        for config, (first, *others) in self._db.execute(
            """SELECT config, list(DISTINCT hyperparameters) AS sets FROM run_index
               WHERE task = ? AND config <> '' AND hyperparameters::VARCHAR <> '{}'
               GROUP BY config HAVING len(sets) > 1 AND bool_or(origin <> 'import')""",
            [task],
        ).fetchall():
            for other in others:
                require_hyperparameters(task, config, json.loads(first), json.loads(other))


def _news(definition: Definition, history: TaskHistory) -> Iterator[Event]:
    if definition.record != history.record or definition.record.shared_model != history.shared_model:
        yield task_log.record_event(definition.record)
    if news := dict(sorted(definition.higher_is_better.items() - history.directions.items())):
        yield {"event": "directions", "higher_is_better": news}
