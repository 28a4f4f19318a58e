"""The checkpoint store: one compressed file an epoch, most of them differences from the epoch before.

A file is a zstd-compressed safetensors file. All float32 weights are joined into one vector of integer
codes: grid steps in `compact` mode, bit patterns in `exact` mode. Other tensors are stored as they are.
"""

import hashlib
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import zstandard

from ..errors import DamagedFile, ReplayError
from . import tensor_files
from .files import sync

Weights = Mapping[str, np.ndarray]

FOLDER = "checkpoints"
# A power of two, so that a grid point is exactly a float32.
GRID_STEPS_PER_UNIT = 2048
# Bounds the time to load an epoch, and how many epochs one damaged file takes with it.
FULL_FRAME_EVERY = 50
# Up to here float32 holds every whole number.
LARGEST_CODE = 2**24
# Weights coded at a time, so that what is in between stays small and in the processor's cache.
BLOCK = 2**15
# Differences are noise, in which chance repeats cost more than they save: leave them to the entropy coder.
_COMPRESSION = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, min_match=7, hash_log=6, window_log=17, write_content_size=True
)


@dataclass(frozen=True)
class Frame:
    """One stored file, as the journal and the database index it."""

    epoch: int
    file: str
    base_epoch: int | None
    bytes: int
    sha256: str


@dataclass(frozen=True)
class Snapshot:
    """A model's weights in the form that is stored."""

    shapes: dict[str, list[int]]
    on_grid: bool
    parts: list[np.ndarray]  # int32 vectors: the codes, whole or in pieces
    others: dict[str, np.ndarray]

    @classmethod
    def of(cls, weights: Weights, *, compact: bool) -> "Snapshot":
        """It may share the weights' memory. Take a `copy` if they change while it is needed."""
        floats = {name: array for name, array in weights.items() if array.dtype == np.float32}
        others = {name: array for name, array in weights.items() if name not in floats}
        shapes = {name: list(array.shape) for name, array in floats.items()}
        parts = [np.empty(0, np.float32), *(array.ravel() for array in floats.values())]
        if compact:
            flat, limit = np.concatenate(parts), LARGEST_CODE / GRID_STEPS_PER_UNIT
            # Diverged weights (huge or NaN) fit no grid, and are kept exactly.
            if -limit < flat.min(initial=0) and flat.max(initial=0) < limit:
                flat *= GRID_STEPS_PER_UNIT
                return cls(shapes, True, [np.rint(flat, out=flat).astype(np.int32)], others)
        return cls(shapes, False, [part.view(np.int32) for part in parts], others)

    @property
    def codes(self) -> np.ndarray:
        return self.parts[0] if len(self.parts) == 1 else np.concatenate(self.parts)

    def copy(self) -> "Snapshot":
        return replace(self, parts=[np.concatenate(self.parts)], others=_copies(self.others))

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The codes a few at a time, each with their place among all."""
        end = 0
        for part in self.parts:
            for start in range(0, len(part), BLOCK):
                block = part[start : start + BLOCK]
                end += len(block)
                yield slice(end - len(block), end), block

    def tensors(self) -> Iterator[tuple[str, np.ndarray, float | None]]:
        """Each name with a view of its numbers, and the size of a step where they count grid steps."""
        flat = self.codes if self.on_grid else self.codes.view(np.float32)
        start, step = 0, 1 / GRID_STEPS_PER_UNIT if self.on_grid else None
        for name, shape in self.shapes.items():
            end = start + math.prod(shape)
            yield name, flat[start:end].reshape(shape), step
            start = end
        yield from ((name, array, None) for name, array in self.others.items())

    def weights(self) -> dict[str, np.ndarray]:
        weights = {}
        for name, array, step in self.tensors():
            weights[name] = array.astype(np.float32) if step else array.copy()
            if step:
                weights[name] *= step
        return weights

    def can_follow(self, other: "Snapshot") -> bool:
        return self.on_grid == other.on_grid and list(self.shapes.items()) == list(other.shapes.items())


class CheckpointStore:
    """The checkpoints of the run in `folder`. A frame counts once the caller has put it in `frames`."""

    def __init__(self, folder: Path, frames: Mapping[int, Frame]) -> None:
        self._folder = folder
        self._frames = frames
        # The frame last written or read, from which the next one is reached in one step. Only the store
        # holds this snapshot, which it overwrites to save a copy of the model.
        self._latest: tuple[Frame, Snapshot] | None = None

    def write(self, epoch: int, snapshot: Snapshot, *, full: bool = False) -> Frame:
        base = None if full else self._base_for(epoch, snapshot)
        self._latest = None
        codes = base[1].codes if base else np.zeros(sum(map(len, snapshot.parts)), np.int32)
        stored = replace(snapshot, parts=[codes], others=_copies(snapshot.others))
        planes, checksum = _subtract_from(snapshot, codes)
        file, size, sha256 = _write_file(self._folder, epoch, _encode(stored, planes))
        frame = Frame(epoch, file, base[0].epoch if base else None, size, sha256)
        for place, block in snapshot.blocks():
            codes[place] = block
        # If another thread has changed the weights meanwhile, the next frame must build on the file.
        if _checksum(codes) == checksum:
            self._latest = frame, stored
        return frame

    def read(self, epoch: int, *, in_place: bool = False) -> Snapshot:
        """`in_place` saves a copy of the model. The snapshot then holds only until the store's next use."""
        if epoch not in self._frames:
            raise ReplayError(f"No weights are stored for epoch {epoch}: they were pruned, or never kept.")
        chain = self._chain(epoch)
        snapshot = None
        if self._latest and self._latest[0] in chain:
            chain, snapshot = chain[chain.index(self._latest[0]) + 1 :], self._latest[1]
        self._latest = None  # It is half overwritten if a frame turns out to be damaged.
        for frame in chain:
            snapshot = _decode(zstandard.decompress(self.verified_content(frame)), snapshot)
        assert snapshot is not None
        self._latest = self._frames[epoch], snapshot
        return snapshot if in_place else snapshot.copy()

    def holds(self, epoch: int, snapshot: Snapshot) -> bool:
        try:
            stored = self.read(epoch, in_place=True)
        except DamagedFile:
            return False
        others = [{name: array.tobytes() for name, array in one.others.items()} for one in (stored, snapshot)]
        return (
            stored.can_follow(snapshot)
            and all(np.array_equal(stored.codes[place], block) for place, block in snapshot.blocks())
            and others[0] == others[1]
        )

    def verified_content(self, frame: Frame) -> bytes:
        path = self._folder / frame.file
        if not path.is_file():
            raise DamagedFile(f"The checkpoint {path} is missing. `replay check` lists all damage.")
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != frame.sha256:
            raise DamagedFile(f"The checkpoint {path} fails its checksum. `replay check` lists all damage.")
        return content

    def remove_unindexed(self) -> None:
        """Delete what a crash, a rewind or pruning left behind."""
        indexed = {self._folder / frame.file for frame in self._frames.values()}
        for path in set(self._folder.glob(f"{FOLDER}/*")) - indexed:
            path.unlink()

    def _chain(self, epoch: int) -> list[Frame]:
        chain = [self._frames[epoch]]
        while chain[-1].base_epoch is not None:
            chain.append(self._frames[chain[-1].base_epoch])
        return chain[::-1]

    def _base_for(self, epoch: int, snapshot: Snapshot) -> tuple[Frame, Snapshot] | None:
        previous = max((earlier for earlier in self._frames if earlier < epoch), default=None)
        if previous is None or len(self._chain(previous)) >= FULL_FRAME_EVERY:
            return None
        try:
            base = self.read(previous, in_place=True)
        except DamagedFile:
            return None  # Old damage is for `check` to report. New epochs must not depend on it.
        return (self._frames[previous], base) if snapshot.can_follow(base) else None


def _copies(arrays: Weights) -> dict[str, np.ndarray]:
    return {name: np.array(array, order="C") for name, array in arrays.items()}


def _checksum(codes: np.ndarray) -> int:
    return int(codes.sum(dtype=np.int32)) % 2**32


def _subtract_from(snapshot: Snapshot, codes: np.ndarray) -> tuple[int, int]:
    """Turn `codes` into their differences from the snapshot's. Gives how many bytes each needs, and the
    checksum of the snapshot's codes as they were read.
    """
    largest = checksum = 0
    for place, block in snapshot.blocks():
        values = block.copy()
        checksum += _checksum(values)
        values -= codes[place]
        # Zigzag puts small numbers of both signs in the low byte; each byte plane then compresses by itself.
        zigzag = np.bitwise_xor(values + values, values >> 31, out=codes[place])
        largest = max(largest, int(zigzag.view(np.uint32).max()))
    return max(1, math.ceil(largest.bit_length() / 8)), checksum % 2**32


def _encode(differences: Snapshot, planes: int) -> Iterator[bytes]:
    """The file's content, in pieces."""
    layout = json.dumps({"shapes": differences.shapes, "on_grid": differences.on_grid}).encode()
    rest = {"layout": np.frombuffer(layout, np.uint8)}
    rest |= {f"other/{name}": array for name, array in differences.others.items()}
    tensors = {"planes": np.broadcast_to(np.uint8(0), (planes, len(differences.codes))), **rest}
    header = tensor_files.header(tensors)
    size = len(header) + sum(array.nbytes for array in tensors.values())
    stream = zstandard.ZstdCompressor(compression_params=_COMPRESSION).compressobj(size)
    yield stream.compress(header)
    for plane in range(planes):
        for _, block in differences.blocks():
            yield stream.compress((block >> (8 * plane) if plane else block).astype(np.uint8).data)
    for array in rest.values():
        yield stream.compress(tensor_files.content(array))
    yield stream.flush()


def _write_file(folder: Path, epoch: int, pieces: Iterable[bytes]) -> tuple[str, int, str]:
    """Write a checkpoint durably, and give its name, its size and its checksum."""
    (folder / FOLDER).mkdir(exist_ok=True)
    partial, digest, size = folder / FOLDER / f"{epoch:06d}.partial", hashlib.sha256(), 0
    try:
        with partial.open("wb") as file:
            for piece in pieces:
                digest.update(piece)
                size += file.write(piece)
            file.flush()
            os.fsync(file.fileno())
        # With the checksum in its name, a file is never overwritten by another while an index names it.
        name = f"{FOLDER}/{epoch:06d}-{digest.hexdigest()[:8]}.zst"
        partial.replace(folder / name)
    finally:
        partial.unlink(missing_ok=True)
    sync(folder / FOLDER)
    return name, size, digest.hexdigest()


def _decode(content: bytes, base: Snapshot | None) -> Snapshot:
    """Adds the differences to the codes of `base`, in place."""
    tensors = tensor_files.views(content)
    layout, planes = json.loads(tensors.pop("layout").tobytes()), tensors.pop("planes")
    codes = np.zeros(planes.shape[1], np.int32) if base is None else base.codes
    width = _width(len(planes))
    for start in range(0, len(codes), BLOCK):
        low, *higher = planes[:, start : start + BLOCK].astype(f"u{width}")
        for place, plane in enumerate(higher, start=1):
            low |= plane << (8 * place)
        codes[start : start + BLOCK] += ((low >> 1) ^ -(low & 1)).view(f"i{width}")
    others = {name.removeprefix("other/"): array.copy() for name, array in tensors.items()}
    return Snapshot(layout["shapes"], layout["on_grid"], [codes], others)


def _width(planes: int) -> int:
    """Bytes to work in. Most differences fit one, and narrow numbers are several times quicker."""
    return 4 if planes == 3 else planes
