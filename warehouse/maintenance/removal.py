"""Dropping a task, and pruning checkpoints. Both work on a full disk, which is when people need them."""

import logging
import shutil
from collections.abc import Callable, Mapping, Set
from dataclasses import asdict
from functools import partial
from pathlib import Path

from ..database import opening
from ..database.connections import lack_of_room
from ..errors import ReplayError, RunBusy
from ..keys import RunKey
from ..storage import changes
from ..storage.checkpoints import FOLDER, CheckpointStore
from ..storage.journals import lines
from ..storage.journals.run_log import RunHistory, RunLog, is_locked
from ..storage.layout import RUN_JOURNAL, run_folder, task_folder
from ..wording import counted

log = logging.getLogger(__name__)

Kept = Mapping[RunKey, Set[int]]

# For each run's new folder, and for files being rounded up to whole blocks.
_SPARE_BYTES = 1 << 16


def drop_task(root: Path, task: str) -> None:
    """It reads nothing of the task, so that a damaged one can be dropped too."""
    folder = task_folder(root, task)
    with opening.dropping(root, task), changes.commit_lock(root):
        if not folder.exists():
            raise ReplayError(f"There is no task {task!r}. `replay status` lists the tasks.")
        _require_idle(f"Task {task!r}", *folder.glob("*/"))
        changes.discard(root, folder)


def prune(root: Path, kept: Kept) -> None:
    """Delete these runs' checkpoints, but for the epochs given. Scores and training states stay."""
    stored, needed = {}, 0
    for key, epochs in kept.items():
        folder = run_folder(root, key)
        _require_idle(str(key), folder)
        # A run whose journal is gone has nothing that says how to read its checkpoints.
        if frames := RunHistory.read(folder).frames:
            stored[key] = epochs & frames.keys()
            # Trained weights compress less well than the first full frame does.
            needed += 2 * len(stored[key]) * max(frame.bytes for frame in frames.values())
            needed += (folder / RUN_JOURNAL).stat().st_size + _SPARE_BYTES
    with opening.explaining(root):
        if needed <= shutil.disk_usage(root).free:
            _prune_at_once(root, stored)
        else:
            _prune_run_by_run(root, stored)


def _prune_at_once(root: Path, kept: Kept) -> None:
    with changes.scratch(root) as scratch:
        change = changes.Change(root, scratch)
        for key, epochs in kept.items():
            folder = run_folder(root, key)
            change.require(partial(_require_idle, str(key), folder))
            change.require_unchanged(folder / RUN_JOURNAL)
            old, new = CheckpointStore(folder, RunHistory.read(folder).frames), CheckpointStore(scratch, {})
            (scratch / FOLDER).mkdir()
            # What they were differences from is about to go.
            frames = [new.write(epoch, old.read(epoch), full=True) for epoch in sorted(epochs)]
            (scratch / FOLDER).rename(change.stage(folder / FOLDER))
            event = {"event": "checkpoints", "frames": [asdict(frame) for frame in frames]}
            lines.append_in(change, folder / RUN_JOURNAL, [event])
        change.commit()


def _prune_run_by_run(root: Path, kept: Kept) -> None:
    """Each step counts by one journal line, and makes room for the next."""
    log.info("The disk is nearly full, so runs are pruned one by one. If this is cut short, repeat it.")
    waiting = dict(kept)
    while waiting:
        for key, epochs in waiting.items():
            _fits(_delete_unneeded, root, key, epochs)
        left = {key: epochs for key, epochs in waiting.items() if not _fits(_keep_only, root, key, epochs)}
        if left == waiting:
            raise ReplayError(
                f"The disk is too full to prune {counted(len(left), 'run')} of {len(kept):,}. Nothing picked "
                "is lost. Free the room of a run's picked checkpoints, and repeat."
            )
        waiting = left


def _fits(step: Callable[[RunLog, Set[int]], None], root: Path, key: RunKey, epochs: Set[int]) -> bool:
    with RunLog(root, key) as run:
        try:
            step(run, epochs)
        except OSError as error:
            if not lack_of_room(error):
                raise
            run.checkpoints.remove_unindexed()
            return False
    return True


def _delete_unneeded(run: RunLog, epochs: Set[int]) -> None:
    """Those that no kept epoch builds on."""
    frames = run.history.frames
    needed: set[int | None] = {*epochs}
    for epoch in sorted(frames, reverse=True):
        if epoch in needed:
            needed.add(frames[epoch].base_epoch)
    if frames.keys() - needed:
        run.keep_checkpoints([frame for epoch, frame in frames.items() if epoch in needed])


def _keep_only(run: RunLog, epochs: Set[int]) -> None:
    store = run.checkpoints
    if run.history.frames.keys() != epochs:
        run.keep_checkpoints([store.write(epoch, store.read(epoch), full=True) for epoch in sorted(epochs)])


def _require_idle(name: str, *folders: Path) -> None:
    if any(map(is_locked, folders)):
        raise RunBusy(f"{name} is being trained. Stop that first; nothing was deleted.")
