"""What a run needs to go on from its latest epoch: unrounded weights and the optimizer's moments.

An epoch's state is written before the epoch is journalled, and the state before it is removed afterwards.
So wherever a crash falls, the journal's last epoch has its state.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import safetensors.numpy

from ..errors import DamagedFile
from .files import write_durably


def write(folder: Path, epoch: int, arrays: dict[str, np.ndarray]) -> Path:
    pieces = _as_safetensors(arrays)
    path = folder / _name(epoch, *pieces)
    write_durably(path, *pieces)
    return path


def read(path: Path) -> dict[str, np.ndarray]:
    content = path.read_bytes()
    if path.name != _name(_epoch(path), content):
        raise DamagedFile(f"The training state {path} fails its checksum.")
    return safetensors.numpy.load(content)


def find(folder: Path) -> dict[int, Path]:
    return {_epoch(path): path for path in folder.glob("state-*.safetensors")}


def keep_only(folder: Path, kept: Path | None) -> None:
    for path in set(folder.glob("state-*")) - {kept}:
        path.unlink()


def _as_safetensors(arrays: dict[str, np.ndarray]) -> list[bytes | memoryview]:
    """A file's pieces, which are the float32 arrays themselves. The library's writer would copy them."""
    header, end = {}, 0
    for name, array in arrays.items():
        start, end = end, end + array.nbytes
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    numbers = (array.astype("<f4", order="C", casting="equiv", copy=False).data for array in arrays.values())
    return [len(text).to_bytes(8, "little"), text, *numbers]


def _name(epoch: int, *pieces: bytes | memoryview) -> str:
    crc = 0
    for piece in pieces:
        crc = zlib.crc32(piece, crc)
    return f"state-{epoch:06d}-{crc:08x}.safetensors"


def _epoch(path: Path) -> int:
    return int(path.name.split("-")[1])
