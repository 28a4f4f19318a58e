"""The form in which every reader hands over a log."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ..errors import ReplayError

# The column that says where in its file a row stands. No header can hold this name.
LINE = "\0line"


class NotALog(ReplayError):
    """The file holds no scores by epoch or step. In a folder, such a file is passed over."""


@dataclass
class Table:
    """A log's rows in their order, in pieces, so that a large file is never in memory as text."""

    path: Path
    format: str
    columns: list[str]
    chunks: Iterable[pl.DataFrame]
    row_name: str = "line"

    def place(self, line: int) -> str:
        return f"{self.path}, {self.row_name} {line}"
