"""Changing several files of a warehouse, whole or not at all.

New files are staged in a scratch folder. One rename of that folder commits the change, and further renames
put its files in place. If the process dies among those, whoever next takes the commit lock finishes them.
"""

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..errors import DamagedFile, Immovable, ReplayError
from .files import stamp, sync, write_durably

COMMITTED = ".committed"
_SCRATCH = ".scratch-"
_PLAN = "plan.json"
_OWNER = "owner.lock"


@contextmanager
def commit_lock(root: Path) -> Iterator[None]:
    """While this is held, no change is under way. Hold it only briefly: new runs wait for it."""
    from filelock import FileLock  # Slow to import, and most reads need no lock.

    root.mkdir(parents=True, exist_ok=True)
    # One object a file, so that a thread that has the lock can take it again.
    with FileLock(root.resolve() / "commit.lock", is_singleton=True):
        if is_unfinished(root):
            _finish(root, _scratch_name(root))
        yield


def is_unfinished(root: Path) -> bool:
    return (root / COMMITTED).exists()


def tidy(root: Path) -> None:
    """Finish what a killed process had committed, and delete what it had not."""
    if is_unfinished(root) or any(root.glob(f"{_SCRATCH}*")):
        with commit_lock(root):
            folders = abandoned(root)
        for folder in folders:
            _delete(folder)


@contextmanager
def scratch(root: Path) -> Iterator[Path]:
    """A folder for temporary files, which `tidy` deletes if we are killed."""
    with ExitStack() as stack:
        with commit_lock(root):
            folder = stack.enter_context(owned_folder(root))
        yield folder


@contextmanager
def owned_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder, which counts as `abandoned` once we are dead."""
    from filelock import FileLock

    folder = _scratch_name(parent)
    try:
        with FileLock(folder / _OWNER):
            yield folder
    finally:
        _delete(folder)


def abandoned(parent: Path) -> list[Path]:
    return [folder for folder in parent.glob(f"{_SCRATCH}*") if not _is_owned(folder)]


def discard(root: Path, folder: Path) -> None:
    """Take a folder out by one rename, which needs no room. The caller holds the commit lock, then tidies."""
    _require_movable(root, folder)
    folder.rename(_scratch_name(root))
    sync(folder.parent)


def _scratch_name(parent: Path) -> Path:
    return parent / f"{_SCRATCH}{uuid.uuid4().hex}"


def _delete(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def _require_movable(root: Path, path: Path) -> None:
    """A rename that failed after the commit would block the warehouse for everyone."""
    folder = next(parent for parent in path.parents if parent.exists())
    if folder.stat().st_dev != root.stat().st_dev:
        raise Immovable(
            f"{folder} is on another disk than {root}. Move the whole warehouse to one; nothing was changed."
        )
    if not os.access(folder, os.W_OK):
        raise Immovable(f"You may not write to {folder}. Nothing was changed.")


def _is_owned(folder: Path) -> bool:
    from filelock import FileLock, Timeout

    if not os.path.lexists(folder / _OWNER):
        return False  # Asking would make the file, for which there may be no room.
    try:
        with FileLock(folder / _OWNER, timeout=0):
            return False
    except (Timeout, PermissionError):  # Another user's is not ours to delete.
        return True
    except FileNotFoundError:
        return False  # Its owner is deleting it.


class Change:
    """Nothing is seen in the warehouse before `commit`. All paths lie within `root`."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self.root, self.scratch = root, scratch
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self._staged: dict[Path, Path] = {}
        self._leaving: dict[Path, Path | None] = {}
        self._checks: list[Callable[[], None]] = []

    def stage(self, target: Path) -> Path:
        """Where to write the file or folder that will replace `target`."""
        return self._staged.setdefault(target, self._folder / f"new-{len(self._staged)}")

    def remove(self, path: Path, *, kept_as: Path | None = None) -> None:
        self._leaving[path] = kept_as

    def require(self, check: Callable[[], None]) -> None:
        """`check` runs under the commit lock, and stops the change by raising."""
        self._checks.append(check)

    def require_unchanged(self, path: Path) -> None:
        before = stamp(path)

        def check() -> None:
            if stamp(path) != before:
                raise overtaken(path)

        self.require(check)

    def commit(self) -> None:
        if not self._staged and not self._leaving:
            return
        for path in self._folder.rglob("*"):
            sync(path)
        committed = self.root / COMMITTED
        with commit_lock(self.root):
            for check in self._checks:
                check()
            for path in (*self._staged, *self._leaving, *filter(None, self._leaving.values())):
                _require_movable(self.root, path)
            # A rename replaces a file, but not a folder.
            leaving = dict.fromkeys(filter(Path.is_dir, self._staged)) | self._leaving
            plan = {
                "leaving": [
                    (path, kept_as or committed / f"old-{number}")
                    for number, (path, kept_as) in enumerate(leaving.items())
                    if path.exists()
                ],
                "arriving": [(committed / staged.name, target) for target, staged in self._staged.items()],
            }
            text = json.dumps(plan, default=lambda path: path.relative_to(self.root).as_posix())
            write_durably(self._folder / _PLAN, text.encode())
            self._folder.rename(committed)
            try:
                _finish(self.root, self._folder)
            except OSError as error:
                raise ReplayError(
                    f"The change is stored, but not yet in place ({error.strerror}). The next command "
                    "finishes it."
                ) from None


def overtaken(path: Path) -> ReplayError:
    return ReplayError(f"Another process wrote to {path} meanwhile. Nothing was changed: repeat the command.")


def _finish(root: Path, discarded: Path) -> None:
    """Make the renames that are still to be made. Running it twice does no harm."""
    sync(root)
    leaving, arriving = _read_plan(root)
    renames = [(path, to) for path, to in leaving if not to.exists()]
    renames += [(path, to) for path, to in arriving if path.exists()]
    for path, to in renames:
        to.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            path.replace(to)
    folders = {folder for pair in leaving + arriving for path in pair for folder in path.parents}
    for folder in folders:
        if folder.is_relative_to(root) and folder.exists():
            sync(folder)
    (root / COMMITTED).rename(discarded)
    sync(root)


def _read_plan(root: Path) -> list[list[tuple[Path, Path]]]:
    path = root / COMMITTED / _PLAN

    def inside(name: str) -> Path:
        if not Path(os.path.normpath(root / name)).is_relative_to(os.path.normpath(root)):
            raise ValueError(name)
        return root / name

    try:
        plan = json.loads(path.read_bytes())
        return [[(inside(a), inside(b)) for a, b in plan[step]] for step in ("leaving", "arriving")]
    except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
        raise DamagedFile(f"{path} is damaged. Restore the warehouse from a copy.") from None
