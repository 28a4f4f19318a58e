"""Taking over from an older format, or from a database that may hold what no file does.

A new database is always built from the files. In format 1, imports, rules and directions lay in the database
alone. So does everything, where someone has copied `warehouse.duckdb` without its folder. The new one is then
given what only the old one has.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import duckdb

from ..keys import KEY, RunKey
from ..storage.changes import Change
from ..storage.journals import combination_log, lines
from ..storage.layout import COMBINATION_JOURNAL, RUN_JOURNAL, TASK_JOURNAL, files_are_whole, task_folder
from ..storage.task_record import TaskRecord
from . import repository
from .records import COMBINATIONS, read_directions, read_tasks
from .saving import Saving

log = logging.getLogger(__name__)


def holds_more(db: duckdb.DuckDBPyConnection, root: Path) -> bool:
    """Whether the database that is attached as `old` may hold what no file does."""
    return not files_are_whole(root) or db.execute("SELECT version FROM old.format").fetchall() == [(1,)]


def save(db: duckdb.DuckDBPyConnection, change: Change, left_out: Sequence[str]) -> None:
    """Put what only `old` holds in the tables, and in the change."""
    saving = Saving(db, change, left_out)
    for journal, sound in carry_over(db, change.root).items():
        log.warning("%s is damaged. Its scores are kept, but its model cannot load.", journal)
        change.remove(journal, kept_as=lines.damaged_copy(journal, sound))
    carried = f"SELECT run_index.run_id FROM run_index SEMI JOIN missing USING ({KEY})"
    repository.add_combinations(db, f"FROM ({COMBINATIONS}) WHERE run_id IN ({carried})")
    saving.stage()


def mark_combinations(change: Change) -> None:
    for path in change.root.glob(f"tasks/*/{COMBINATION_JOURNAL}"):
        combination_log.migrate_in(change, path)


def carry_over(db: duckdb.DuckDBPyConnection, root: Path) -> dict[Path, int]:
    """Copy from the database that is attached as `old` what the files lack.

    Returns the damaged journals whose runs were taken from it, with the number of their sound bytes.
    """
    # The column was renamed in format 3.
    loaded = dict(db.execute("SELECT path, COLUMNS('(fol|loa)ded_bytes') FROM old.journals").fetchall())
    for task, record in read_tasks(db, "old.tasks").items():
        journal = task_folder(root, task) / TASK_JOURNAL
        start = loaded.get(journal.relative_to(root).as_posix(), 0)
        since = [line.event() for line in lines.read_lines(journal) if line.start >= start]
        _carry_task(db, record, since)
    damaged = {}
    for name, size in loaded.items():
        path = root / name
        if path.name == RUN_JOURNAL and path.exists():
            sound = lines.sound_bytes(path)
            if sound < min(size, path.stat().st_size):
                damaged[path] = sound
                repository.forget_journals(db, Path(name).parent)
                for first in islice(lines.read_events(path), 1):
                    repository.drop_run(db, RunKey(*first["key"]))
    repository.copy_missing_runs(db, "old")
    return damaged


def foreign_tables(db: duckdb.DuckDBPyConnection) -> list[str]:
    """The tables and views that a user has added to `old`."""
    names = "SELECT table_name FROM information_schema.tables WHERE table_catalog"
    query = f"{names} = 'old' EXCEPT {names} = current_database() ORDER BY 1"
    return [name for (name,) in db.execute(query).fetchall()]


def _carry_task(db: duckdb.DuckDBPyConnection, old: TaskRecord, since: list[lines.Event]) -> None:
    """`since` is what the task's journal has gained since the old database read it, which is newer."""
    kinds = {event["event"] for event in since}
    if "task" not in kinds:
        repository.set_task(db, replace(old, shared_model=old.shared_model or "shared model" in kinds))
    newer = {metric for event in since for metric in event.get("higher_is_better", ())}
    directions = read_directions(db, old.task, "old.metrics")
    repository.ensure_metrics(db, old.task, directions)
    stated = {metric: higher for metric, higher in directions.items() if higher is not None}
    repository.set_directions(db, old.task, {metric: stated[metric] for metric in stated.keys() - newer})
