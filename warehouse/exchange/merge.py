"""Merging other warehouses into this one.

Scores travel as they would in an export. A run with a journal also arrives as a copy of its folder, which
the next load reads. Nothing is put in place until everything is checked and copied.
"""

import logging
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import duckdb

from ..batching import batches
from ..database import loading, repository
from ..database.opening import inspecting, reading
from ..database.records import read_definition, read_runs, read_tasks
from ..errors import DamagedFile, ReplayError, RunBusy
from ..keys import RunKey
from ..storage import changes
from ..storage.changes import Change
from ..storage.journals import lines, task_log
from ..storage.journals.run_log import is_busy
from ..storage.layout import RUN_JOURNAL, has_journal, journal_stamps, replaced_folder, run_folder
from ..storage.task_record import Definition
from ..summary import ImportSummary
from . import files
from .copies import Copies, join
from .load import adopt, insert_incoming, make_way
from .overlap import Overlap, incoming_keys, overlaps

log = logging.getLogger(__name__)

_SCORES_PER_FILE = 500_000


@dataclass
class _IncomingTask:
    """One task of another warehouse."""

    source: Path
    definition: Definition
    files: list[Path]
    pending: list[RunKey]


class Merge:
    """Enter it, then call `load` and `move_in` inside one change."""

    def __init__(
        self, root: Path, sources: list[Path], task: str | None, summary: ImportSummary, *, replace: bool
    ) -> None:
        if sources and task:
            raise ReplayError("A merge keeps the names of tasks. To rename one, export it and import that.")
        if any(source.resolve() == root.resolve() for source in sources):
            raise ReplayError(f"{root} is the warehouse that would be imported into. Name another with -w.")
        self._root, self._sources, self._summary, self._replace = root, sources, summary, replace
        self._stack = ExitStack()
        self._incoming: list[_IncomingTask] = []
        self._folders: dict[RunKey, list[Path]] = {}  # copies of one run, each further than the one before

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self._sources:
                dry_run = self._summary.dry_run
                scratch = (
                    Path(stack.enter_context(tempfile.TemporaryDirectory()))
                    if dry_run
                    else stack.enter_context(changes.scratch(self._root))
                )
                for source in self._sources:
                    stamps = journal_stamps(source)
                    with inspecting(source) if dry_run else reading(source, migrate=False) as db:
                        if loading.left_out(db, source, stamps):
                            raise DamagedFile(f"{source} has a damaged task. Run `replay check -w {source}`.")
                        files.leave_out_overwritten(db)
                        self._incoming += [
                            self._read_task(db, source, task, scratch) for task in read_tasks(db)
                        ]
                    self._summary.note_source("warehouse", {}, [])
                if not dry_run:
                    stack.enter_context(task_log.declaring(self._root))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _read_task(
        self, db: duckdb.DuckDBPyConnection, source: Path, task: str, scratch: Path
    ) -> _IncomingTask:
        definition = read_definition(db, task)
        runs = sorted(read_runs(db, task).items(), key=lambda item: item[1].run_id)
        incoming = _IncomingTask(
            source, definition, [], [key for key, run in runs if run.status == "pending"]
        )
        sizes = {run.run_id: run.scores for _, run in runs if run.status != "pending"}
        for run_ids in batches(sizes, _SCORES_PER_FILE):
            incoming.files.append(Path(tempfile.mkdtemp(dir=scratch), "runs.parquet"))
            files.write_runs(db, definition, run_ids, incoming.files[-1], private=True)
        return incoming

    def load(self, db: duckdb.DuckDBPyConnection) -> None:
        """Check everything, write the scores, and note the folders to copy."""
        for incoming in self._incoming:
            source = incoming.source
            remedy = "To keep both, export one and import it under another name with --task."
            adopt(db, incoming.definition, str(source), remedy)
            repository.plan_runs(db, incoming.pending, segment=None)
            for path in incoming.files:
                files.open_file(db, path)
                shared = overlaps(db)
                unwanted = [
                    key for key in incoming_keys(db) if not self._wants(db, key, shared.get(key), source)
                ]
                # Also for runs whose folder will come, so that the next warehouse is compared with them.
                insert_incoming(db, unwanted, shared, source, self._summary, replace=self._replace)

    def _wants(
        self, db: duckdb.DuckDBPyConnection, key: RunKey, overlap: Overlap | None, source: Path
    ) -> bool:
        ours, theirs = self._folders.get(key, [run_folder(self._root, key)])[-1], run_folder(source, key)
        is_owned = (ours / RUN_JOURNAL).exists()
        # An import that goes further than their journal must not be cut back to it.
        is_ahead = overlap and overlap.only_ours and not overlap.difference and not is_owned
        if not has_journal(source, key) or is_ahead:
            return make_way(db, key, overlap, self._summary, source, is_owned=is_owned, replace=self._replace)
        if is_busy(source, key):
            log.warning("%s is being trained in %s. Merge again when it has finished.", key, source)
            return False
        if lines.is_damaged(theirs / RUN_JOURNAL, lines.sound_bytes(theirs / RUN_JOURNAL)):
            raise DamagedFile(f"{theirs / RUN_JOURNAL} is damaged. Run `replay check -w {source}`.")
        copies = Copies(ours if is_owned else None, theirs)
        if overlap and not self._supersedes(key, overlap, copies, source):
            self._summary.note_run(key, "unchanged")
            return False
        _require_idle(self._root, key)
        earlier = self._folders.get(key, [ours] * is_owned)
        if overlap and (overlap.difference or copies.difference):
            repository.reset_run(db, overlap.run_id)
            earlier = []
        elif overlap:
            repository.clear_runs(db, [overlap.run_id])
        self._summary.note_run(key, "updated" if overlap and overlap.ours else "added")
        self._folders[key] = [*earlier, theirs]
        return True

    def _supersedes(self, key: RunKey, overlap: Overlap, copies: Copies, source: Path) -> bool:
        if overlap.difference or copies.difference:
            if self._replace or copies.theirs_is_our_past:
                return self._replace
            what = f"Two different runs are named {key}: {copies.difference} in {source}."
            raise ReplayError(
                f"{overlap.describe(key, source) if overlap.difference else what} "
                "To keep the second, pass --replace."
            )
        if copies.we_have_more and copies.they_have_more:
            log.warning("%s has other scores of %s besides. The warehouse keeps its own copy.", source, key)
        return not copies.we_have_more and (copies.they_have_more or copies.theirs_ended_since)

    def move_in(self, db: duckdb.DuckDBPyConnection, change: Change) -> None:
        """Stage a copy of each folder."""
        repository.mark_journalled(db, self._folders)
        for key, folders in self._folders.items():
            target = run_folder(self._root, key)
            for folder in (target, *folders):
                change.require_unchanged(folder / RUN_JOURNAL)
            change.require(partial(_require_idle, self._root, key))
            join(folders, change.stage(target))
            journal = target / RUN_JOURNAL
            if journal.exists() and (
                target not in folders or lines.is_damaged(journal, lines.sound_bytes(journal))
            ):
                change.remove(target, kept_as=(kept := replaced_folder(self._root, key)))
                log.warning("The earlier files of %s go to %s, which you may delete.", key, kept)
            repository.forget_journals(db, target.relative_to(self._root))


def _require_idle(root: Path, key: RunKey) -> None:
    if is_busy(root, key):
        raise RunBusy(f"Another process is recording {key}. Merge when it has finished.")
