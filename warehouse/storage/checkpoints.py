"""The checkpoint store: one compressed file an epoch, most of them differences from the epoch before.

A file is a zstd-compressed safetensors file. All float32 weights are joined into one vector of integer
codes: grid steps in `compact` mode, bit patterns in `exact` mode. Other tensors are stored as they are.
"""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors.numpy
import zstandard

from ..errors import DamagedFile, ReplayError
from .files import write_durably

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
    codes: np.ndarray  # int32 [number of float32 weights]
    others: dict[str, np.ndarray]

    @classmethod
    def of(cls, weights: Weights, *, compact: bool) -> "Snapshot":
        floats = {name: array for name, array in weights.items() if array.dtype == np.float32}
        others = {name: np.array(array, order="C") for name, array in weights.items() if name not in floats}
        shapes = {name: list(array.shape) for name, array in floats.items()}
        flat = np.concatenate([np.empty(0, np.float32), *(array.ravel() for array in floats.values())])
        # Diverged weights (huge or NaN) fit no grid, and are kept exactly.
        limit = LARGEST_CODE / GRID_STEPS_PER_UNIT
        if compact and -limit < flat.min(initial=0) and flat.max(initial=0) < limit:
            flat *= GRID_STEPS_PER_UNIT
            return cls(shapes, True, np.rint(flat, out=flat).astype(np.int32), others)
        return cls(shapes, False, flat.view(np.int32), others)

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
        # The frame last written or read, from which the next one is reached in one step.
        self._latest: tuple[Frame, Snapshot] | None = None

    def write(self, epoch: int, snapshot: Snapshot, *, full: bool = False) -> Frame:
        base = None if full else self._base_for(epoch, snapshot)
        content = _encode(snapshot, base[1] if base else None)
        sha256 = hashlib.sha256(content).hexdigest()
        # With the checksum in its name, a file is never overwritten by another while an index names it.
        file = f"{FOLDER}/{epoch:06d}-{sha256[:8]}.zst"
        (self._folder / FOLDER).mkdir(exist_ok=True)
        write_durably(self._folder / file, content)
        frame = Frame(epoch, file, base[0].epoch if base else None, len(content), sha256)
        self._latest = frame, snapshot
        return frame

    def read(self, epoch: int, *, in_place: bool = False) -> Snapshot:
        """`in_place` saves a copy of the model, by overwriting the snapshot that was last written or read."""
        if epoch not in self._frames:
            raise ReplayError(f"No weights are stored for epoch {epoch}: they were pruned, or never kept.")
        chain = self._chain(epoch)
        snapshot = None
        if self._latest and self._latest[0] in chain:
            chain, snapshot = chain[chain.index(self._latest[0]) + 1 :], self._latest[1]
            if chain and not in_place:
                snapshot = replace(snapshot, codes=snapshot.codes.copy())
        self._latest = None  # It is half overwritten if a frame turns out to be damaged.
        for frame in chain:
            snapshot = _decode(zstandard.decompress(self.verified_content(frame)), snapshot)
        assert snapshot is not None
        self._latest = self._frames[epoch], snapshot
        return snapshot

    def holds(self, epoch: int, snapshot: Snapshot) -> bool:
        try:
            stored = self.read(epoch)
        except DamagedFile:
            return False
        others = [{name: array.tobytes() for name, array in one.others.items()} for one in (stored, snapshot)]
        return (
            stored.can_follow(snapshot)
            and np.array_equal(stored.codes, snapshot.codes)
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
            base = self.read(previous)
        except DamagedFile:
            return None  # Old damage is for `check` to report. New epochs must not depend on it.
        return (self._frames[previous], base) if snapshot.can_follow(base) else None


def _encode(snapshot: Snapshot, base: Snapshot | None) -> bytes:
    values = snapshot.codes if base is None else snapshot.codes - base.codes
    # Zigzag puts small numbers of both signs in the low byte; each byte plane then compresses by itself.
    count = max(int(values.max(initial=0)), ~int(values.min(initial=0))).bit_length() // 8 + 1
    width = _width(count)
    values = values.astype(f"i{width}", copy=False)
    unsigned = ((values + values) ^ (values >> (8 * width - 1))).view(f"u{width}")
    planes = np.stack([(unsigned >> (8 * plane)).astype(np.uint8) for plane in range(count)])
    layout = json.dumps({"shapes": snapshot.shapes, "on_grid": snapshot.on_grid}).encode()
    tensors = {"planes": planes, "layout": np.frombuffer(layout, np.uint8)}
    tensors |= {f"other/{name}": array for name, array in snapshot.others.items()}
    return zstandard.ZstdCompressor(compression_params=_COMPRESSION).compress(safetensors.numpy.save(tensors))


def _decode(content: bytes, base: Snapshot | None) -> Snapshot:
    """Adds the differences to the codes of `base`, in place."""
    tensors = _views(content)
    layout, planes = json.loads(tensors.pop("layout").tobytes()), tensors.pop("planes")
    codes = np.zeros(planes.shape[1], np.int32) if base is None else base.codes
    width = _width(len(planes))
    for start in range(0, len(codes), BLOCK):
        low, *higher = planes[:, start : start + BLOCK].astype(f"u{width}")
        for place, plane in enumerate(higher, start=1):
            low |= plane << (8 * place)
        codes[start : start + BLOCK] += ((low >> 1) ^ -(low & 1)).view(f"i{width}")
    others = {name.removeprefix("other/"): array.copy() for name, array in tensors.items()}
    return Snapshot(layout["shapes"], layout["on_grid"], codes, others)


def _width(planes: int) -> int:
    """Bytes to work in. Most differences fit one, and narrow numbers are several times quicker."""
    return 4 if planes == 3 else planes


def _views(content: bytes) -> dict[str, np.ndarray]:
    """The tensors of a safetensors file. The library would copy them, which is a whole model more."""
    start = 8 + int.from_bytes(content[:8], "little")
    views = {}
    for name, entry in json.loads(content[8:start]).items():
        kind, (first, last) = entry["dtype"], entry["data_offsets"]
        dtype = "?" if kind == "BOOL" else f"<{kind[0].lower()}{int(kind[1:]) // 8}"
        data = memoryview(content)[start + first : start + last]
        views[name] = np.frombuffer(data, dtype).reshape(entry["shape"])
    return views
