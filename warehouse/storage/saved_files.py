"""Checkpoints that someone else's loop saved: where each lies, and whether it still holds what it did."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from ..errors import NoWeights
from .files import stamp

SUFFIX = ".safetensors"
INDEX = f"{SUFFIX}.index.json"


class Gone(NoWeights):
    def __init__(self, path: object) -> None:
        super().__init__(
            f"{path} is not there. It was deleted, as transformers' save_total_limit does, or moved"
        )


class Overwritten(NoWeights):
    """The file is there, and holds other weights."""


class SavedFile(NamedTuple):
    """A checkpoint's file or folder, as it was when it was recorded or imported."""

    path: str  # absolute, except in formats 1 and 2
    stamp: str | None = None  # the sizes and times of its weights, which spare hashing them again
    sha256: str | None = None  # None if there were no weights to look at

    @classmethod
    def named(cls, name: str, folders: Sequence[Path] = ()) -> Self:
        """A relative name is read from the first of `folders` that has it, or else from the working one."""
        if "://" in name:
            return cls(name)
        path = Path(os.path.expanduser(name))  # noqa: PTH111  Path raises on an unknown user.
        path = next((folder / path for folder in folders if _exists(folder / path)), path)
        return cls(str(path.absolute())).noted()

    def noted(self) -> Self:
        """With what it holds now."""
        with suppress(NoWeights, OSError, ValueError):
            if files := _contents(Path(self.path)):
                return self._replace(stamp=_stamps(files), sha256=_hash(files, _stamps(files)))
        return self._replace(stamp=None, sha256=None)

    def find(self) -> "SavedFile":
        """Where those very weights lie now. One that had no weights to note is taken as it is."""
        if self.sha256 is None:
            if not _exists(Path(self.path).expanduser()):
                raise Gone(self.path)
            return SavedFile.named(self.path)
        for path in _places(Path(self.path)):
            with suppress(NoWeights, OSError):
                if str(path) == self.path and _stamps(_contents(path)) == self.stamp:
                    return self
            if (found := SavedFile(str(path)).noted()).sha256 == self.sha256:
                return found
            with suppress(NoWeights, OSError):  # Format 2 hashed no subfolders.
                if _hash(own := tuple(weight_files(str(path))), _stamps(own)) == self.sha256:
                    return found
        if SavedFile(self.path).noted().sha256 is None:
            raise Gone(self.path)
        raise Overwritten(
            f"{self.path} has been written over since it was recorded. Restore it. If it is right as it is, "
            "import the log again with --replace, or record its name again"
        )

    def written_since(self, nanoseconds: int) -> bool:
        return self.stamp is not None and int(self.stamp.rpartition(" ")[2]) >= nanoseconds

    def is_overwritten(self) -> bool:
        try:
            self.find()
        except NoWeights as problem:
            return isinstance(problem, Overwritten)
        return False


def weight_files(name: str) -> list[Path]:
    """The safetensors files of a checkpoint: one file, an index of shards, or a folder that has either."""
    path = Path(name).expanduser()
    if not path.exists():
        raise Gone(path)
    if path.is_dir():
        found = sorted(path.glob(f"*{INDEX}")) or sorted(path.glob(f"*{SUFFIX}"))
        usual = [file for file in found if file.name.partition(".")[0] == "model"]
        if len(usual or found) > 1:
            raise NoWeights(f"{path} has several safetensors files. Name the model's own model{SUFFIX}")
        [path] = usual or found or [path]
    if path.name.endswith(INDEX):
        return _shards(path)
    if path.suffix != SUFFIX:
        raise NoWeights(
            f"{path} holds no safetensors weights, and other formats can run code when they are loaded. "
            "Save checkpoints as safetensors, or give the recorder `weights=`"
        )
    return [path]


def joint_hash(hashes: Sequence[str]) -> str:
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def _contents(path: Path) -> tuple[Path, ...]:
    """The files that hold a checkpoint's weights, in any format."""
    with suppress(NoWeights):
        # Such as sentence-transformers' `2_Dense/`. A run's own folder has its other checkpoints below it.
        parts = (file for file in path.glob(f"*/*{SUFFIX}") if not file.parent.name.startswith("checkpoint-"))
        return (*weight_files(str(path)), *sorted(parts))
    return tuple(filter(Path.is_file, sorted(path.glob("*model*")) if path.is_dir() else [path]))


def _places(path: Path) -> Iterator[Path]:
    """A project that was moved has the same tail below the working folder. Only its hash can vouch for it."""
    tails = (Path(*path.parts[start:]).absolute() for start in range(len(path.parts)))
    return filter(_exists, dict.fromkeys(tails))


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110  Path raises on a name that no file could have.


def _stamps(files: Iterable[Path]) -> str:
    return ", ".join(str(stamp(file)) for file in files)


# The languages of a shared model name the same files.
@lru_cache(maxsize=4096)
def _hash(files: tuple[Path, ...], _stamps: str) -> str:
    hashes = []
    for path in files:
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return joint_hash(hashes)


def _shards(index: Path) -> list[Path]:
    try:
        return sorted({index.parent / name for name in json.loads(index.read_bytes())["weight_map"].values()})
    except (ValueError, KeyError, TypeError, AttributeError):
        raise NoWeights(f"{index} is no index of shards. Restore it from a copy") from None
