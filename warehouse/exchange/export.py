"""`replay export`: finished runs as Parquet files, which later exports only add to."""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import duckdb

from ..batching import batches
from ..compatibility import join_copies
from ..database.opening import reading
from ..database.records import RunRecord, read_definition, read_runs, read_tasks, require_task
from ..errors import ReplayError
from ..keys import RunKey
from ..storage import changes
from ..storage.files import sync
from ..storage.layout import Location, literal, safe_name
from ..storage.task_record import Definition
from ..wording import counted, some
from . import files
from .overlap import drop_incoming, incoming_keys, overlaps

log = logging.getLogger(__name__)

# Small enough that little is rewritten when one of a file's runs is trained on.
SCORES_PER_FILE = 50_000
_REMEDY = "Export to another folder, or pass --replace to write the task's files afresh."


def export(
    folder: str | os.PathLike[str],
    *,
    warehouse: Location = None,
    task: str | Iterable[str] | None = None,
    replace: bool = False,
) -> list[Path]:
    """Write the finished runs that `folder` lacks, and return the new files. `task` defaults to all.

    `replace` discards what the folder holds of these tasks.
    """
    target = Path(folder).expanduser()
    if target.exists() and not target.is_dir():
        raise ReplayError(f"{target} is a file. An export is a folder of Parquet files: name a folder.")
    with reading(warehouse) as db:
        names = [task] if isinstance(task, str) else list(task or read_tasks(db))
        finished = {name: _finished(db, require_task(db, name).task) for name in names}
        if not any(finished.values()):
            raise ReplayError("There are no finished runs to export. `replay status` shows what there is.")
        target.mkdir(parents=True, exist_ok=True)
        files.leave_out_overwritten(db)
        present = _files_by_task(db, target)
        for folder in changes.abandoned(target):
            shutil.rmtree(folder, ignore_errors=True)
        with changes.owned_folder(target) as staging:
            update = _Update(db, staging)
            for name, runs in finished.items():
                if runs:
                    update.add_task(name, runs, present.get(name, []), replace=replace)
            # New files first: a crash then leaves a run twice, which reads as once.
            written = [path.replace(target / path.name) for path in sorted(staging.glob("*.parquet"))]
        sync(target)
        for path in set(update.obsolete) - set(written):
            path.unlink()
    total = sum(map(len, finished.values()))
    log.info(
        "Wrote %s to %s in %s; %s already there.",
        counted(update.runs, "run"), target, counted(len(written), "file"), f"{total - update.runs:,}",
    )  # fmt: skip
    return written


def _finished(db: duckdb.DuckDBPyConnection, task: str) -> dict[RunKey, RunRecord]:
    runs = read_runs(db, task)
    if unfinished := [str(key) for key, run in runs.items() if run.status != "complete"]:
        log.warning("Left out %s: %s.", counted(len(unfinished), "unfinished run"), some(unfinished, 3))
    return {key: run for key, run in runs.items() if run.status == "complete"}


def _files_by_task(db: duckdb.DuckDBPyConnection, folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in filter(files.is_export, sorted(folder.glob("*.parquet"))):
        [(task,)] = db.execute("SELECT task FROM read_parquet(?) LIMIT 1", [literal(path)]).fetchall()
        found.setdefault(task, []).append(path)
    return found


class _Update:
    """Stages the files to add, and lists those that they make obsolete."""

    def __init__(self, db: duckdb.DuckDBPyConnection, staging: Path) -> None:
        self._db, self._staging = db, staging
        self._draft = staging / "draft"
        self.obsolete: list[Path] = []
        self.runs = 0

    def add_task(
        self, task: str, finished: dict[RunKey, RunRecord], present: list[Path], *, replace: bool
    ) -> None:
        definition = read_definition(self._db, task)
        if replace:
            self.obsolete += present
            present = []
        missing, in_folder = dict(finished), None
        for path in present:
            theirs = files.open_file(self._db, path)
            join_copies(definition, theirs, ("the warehouse", str(path)), _REMEDY)
            in_folder = join_copies(in_folder or theirs, theirs, ("another file", str(path)), _REMEDY)
            for key in self._up_to_date(task, path, finished):
                missing.pop(key, None)
        if in_folder and not missing and _says_more(definition, in_folder):
            # One run carries the news, such as a direction stated since. Loading reads that run once.
            missing = dict([next(iter(finished.items()))])
        for run_ids in batches({run.run_id: run.scores for run in missing.values()}, SCORES_PER_FILE):
            files.write_runs(self._db, definition, run_ids, self._draft, private=False)
            self._name_draft(task)
        self.runs += len(missing)

    def _up_to_date(self, task: str, path: Path, finished: dict[RunKey, RunRecord]) -> list[RunKey]:
        """The file's runs that need no export. Those that the warehouse has taken further leave the file."""
        current, outgrown = [], []
        for key, overlap in overlaps(self._db).items():
            if key in finished:
                if overlap.difference or overlap.disputes:
                    raise ReplayError(f"{overlap.describe(key, path)} {_REMEDY}")
                if not overlap.only_ours and not overlap.we_know_more and not overlap.we_combined_more:
                    current.append(key)
                elif (
                    not overlap.only_theirs and not overlap.they_know_more and not overlap.they_combined_more
                ):
                    outgrown.append(key)
        if outgrown:
            self.obsolete.append(path)
            drop_incoming(self._db, outgrown)
            if incoming_keys(self._db):
                files.write_incoming(self._db, self._draft)
                self._name_draft(task)
        return current

    def _name_draft(self, task: str) -> None:
        # Named by content, so that files from different warehouses can share a folder.
        digest = hashlib.sha256(self._draft.read_bytes()).hexdigest()[:12]
        hint = safe_name(task).rpartition("-")[0] or "task"
        sync(self._draft)
        self._draft.replace(self._staging / f"{hint}-{digest}.parquet")


def _says_more(ours: Definition, folder: Definition) -> bool:
    both = join_copies(folder, ours, ("the folder", "the warehouse"), _REMEDY)
    facts = [(d.higher_is_better, d.record.dev_languages) for d in (both, folder)]
    return facts[0] != facts[1]
