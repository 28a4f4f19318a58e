"""The form in which every format hands over a log."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from ...errors import ReplayError
from ..log import Facts

# The column that says where in its file a row stands. No header can hold this name.
LINE = "\0line"
CHUNK_ROWS = 250_000

Record = tuple[int, Mapping[str, Any]]  # the line, and its cells


class NotALog(ReplayError):
    """The file holds no scores by epoch or step. In a folder, such a file is passed over."""


@dataclass(frozen=True)
class Table:
    """A log's rows in their order, in pieces, so that a large file is never in memory as text."""

    path: Path
    format: str
    columns: list[str]
    chunks: Iterable[pl.DataFrame]
    row_name: str = "line"
    facts: Facts = field(default_factory=Facts)
    hyperparameters: dict[str, Any] | None = None  # where the log itself holds them
    # Patterns for the run's other files, below the log's folder. They are read only if named.
    claims: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)  # These stand in for what the path would say.
    is_one_object: bool = False  # as settings and final results are
    is_named: bool = True  # whether the file's own name may be the run's
    own_folders: int = 0  # how many folders above the file are named after what it holds, and not the run

    @cached_property
    def folder(self) -> Path:
        """The nearest that may be named after the run. `resolve` would follow links to other names."""
        return Path(os.path.abspath(self.path)).parents[self.own_folders]  # noqa: PTH100

    def place(self, line: int) -> str:
        return f"{self.path}, {self.row_name} {line}"

    @staticmethod
    def of_records(
        path: Path, format: str, records: Iterable[Record], row_name: str = "line", **fields: Any
    ) -> "Table":
        """`fields` are any others of the table's, such as `facts` and `claims`."""
        chunks, remaining = [], iter(records)
        while batch := [{LINE: line, **_flat(cells)} for line, cells in islice(remaining, CHUNK_ROWS // 10)]:
            schema = dict.fromkeys(chain.from_iterable(batch), pl.String) | {LINE: pl.UInt32}
            cells = (pl.Series(name, [row.get(name) for row in batch], kind) for name, kind in schema.items())
            chunks.append(pl.DataFrame(list(cells)))
        rows = pl.concat(chunks, how="diagonal") if chunks else pl.DataFrame()
        return Table(path, format, rows.columns[1:], rows.iter_slices(CHUNK_ROWS), row_name, **fields)


def _flat(record: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Cells as text, which keeps labels as they are. `{"dev": {"loss": 1}}` gives `dev/loss`."""
    cells: dict[str, str] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{name}/")
        elif value is not None:
            cells[prefix + name] = str(value)
    return cells
