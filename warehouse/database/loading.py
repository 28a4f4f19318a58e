"""Bringing the database up to the files. What it then holds depends on them alone.

Lines that were added to a journal are added to the tables. After any other change to a task's files, the
task is loaded afresh.
"""

import json
import logging
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from ..directions import known_direction
from ..errors import DamagedFile
from ..keys import KEY, RunKey
from ..storage.journals import combination_log, lines, task_log
from ..storage.journals.lines import Event, Line
from ..storage.journals.task_log import TaskHistory
from ..storage.layout import (
    COMBINATION_JOURNAL,
    RUN_JOURNAL,
    TASK_JOURNAL,
    journal_stamps,
    run_folder,
    task_folder,
)
from ..storage.task_record import TaskRecord
from . import repository, segments
from .records import read_segments

log = logging.getLogger(__name__)

# Bounds the memory of a load, however long a sweep has run without one.
BATCH_BYTES = 32 << 20


class Position(NamedTuple):
    """A row of the `journals` table, whose definition explains the fields."""

    stamp: str | None = None
    loaded_bytes: int = 0
    crc: int = 0


class _Rewritten(Exception):
    """The task's files do not continue what was loaded."""


def positions(db: duckdb.DuckDBPyConnection) -> dict[str, Position]:
    rows = db.execute("SELECT path, stamp, loaded_bytes, crc FROM journals").fetchall()
    return {path: Position(*rest) for path, *rest in rows}


def is_behind(db: duckdb.DuckDBPyConnection, root: Path, *, by_content: bool = False) -> bool:
    """`by_content` is slower, and sees that a journal which was only copied or touched is the same."""
    known, stamps = positions(db), journal_stamps(root)
    changed = [name for name in known if known[name].stamp != stamps.get(name)]
    if known.keys() != stamps.keys() or not by_content:
        return known.keys() != stamps.keys() or bool(changed)
    return any(_crc(lines.read_lines(root / name)) != known[name].crc for name in changed)


def catch_up(db: duckdb.DuckDBPyConnection, root: Path, scratch: Path) -> bool:
    """The caller holds the transaction. Returns whether damage has put out a task that the database held."""
    has_lost = False
    known, stamps = _by_folder(positions(db)), _by_folder(journal_stamps(root))
    for folder in sorted(known.keys() | stamps.keys()):
        if stamps[folder] != {name: position.stamp for name, position in known[folder].items()}:
            try:
                try:
                    _TaskLoad(db, root, scratch, folder, stamps[folder], known[folder]).run()
                except _Rewritten:
                    forget(db, folder)
                    _TaskLoad(db, root, scratch, folder, stamps[folder], {}).run()
            except DamagedFile as error:
                # With no journal on record, it is tried again, and named again, at every opening.
                forget(db, folder)
                log.warning("%s Until then, the whole task is left out.", error)
                has_lost |= bool(known[folder])
    return has_lost


def forget(db: duckdb.DuckDBPyConnection, folder: str) -> None:
    """Remove all that came from a task's folder, which is given relative to the warehouse."""
    for (task,) in db.execute("SELECT task FROM tasks UNION SELECT task FROM run_index").fetchall():
        if task_folder(Path(), task) == Path(folder):
            repository.drop_task(db, task)
    repository.forget_journals(db, Path(folder))


def left_out(db: duckdb.DuckDBPyConnection, root: Path, stamps: Mapping[str, str]) -> list[str]:
    """The folders of the tasks that are too damaged to read. Take `stamps` before opening the database."""
    unread = _by_folder(stamps).keys() - _by_folder(positions(db)).keys()
    return sorted(folder for folder in unread if (root / folder).exists())


def _by_folder(journals: Mapping[str, Any]) -> defaultdict[str, dict[str, Any]]:
    grouped: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for name, value in journals.items():
        grouped["/".join(name.split("/")[:2])][name] = value
    return grouped


def _crc(sound: Iterable[Line]) -> int:
    return zlib.crc32("".join(line.crc for line in sound).encode())


class _TaskLoad:
    def __init__(
        self,
        db: duckdb.DuckDBPyConnection,
        root: Path,
        scratch: Path,
        folder: str,
        stamps: Mapping[str, str],
        known: Mapping[str, Position],
    ) -> None:
        self._db, self._root, self._folder, self._stamps, self._known = db, root, folder, stamps, known
        self._staged = scratch / "events.jsonl"
        self._journals: dict[str, dict[str, Any]] = {}  # rows for the table of that name
        self._runs: list[dict[str, Any]] = []
        self._events: list[bytes] = []
        self._may_have_other_weights = False  # at epochs that may have been combined

    def run(self) -> None:
        if gone := sorted(self._known.keys() - self._stamps.keys()):
            log.warning("%s is gone, so what it recorded has left the warehouse.", self._root / gone[0])
            raise _Rewritten
        history = self._load_task_journal(f"{self._folder}/{TASK_JOURNAL}")
        size = 0
        for name in self._stamps:
            if name.endswith(RUN_JOURNAL) and self._has_changed(name):
                size += self._stage_run(name)
                if size >= BATCH_BYTES:
                    self._load_runs()
                    size = 0
        self._load_runs()
        name = f"{self._folder}/{COMBINATION_JOURNAL}"
        if self._has_changed(name) or (self._may_have_other_weights and name in self._stamps):
            self._load_combinations(name)
        repository.set_loaded(self._db, list(self._journals.values()))
        self._settle(history)

    def _has_changed(self, name: str) -> bool:
        return self._stamps.get(name) != self._known.get(name, Position()).stamp

    def _read(self, name: str) -> tuple[list[Line], list[Line]]:
        """All the journal's sound lines, and the new ones."""
        path, before = self._root / name, self._known.get(name, Position())
        sound = list(lines.read_lines(path))
        old = [line for line in sound if line.end <= before.loaded_bytes]
        if _crc(old) != before.crc and not name.endswith(COMBINATION_JOURNAL):
            raise _Rewritten
        if name in self._stamps:
            end = sound[-1].end if sound else 0
            is_whole = self._stamps[name].startswith(f"{end} ")
            if not is_whole and lines.is_damaged(path, end):
                log.warning("%s is damaged, and its later lines are not read. Run `replay check`.", path)
            # A torn tail may be replaced at once by a line of its length, so that journal is read again.
            position = Position(self._stamps[name] if is_whole else None, end, _crc(sound))
            self._journals[name] = {"path": name, **position._asdict()}
        return sound, sound[len(old) :]

    def _is_in_place(self, name: str, folder: Path) -> bool:
        """A copy of a folder under another name must not pass for the run, nor compete with it."""
        if (self._root / name).parent != folder:
            log.warning("%s is not read, because it belongs in %s.", self._root / name, folder)
        return (self._root / name).parent == folder

    def _load_task_journal(self, name: str) -> TaskHistory:
        task_log.require_sound(self._root / name)
        sound, new = self._read(name)
        with lines.interpreting(self._root / name):
            events = [line.event() for line in sound]
            history, news = TaskHistory.of(events), events[len(sound) - len(new) :]
        if history.task is None or not self._is_in_place(name, task_folder(self._root, history.task)):
            return TaskHistory()
        self._journals[name]["task"] = history.task
        # The command that writes a segment has its rows in the tables already, unless it was killed.
        added = {event["number"] for event in news if event["event"] == "segment"} & history.segments.keys()
        self._may_have_other_weights |= bool(added)
        if added and added - read_segments(self._db, history.task):
            if self._known:
                raise _Rewritten
            segments.load(self._db, self._root, history.task, history.segments)
        for problem in segments.strays((self._root / name).parent, history.segments) if news else ():
            log.warning(problem)
        if any(event["event"] == "plan" for event in news):
            repository.plan_runs(self._db, history.planned)
        return history

    def _stage_run(self, name: str) -> int:
        """Returns the bytes that it staged."""
        sound, new = self._read(name)
        if not sound:
            return 0
        with lines.interpreting(self._root / name):
            events = {line.start: line.event() for line in sound if not line.is_epoch}
            key = RunKey(*events[0]["key"])
            if not self._is_in_place(name, run_folder(self._root, key)):
                return 0
            run, directions = _describe_run(events.values())
            self._journals[name] |= {"task": key.task, "unit": events[0]["unit"], "directions": directions}
            kinds = {events[line.start]["event"] for line in new if not line.is_epoch}
            afresh = len(new) == len(sound) or bool(kinds & {"rewind", "checkpoints"})
            payloads = _bulk(sound if afresh else new, events)
        self._may_have_other_weights |= afresh or run["origin"] == "recorder"
        number = len(self._runs)
        self._runs.append({"number": number, **key._asdict(), **run, "afresh": afresh})
        self._events += (b'{"number":%d,"line":%d,%s\n' % (number, *row) for row in enumerate(payloads))
        return sum(map(len, payloads))

    def _load_runs(self) -> None:
        if self._runs:
            self._staged.write_bytes(b"".join(self._events))
            repository.load_runs(self._db, self._runs, self._staged if self._events else None)
        self._runs, self._events = [], []

    def _load_combinations(self, name: str) -> None:
        self._read(name)
        if (task := self._task()) is None:
            return
        query = f"""SELECT {KEY}, epoch, sha256 FROM checkpoint_names JOIN run_index USING (run_id)
                    WHERE task = ? AND sha256 IS NOT NULL"""
        hashes = {(RunKey(*key), at): sha for *key, at, sha in self._db.execute(query, [task]).fetchall()}
        events = combination_log.read(self._root, self._root / name, hashes)
        rows = (RunKey(*event["key"])._asdict() | event for event in events)
        self._staged.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        repository.load_combinations(self._db, task, self._staged if events else None)

    def _task(self) -> str | None:
        named = (row["task"] for row in self._journals.values() if "task" in row)
        earlier = "SELECT min(task) FROM journals WHERE starts_with(path, ?)"
        return next(named, None) or self._db.execute(earlier, [f"{self._folder}/"]).fetchall()[0][0]

    def _settle(self, history: TaskHistory) -> None:
        """Work out the task's row and its metrics. Its own journal overrules what its runs said."""
        if (task := self._task()) is None:
            return
        said = self._db.execute(
            "SELECT unit, directions FROM journals WHERE task = ? AND unit IS NOT NULL ORDER BY path", [task]
        ).fetchall()
        if not said and not history.record:
            return
        record = history.record or TaskRecord(task, said[0][0])
        scored = self._db.execute(
            """SELECT DISTINCT metric FROM score_values
               WHERE run_id IN (SELECT run_id FROM run_index WHERE task = ? AND segment = 0)""",
            [task],
        ).fetchall()
        directions = {
            metric: known_direction(metric) for metric in (*history.directions, *(m for (m,) in scored))
        }
        for text in dict.fromkeys(text for _, text in said):
            directions |= json.loads(text)
        directions |= {metric: higher for metric, higher in history.directions.items() if higher is not None}
        repository.define_task(self._db, replace(record, shared_model=history.shared_model), directions)


def _describe_run(events: Iterable[Event]) -> tuple[dict[str, Any], str]:
    """The run's columns in `run_index`, and the directions that it states."""
    run: dict[str, Any] = {"hyperparameters": "{}", "untrained_epoch": None}
    provenance: dict[str, Any] = {}
    directions: dict[str, bool] = {}
    for event in events:
        provenance |= event.get("provenance", {})
        match event["event"]:
            case "start":
                run |= {"status": "running", "error": None, "origin": event["origin"]}
                directions |= event["higher_is_better"]
                if event.get("hyperparameters"):
                    run["hyperparameters"] = json.dumps(event["hyperparameters"])
            case "status":
                run |= {"status": event["status"], "error": event["error"]}
            case "untrained":
                run["untrained_epoch"] = event["epoch"]
            case "rewind":
                if run["untrained_epoch"] is not None and event["epoch"] <= run["untrained_epoch"]:
                    run["untrained_epoch"] = None
            case "examples" | "checkpoints":
                pass
            case _:
                raise lines.unknown(event)
    text = json.dumps(provenance, ensure_ascii=False, separators=(",", ":"))
    return run | {"provenance": text}, json.dumps(directions)


def _bulk(sound: Sequence[Line], events: Mapping[int, Event]) -> list[bytes]:
    """The events that fill the large tables, each without its opening brace. DuckDB parses them."""
    payloads: list[bytes] = []
    for line in sound:
        event = events.get(line.start, {"event": "epoch"})
        if event["event"] in ("epoch", "examples"):
            payloads.append(line.payload)
        elif event["event"] == "rewind":
            first = event["epoch"]
            payloads = [text for text in payloads if json.loads(text).get("epoch", first - 1) < first]
        elif event["event"] == "checkpoints":
            unframed = [json.loads(text) | {"frame": None} for text in payloads]
            frames = [
                {"event": "epoch", "epoch": frame["epoch"], "frame": frame} for frame in event["frames"]
            ]
            payloads = [json.dumps(earlier).encode() for earlier in unframed + frames]
    return [text[1:] for text in payloads]
