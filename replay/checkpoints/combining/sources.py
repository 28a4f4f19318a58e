"""Where the weights of a run's checkpoints come from. Nothing is ever unpickled."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Protocol

import duckdb
import ml_dtypes  # noqa: F401  It gives NumPy, and so safetensors, the type bfloat16.
import numpy as np
from safetensors import SafetensorError, safe_open

from warehouse.errors import NoWeights, ReplayError
from warehouse.keys import KEY, RunKey, by_key
from warehouse.storage.checkpoints import CheckpointStore, Frame
from warehouse.storage.saved_files import SavedFile, weight_files

from ...sql_text import Expression, fill
from . import adapters

# A name, its numbers, and the size of a step where those count the steps of a grid.
Tensor = tuple[str, np.ndarray, float | None]

_HELD_BYTES = 2**28


class Source(Protocol):
    def tensors(self, epoch: int) -> Iterable[Tensor]:
        """They hold until the next call. Rising epochs are the cheapest order."""


class RunWeights:
    """The warehouse's own checkpoints of a run, or else the files that its log names."""

    def __init__(self, folder: Path, frames: Mapping[int, Frame], names: Mapping[int, str]) -> None:
        self._folder, self._frames, self._names = folder, frames, names
        self._store = CheckpointStore(folder, frames)

    def tensors(self, epoch: int) -> Iterable[Tensor]:
        if epoch not in self._frames:
            return _saved_tensors(self._names[epoch])
        try:
            return self._store.read(epoch, in_place=True).tensors()
        except ReplayError as error:
            raise NoWeights(str(error).rstrip(".")) from None

    def release(self) -> None:
        """Let go of the checkpoint that was read last."""
        self._store = CheckpointStore(self._folder, self._frames)

    def require_unchanged(self, epochs: Iterable[int]) -> None:
        """A file's name holds its checksum, so one that was trained again since we read it is gone."""
        frames = (self._frames[epoch] for epoch in epochs if epoch in self._frames)
        if not all((self._folder / frame.file).exists() for frame in frames):
            raise NoWeights("its checkpoints changed while it was being scored. Ask again")


class Held:
    """Keeps some epochs in memory, for a search that returns to them. A large model is read again instead."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._held: dict[int, list[Tensor]] = {}
        self._bytes_each = 0

    def hold(self, epochs: Collection[int]) -> None:
        self._held = {epoch: tensors for epoch, tensors in self._held.items() if epoch in epochs}
        for epoch in sorted(set(epochs) - self._held.keys()):
            try:
                self._bytes_each = self._bytes_each or sum(t[1].nbytes for t in self._source.tensors(epoch))
                if (len(self._held) + 1) * self._bytes_each > _HELD_BYTES:
                    return
                self._held[epoch] = [
                    (n, array.copy(), step) for n, array, step in self._source.tensors(epoch)
                ]
            except NoWeights:
                return  # Whoever needs that epoch will hear of it.

    def tensors(self, epoch: int) -> Iterable[Tensor]:
        return self._held.get(epoch) or self._source.tensors(epoch)


class SavedNames(Mapping[int, str]):
    """Epoch -> where the weights that a run's own loop saved lie now. Looking one up checks its contents."""

    def __init__(self, files: Mapping[int, SavedFile] | None = None) -> None:
        self._files = dict(files or {})

    def __getitem__(self, epoch: int) -> str:
        return self.file(epoch).path

    def __iter__(self) -> Iterator[int]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __contains__(self, epoch: object) -> bool:
        return epoch in self._files

    def file(self, epoch: int) -> SavedFile:
        if epoch not in self._files:
            raise NoWeights(
                f"the checkpoint at {epoch} is gone, or has the name of another. Give each a name of its own"
            )
        self._files[epoch] = self._files[epoch].find()
        return self._files[epoch]


def saved_names(db: duckdb.DuckDBPyConnection, task: str) -> defaultdict[RunKey, SavedNames]:
    query = Path(__file__).with_name("saved_names.sql").read_text(encoding="utf-8")
    runs = by_key(db.execute(fill(query, {"task": task, "key": Expression(KEY)})).fetchall())
    files = {key: {epoch: SavedFile(*file) for epoch, *file in rows} for key, (rows,) in runs.items()}
    return defaultdict(SavedNames, {key: SavedNames(own) for key, own in files.items()})


def _saved_tensors(name: str) -> Iterator[Tensor]:
    for path in weight_files(name):
        config = adapters.plain_config(path)
        try:
            with safe_open(path, "numpy") as file:
                for tensor in file.keys():  # noqa: SIM118  It is no dictionary.
                    if (kind := file.get_slice(tensor).get_dtype()).startswith(("F8", "F6_", "F4")):
                        raise NoWeights(
                            f"{path} holds quantised weights ({kind}), which cannot be averaged. Save them "
                            "with 16 bits or more"
                        )
                    yield tensor, adapters.marked(tensor, file.get_tensor(tensor), config), None
        except (SafetensorError, OSError, TypeError, AttributeError) as error:
            raise NoWeights(f"{path} cannot be read ({error}). Restore it from a copy") from None
