"""Knowing a tool's log by its content, where its name is not one that a folder is searched for."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TextIO

from ...errors import ReplayError
from .formats import all_formats
from .log_file import LogFile, Turn
from .names import Vocabulary

# What console output is saved as, by hand or by a cluster's scheduler.
_MAY_BE_OUTPUT = re.compile(r"[^.]+|.*\.(txt|text|err|stdout|stderr|output|[oe]\d+|log\.\d+)", re.IGNORECASE)
HEAD_BYTES = 1 << 16
# A corpus, or a label file for each image, is given up after so many files.
MOST_MISSES = 30


class _Head(LogFile):
    """The start of a file, in place of the whole."""

    @cached_property
    def _text(self) -> str:
        with self.path.open("rb") as file:
            head = file.read(HEAD_BYTES)
        return head.decode(json.detect_encoding(head), errors="replace")

    def open(self) -> TextIO:
        return io.StringIO(self._text, newline=None)


def known_logs(folder: Path, names: Iterable[str]) -> Iterator[str]:
    misses = 0
    candidates = filter(_MAY_BE_OUTPUT.fullmatch, names)
    for name in sorted(candidates, key=lambda name: (not re.search("(?i)log|train|out", name), name)):
        if _is_known(_Head(folder / name, None, Vocabulary({}), named=False)):
            misses = 0
            yield name
        elif (misses := misses + 1) == MOST_MISSES:
            return


def _is_known(file: LogFile) -> bool:
    try:
        with file.reading():
            return any(format.recognises(file) for format in all_formats() if format.turn is Turn.ONE_TOOL)
    except (OSError, ReplayError):
        return False
