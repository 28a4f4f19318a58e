"""The tables that `fit` and `predict` are given: a file or a frame, and perhaps `--columns`."""

from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from warehouse.errors import ReplayError

from ...spec import DataFormat
from . import check_file
from .headings import Line
from .table import split_table

# What messages call a frame. Its names are line 0, so that its rows count from 1.
FRAME = Path("the frame")


def open_sheet(
    table: Path | pl.DataFrame,
    data: DataFormat | None,
    need_target: bool,
    is_header: Callable[[list[str]], object],
) -> tuple[Path, str, list[Line]]:
    """Its name, its separator if it is a file, and its lines."""
    if not isinstance(table, pl.DataFrame):
        check_file(table)
        separator, lines = split_table(table, data, need_target, is_header)
        return table, separator, list(lines)
    try:
        text = table.fill_nan(None).cast(pl.String).fill_null("")
    except pl.exceptions.PolarsError:
        raise ReplayError("The frame has a column of lists or objects. Make it text, or drop it.") from None
    rows = [table.columns, *text.rows()]
    return FRAME, "", list(enumerate([cell.replace("\ufeff", "") for cell in row] for row in rows))


def checked_columns(columns: Sequence[str], needed: Sequence[str]) -> list[str]:
    columns = columns.split(",") if isinstance(columns, str) else columns
    roles = [role.strip().lower() for role in columns]
    used = [role for role in roles if role != "ignore"]
    if len(set(used)) < len(used) or not set(needed) <= set(used) <= {"source", "target", "tags"}:
        raise ReplayError(
            f"--columns {','.join(columns)}: the roles are source, target, tags and ignore. It needs "
            f"{' and '.join(needed)}, and only ignore may be repeated."
        )
    return roles
