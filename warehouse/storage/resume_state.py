"""What a run needs to go on from an epoch: unrounded weights and the optimizer's moments.

A state is written after its epoch is journalled, and only every few seconds. Training is deterministic, so
the epochs between a state and a crash can be trained again.
"""

import time
import zlib
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from ..errors import DamagedFile
from . import tensor_files
from .files import write_durably

EVERY_SECONDS = 2


class Keeper:
    """Writes a run's state at first, then every few seconds, and when its training ends or fails."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._due = folder, time.monotonic()
        self._unwritten: tuple[int, dict[str, np.ndarray]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            self._write()
        except OSError:
            if not failure:  # What stopped the run may well stop this too, and is the error to report.
                raise

    def offer(self, epoch: int, arrays: dict[str, np.ndarray]) -> None:
        """The state of an epoch that is journalled. The arrays must not change afterwards."""
        self._unwritten = epoch, arrays
        if time.monotonic() >= self._due:
            self._write()

    def _write(self) -> None:
        if self._unwritten:
            epoch, arrays = self._unwritten
            pieces: list[bytes | memoryview] = [tensor_files.header(arrays)]
            pieces += map(tensor_files.content, arrays.values())
            path = self._folder / _name(epoch, *pieces)
            write_durably(path, *pieces)
            keep_only(self._folder, path)
            self._unwritten, self._due = None, time.monotonic() + EVERY_SECONDS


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


def _name(epoch: int, *pieces: bytes | memoryview) -> str:
    crc = 0
    for piece in pieces:
        crc = zlib.crc32(piece, crc)
    return f"state-{epoch:06d}-{crc:08x}.safetensors"


def _epoch(path: Path) -> int:
    return int(path.name.split("-")[1])
