"""Parquet tables."""

import polars as pl

from ..log_file import Format, LogFile, Turn
from ..table import CHUNK_ROWS, LINE, Table


def read(file: LogFile) -> Table:
    scan = pl.scan_parquet(file.path, glob=False, hive_partitioning=False)
    rows = scan.select(pl.len()).collect().item()
    numbered = scan.with_row_index(LINE, 1)
    chunks = (numbered.slice(start, 4 * CHUNK_ROWS).collect() for start in range(0, rows, 4 * CHUNK_ROWS))
    return Table(file.path, "Parquet", scan.collect_schema().names(), chunks, "row")


FORMAT = Format(("*.parquet", "*.pq"), lambda file: file.first_bytes.startswith(b"PAR1"), read, Turn.BINARY)
