"""CSV and TSV, as programs and spreadsheets write them."""

import csv
import io
import json
import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import polars as pl

from ..errors import ReplayError
from .names import Vocabulary
from .source import LINE, NotALog, Table

log = logging.getLogger(__name__)

SEPARATORS = ",\t;|"
HEADER_WITHIN_LINES = 100
CHUNK_CHARACTERS = 8 << 20


def open_text(path: Path, encoding: str | None) -> TextIO:
    with path.open("rb") as file:
        return path.open(encoding=encoding or json.detect_encoding(file.read(4)))


def read_delimited(path: Path, encoding: str | None, vocabulary: Vocabulary) -> Table:
    with open_text(path, encoding) as file:
        head = list(islice(file, HEADER_WITHIN_LINES))
    header_line, separator, header = _find_header(path, head, vocabulary)
    columns = [name for name in header if name]
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise ReplayError(f"{path} has two columns named {repeated[0]!r}. Rename or remove one.")
    # Some writers end every row with a separator, and the header with none.
    first_row = next((line for line in head[header_line:] if line.strip()), "")
    width = max(len(header), len(_cells(first_row, separator)))
    chunks = _Chunks(path, encoding, separator, header, header_line, width)
    return Table(path, "CSV" if separator != "\t" else "TSV", columns, chunks)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def _find_header(path: Path, head: list[str], vocabulary: Vocabulary) -> tuple[int, str, list[str]]:
    """The first row to name an epoch or step column, which also shows the separator."""
    for number, line in enumerate(head, 1):
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            cells = _cells(line, separator)
            is_setting = len(cells) > 1 and cells[0] and cells[1].isdigit()  # As in `epochs,50`.
            if sum(map(bool, cells)) > 1 and any(map(vocabulary.counts_time, cells)) and not is_setting:
                return number, separator, cells
    first = next((line.strip() for line in head if line.strip()), None)
    if first is None:
        raise NotALog(f"{path} is empty.")
    raise NotALog(
        f"{path} has no header with an epoch or step column; it begins {first[:100]!r}. Separate columns "
        "by commas, tabs or semicolons, and if the epoch has another name, pass --map NAME=epoch."
    )


class _Chunks:
    def __init__(
        self,
        path: Path,
        encoding: str | None,
        separator: str,
        header: list[str],
        header_line: int,
        width: int,
    ) -> None:
        self._path, self._encoding, self._separator = path, encoding, separator
        self._header, self._header_line = header, header_line
        padded = header + [""] * (width - len(header))
        self._names = [name or f"\0{index}" for index, name in enumerate(padded)]
        self._named_width = max(index for index, name in enumerate(header, 1) if name)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        with open_text(self._path, self._encoding) as file:
            for _ in range(self._header_line):
                file.readline()
            line = self._header_line + 1
            while text := file.read(CHUNK_CHARACTERS) + file.readline():
                if '"' in text and text.count('"') % 2:  # The chunk ends inside a quoted cell.
                    text += self._rest_of_cell(file)
                if not text.endswith("\n"):
                    text = self._without_torn_row(text)
                lines = text.count("\n")
                yield self._parse(text, line, lines)
                line += lines

    @staticmethod
    def _rest_of_cell(file: TextIO) -> str:
        lines = []
        while line := file.readline():
            lines.append(line)
            if line.count('"') % 2:
                break
        return "".join(lines)

    def _without_torn_row(self, text: str) -> str:
        whole, newline, last = text.rpartition("\n")
        if not last.strip() or '"' in last or len(_cells(last, self._separator)) >= self._named_width:
            return text + "\n"
        log.warning("%s ends in a row that is cut short, which is left out: %r", self._path, last[:100])
        return whole + newline

    def _parse(self, text: str, first_line: int, lines: int) -> pl.DataFrame:
        rows = self._quickly(text, first_line, lines)
        if rows is None:
            rows = self._row_by_row(text, first_line)
        for name in self._names[self._named_width :]:
            filled = rows.filter(pl.col(name).str.strip_chars() != "")
            if len(filled):
                raise self._too_wide(filled[LINE][0])
        # Joining files with `cat` repeats the header.
        named = [name for name in self._header if name][:2]
        if named[1] in text:
            is_header = [rows[name].str.strip_chars("\ufeff ").eq_missing(name) for name in named]
            rows = rows.filter(~(is_header[0] & is_header[1]))
        return rows

    def _quickly(self, text: str, first_line: int, lines: int) -> pl.DataFrame | None:
        """Polars reads regular text. None where it cannot, or would lose count of the lines."""
        if '"' in text and f'{self._separator} "' in text:
            return None
        try:
            rows = pl.read_csv(
                text.encode(),
                has_header=False,
                separator=self._separator,
                schema=dict.fromkeys(self._names, pl.String),
            )
        except pl.exceptions.PolarsError:
            return None
        return rows.with_row_index(LINE, first_line) if len(rows) == lines else None

    def _row_by_row(self, text: str, first_line: int) -> pl.DataFrame:
        reader = csv.reader(io.StringIO(text), delimiter=self._separator, skipinitialspace=True)
        rows, line, width = [], first_line, len(self._names)
        try:
            for cells in reader:
                if len(cells) > width and any(cell.strip() for cell in cells):
                    raise self._too_wide(line)
                rows.append([line, *(cell or None for cell in cells[:width]), *[None] * (width - len(cells))])
                line = first_line + reader.line_num
        except csv.Error as error:
            raise ReplayError(f"{self._path}, line {line}: {error}. Is a quote left open?") from None
        schema = {LINE: pl.UInt32, **dict.fromkeys(self._names, pl.String)}
        return pl.DataFrame(rows, schema=schema, orient="row")

    def _too_wide(self, line: int) -> ReplayError:
        return ReplayError(
            f"{self._path}, line {line}: the row has more cells than the header's {self._named_width}, so "
            "its columns cannot be told apart. Complete the header, or quote cells that hold the separator."
        )
