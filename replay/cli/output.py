"""Printing a table in the format that the user asked for."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl


def print_table(frame: "pl.DataFrame", format: str = "table", *, decimals: int | None = 4) -> None:
    """CSV and JSON are never rounded. The formats for reading show `decimals` places, or all with None."""
    from ..own_analysis import tables

    sys.stdout.write(tables.render(frame, str(format), decimals))
    sys.stdout.flush()
