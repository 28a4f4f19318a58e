"""Data files to rows of text: tables and NEWS XML."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from warehouse.errors import ReplayError

from ...spec import DataFormat
from .headings import Names
from .news import news_rows
from .rows import Row, Skipped
from .table import first_full_row, table_rows

MAX_FILE_MEGABYTES = 200


def read_rows(path: Path, data: DataFormat, own_headers: Collection[Names] = ()) -> Iterator[Row | Skipped]:
    """The rows of one file, in order. Blank lines give nothing."""
    check_file(path)
    if path.suffix.lower() == ".xml":
        return iter(news_rows(path, need_target=True))
    return table_rows(path, data, own_headers)


def shared_headers(paths: Sequence[Path], data: DataFormat) -> set[Names]:
    """The headers that the spec announces. A first row that no other file has may be an example."""
    if not data.header:
        return set()
    firsts: Counter[Names] = Counter()
    for path in paths:
        with suppress(ReplayError):  # Whoever reads the file will hear of it.
            check_file(path)
            firsts[first_full_row(path, data)] += 1
    return {names for names, files in firsts.items() if files >= min(2, len(paths))}


def check_file(path: Path) -> None:
    if not path.is_file():
        raise ReplayError(f"{path} is not a file.")
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"):
        raise ReplayError(f"{path} is a workbook. Save its sheet as CSV UTF-8, and give that file.")
    if path.stat().st_size > MAX_FILE_MEGABYTES * 10**6:
        raise ReplayError(f"{path} is over the limit of {MAX_FILE_MEGABYTES} MB. Use a part of it.")
