"""Verifying the database, the journals, imported runs, every checkpoint and every training state."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import duckdb

from ..database import loading, segments
from ..database.opening import reading
from ..errors import DamagedFile
from ..keys import KEY, by_key
from ..storage import resume_state
from ..storage.checkpoints import CheckpointStore, Frame
from ..storage.journals import lines
from ..storage.journals.run_log import RunHistory
from ..storage.journals.task_log import TaskHistory
from ..storage.layout import RUN_JOURNAL, TASK_JOURNAL, journal_paths, journal_stamps, run_folder

_REBUILD = "Delete warehouse.duckdb, and the next command rebuilds it."
# The large tables have no keys for DuckDB to enforce.
_KEYS = {
    "score_values": "run_id, split, metric, epoch",
    "outcome_bits": "run_id, split, epoch",
    "examples": "run_id, split, example",
    "prediction_changes": "run_id, split, example, epoch",
    "checkpoint_files": "run_id, epoch",
    "checkpoint_names": "run_id, epoch",
    "combinations": "run_id, digest",
    "combination_scores": "run_id, digest, split, metric",
    "combination_outcomes": "run_id, digest, split",
}


class Findings(NamedTuple):
    runs: int
    checkpoints: int
    problems: list[str]


def check(root: Path) -> Findings:
    stamps = journal_stamps(root)
    try:
        with reading(root) as db:
            problems = list(_table_problems(db))
            problems += (
                f"The task in {root / name} cannot be read." for name in loading.left_out(db, root, stamps)
            )
            runs = by_key(
                db.execute(
                    f"SELECT {KEY}, run_id FROM run_index WHERE segment = 0 ORDER BY run_id"
                ).fetchall()
            )
            [(count,)] = db.execute("SELECT count(*) FROM run_index").fetchall()
            files = db.execute(
                "SELECT run_id, epoch, file, base_epoch, bytes, sha256 FROM checkpoint_files ORDER BY epoch"
            ).fetchall()
    except DamagedFile as error:
        return Findings(0, 0, [str(error)])
    frames: dict[int, dict[int, Frame]] = defaultdict(dict)
    for run_id, *fields in files:
        frames[run_id][fields[0]] = Frame(*fields)
    problems += [*_journal_problems(root), *_import_problems(root)]
    for key, (run_id,) in runs.items():
        problems += (f"{key}: {problem}" for problem in _run_problems(run_folder(root, key), frames[run_id]))
    return Findings(count, len(files), problems)


def _table_problems(db: duckdb.DuckDBPyConnection) -> Iterator[str]:
    for (table,) in db.execute("SELECT table_name FROM duckdb_tables()").fetchall():
        # Reading every value makes DuckDB verify every block's checksum.
        db.execute(f"SELECT bit_xor(hash(COLUMNS(*))) FROM query_table('{table}')").fetchall()
    for table, key in _KEYS.items():
        [(doubled, orphaned)] = db.execute(
            f"""SELECT count(*) - count(DISTINCT ({key})), count(*) - count(run_index.run_id)
                FROM {table} LEFT JOIN run_index USING (run_id)"""
        ).fetchall()
        if doubled or orphaned:
            yield f"The table {table} has {doubled} repeated rows, and {orphaned} of no run. {_REBUILD}"


def _journal_problems(root: Path) -> Iterator[str]:
    for path in journal_paths(root):
        if lines.is_damaged(path, sound := lines.sound_bytes(path)):
            yield f"The journal {path} is damaged after byte {sound}."


def _import_problems(root: Path) -> Iterator[str]:
    for folder in sorted(root.glob("tasks/*/")):
        with suppress(DamagedFile):  # That task is named as unreadable already.
            history = TaskHistory.at(folder / TASK_JOURNAL)
            yield from segments.problems(root, history.task or "", history.segments)
            yield from segments.strays(folder, history.segments)


def _run_problems(folder: Path, frames: dict[int, Frame]) -> Iterator[str]:
    store = CheckpointStore(folder, frames)
    lost_with: dict[int, list[int]] = {}  # epoch -> all the epochs that depend on the same damaged file
    damage = []
    for epoch, frame in frames.items():
        try:
            store.verified_content(frame)
        except DamagedFile:
            lost_with[epoch] = [epoch]
            damage.append((frame, lost_with[epoch]))
        else:
            if frame.base_epoch is not None and frame.base_epoch in lost_with:
                lost_with[epoch] = lost_with[frame.base_epoch]
                lost_with[epoch].append(epoch)
    for frame, lost in damage:
        path = folder / frame.file
        fault = "fails its checksum" if path.exists() else "is missing"
        others = (
            f" Epochs up to {lost[-1]} build on it, and cannot be loaded either." if len(lost) > 1 else ""
        )
        yield f"the checkpoint of epoch {frame.epoch} {fault} ({path}).{others}"
    yield from _state_problems(folder)


def _state_problems(folder: Path) -> Iterator[str]:
    states = resume_state.find(folder)
    # No crash leaves this: only format 2 wrote a state before its epoch, and it kept the one before.
    if states and min(states) > max(1, RunHistory.read(folder).last_epoch or 0):
        yield f"the journal is cut short before epoch {min(states)} ({folder / RUN_JOURNAL})."
    for path in states.values():
        try:
            resume_state.read(path)
        except FileNotFoundError:
            pass  # A running sweep has moved on to a later state.
        except DamagedFile:
            yield f"the training state fails its checksum ({path}). Training on would repeat every epoch."
