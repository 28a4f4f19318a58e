"""Text whose cells are separated by commas, tabs, semicolons or bars."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import polars as pl

from .log_file import LogFile
from .table import LINE, NotALog

SEPARATORS = ",\t;|"
HEADER_WITHIN_LINES = 100
# Ends every row, since Polars does not tell a cell that is empty from one that is missing.
END = "\x1e"


class Header(NamedTuple):
    line: int
    separator: str
    cells: list[str]


def cells_of(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def first_lines(file: LogFile) -> list[tuple[int, str]]:
    return list(islice(file.lines(), HEADER_WITHIN_LINES))


def find_header(lines: list[tuple[int, str]], is_header: Callable[[list[str]], bool]) -> Header | None:
    """The first line that some separator makes a header of."""
    for number, line in lines:
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            if separator in line and (cells := cells_of(line, separator)) and is_header(cells):
                return Header(number, separator, cells)
    return None


def parse(text: str, separator: str, names: list[str], first_line: int) -> pl.DataFrame:
    """Whole lines as rows of text, each with its `LINE`. The cell after a row's last holds `END`."""
    ending = f"{separator}{END}\n"
    has_quotes = '"' in text
    marked = (_requoted(text, separator) if has_quotes else text).replace("\n", ending)
    schema = dict.fromkeys(names, pl.String)
    # A first row of full width, by which Polars counts the columns.
    padded = (separator * (len(names) - 1) + "\n" + marked).encode()
    rows = pl.read_csv(
        padded, has_header=False, separator=separator, schema=schema, truncate_ragged_lines=True
    )
    rows = rows[1:].with_row_index(LINE, first_line)
    if has_quotes and len(rows) < text.count("\n"):
        breaks = pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n"))
        rows = rows.with_columns(
            pl.col(LINE) + breaks.cum_sum() - breaks,
            pl.col(pl.String).str.replace_all(ending, "\n", literal=True),
        )
    return rows


def _requoted(text: str, separator: str) -> str:
    """People write `a, "b"` and `5" disk`, but Polars takes quotes only around a whole cell."""
    inside, ends = '(?:[^"]++|"")*+', re.escape(separator) + "\n"
    sound = f'(?:(?:"{inside}"|[^"{ends}]*+)[{ends}])*+'

    def requote(found: re.Match[str]) -> str:
        before, quoted, rest, end = found.groups("")
        return before + ('"' + quoted + rest.replace('"', '""') + '"' + end if end else "")

    return re.sub(f'({sound})(?: *"({inside})")?([^{ends}]*)([{ends}]?)', requote, text)


def rows(file: LogFile, is_header: Callable[[list[str]], bool]) -> Iterator[tuple[int, list[str]]]:
    """For a format that rearranges its rows: the header, then each row that is neither empty nor that."""
    if not (header := find_header(first_lines(file), is_header)):
        raise NotALog(f"{file.path} has no header in its first {HEADER_WITHIN_LINES} lines.")
    yield header.line, header.cells
    with file.open() as text:
        lines = [line.rstrip("\n") + "\n" for line in islice(text, header.line, None)]
    width = max([len(header.cells), *(line.count(header.separator) + 1 for line in lines)]) + 1
    names = list(map(str, range(width)))
    for line, *row in parse("".join(lines), header.separator, names, header.line + 1).iter_rows():
        cells = [(cell or "").strip("\ufeff \t") for cell in row[: row.index(END) if END in row else None]]
        if any(cells) and cells != header.cells:
            yield line, cells


def named(file: LogFile, line: int, names: list[str], cells: list[str]) -> dict[str, str]:
    """A row's cells by their columns. Separators at the end of a row do not count."""
    if any(cells[len(names) :]) or any(names[len(cells) :]):
        raise file.error(
            line, f"the row has {len(cells)} cells and the header {len(names)}. Mend or remove the row."
        )
    return {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
