"""CSV and TSV, as programs and spreadsheets write them."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import polars as pl

from ....errors import ReplayError
from ..delimited import END, Header, cells_of, find_header, first_lines, parse
from ..log_file import Format, LogFile, Turn
from ..names import plain
from ..schedules import is_learning_rate
from ..table import LINE, NotALog, Table

CHUNK_CHARACTERS = 8 << 20


def _names_time(file: LogFile, cells: list[str]) -> bool:
    is_setting = len(cells) > 1 and cells[0] and cells[1].isdigit()  # As in `epochs,50`.
    return sum(map(bool, cells)) > 1 and any(map(file.vocabulary.counts_time, cells)) and not is_setting


def _is_history(file: LogFile, cells: list[str]) -> bool:
    """A data frame of Keras's `history`: training and dev scores, and nothing that could name another run."""
    names = [name for name in cells if name and not is_learning_rate(name) and plain(name) != "unnamed_0"]
    if not any("loss" in name.lower() for name in names):
        return False
    series = file.vocabulary.series([(None, name) for name in names], names)
    has_losses = {("train", "loss"), ("dev", "loss")} <= set(series.values())
    # A column of learning rates alone, in front, is that of a table of results.
    return has_losses and len(series) == len(names) and not is_learning_rate(cells[0])


def _find_header(file: LogFile, head: list[tuple[int, str]]) -> Header:
    """The first row to name an epoch or step column, which also shows the separator."""
    # A line of a program's output may well have a comma and the word `epoch`.
    is_table = file.named or file.path.suffix.lower() in (".csv", ".tsv")
    for is_header in (_names_time, _is_history):
        if header := find_header(head if is_table else head[:1], partial(is_header, file)):
            return header
    if not head:
        raise NotALog(f"{file.path} is empty.")
    raise NotALog(
        f"{file.path} has no header with an epoch or step column; it begins "
        f"{head[0][1].strip()[:100]!r}. Separate columns by commas, tabs or semicolons, and if the epoch has "
        "another name, pass --map NAME=epoch."
    )


class _Rows:
    def __init__(self, file: LogFile) -> None:
        self._file = file
        head = first_lines(file)
        self._header_line, self.separator, header = _find_header(file, head)
        self.columns = [name for name in header if name]
        if repeated := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise ReplayError(f"{file.path} has two columns named {repeated[0]!r}. Rename or remove one.")
        # Some writers end every row with a separator, and the header with none.
        first_row = next((line for number, line in head if number > self._header_line), "")
        padded = header + [""] * (len(cells_of(first_row, self.separator)) - len(header))
        self._names = [name or f"\0{index}" for index, name in enumerate(padded)]
        self._named_width = max(index for index, name in enumerate(header, 1) if name)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        with self._file.open() as file:
            for _ in range(self._header_line):
                file.readline()
            line = self._header_line + 1
            while text := file.read(CHUNK_CHARACTERS) + file.readline():
                quotes = text.count('"') if '"' in text else 0
                while quotes % 2 and (more := file.readline()):  # The chunk ends inside a quoted cell.
                    text += more
                    quotes += more.count('"')
                if not text.endswith("\n"):
                    text = self._without_torn_row(text)
                yield self._parse(text, line)
                line += text.count("\n")

    def _without_torn_row(self, text: str) -> str:
        whole, newline, last = text.rpartition("\n")
        if not last.strip() or '"' in last or len(cells_of(last, self.separator)) >= self._named_width:
            return text + "\n"
        self._file.warn(f"ends in a row that is cut short, which is left out: {last[:100]!r}")
        return whole + newline

    def _parse(self, text: str, first_line: int) -> pl.DataFrame:
        rows = parse(text, self.separator, [*self._names, END], first_line)
        if not rows[END].eq_missing(END).all():  # Some rows are longer or shorter than the header.
            cells = pl.col(pl.String)
            is_filled = pl.any_horizontal(cells.str.strip_chars() != "")
            if len(wide := rows.filter(is_filled & ~pl.any_horizontal(cells.eq_missing(END)))):
                raise self._too_wide(wide[LINE][0])
            rows = rows.with_columns(cells.replace(END, None))
        for name in self._names[self._named_width :]:
            if len(filled := rows.filter(pl.col(name).str.strip_chars() != "")):
                raise self._too_wide(filled[LINE][0])
        # Joining files with `cat` repeats the header.
        return self._without_headers(rows) if any(name in text for name in self.columns[:2]) else rows

    def _without_headers(self, rows: pl.DataFrame) -> pl.DataFrame:
        cells = {name: rows[name].str.strip_chars("\ufeff ") for name in self.columns}
        is_name = pl.DataFrame([own.is_in(self.columns).fill_null(False) for own in cells.values()])
        has_number = pl.DataFrame([own.str.contains(r"^[-+.]?\d") for own in cells.values()]).sum_horizontal()
        is_header = (is_name.sum_horizontal() > 1) & (has_number == 0)
        moved = pl.DataFrame([(own != name) & (own != "") for name, own in cells.items()]).sum_horizontal()
        if len(other := rows.filter(is_header & (moved > 0))):
            raise self._file.error(
                other[LINE][0],
                "a second header names other columns than the first, or in another order. Split the file "
                "there, and import both parts with one --language.",
            )
        return rows.filter(~is_header)

    def _too_wide(self, line: int) -> ReplayError:
        return ReplayError(
            f"{self._file.path}, line {line}: the row has more cells than the header's "
            f"{self._named_width}, so its columns cannot be told apart. Complete the header, or quote cells "
            "that hold the separator."
        )


def read(file: LogFile) -> Table:
    rows = _Rows(file)
    format = "TSV" if rows.separator == "\t" else "CSV"
    if any(map(file.vocabulary.counts_time, rows.columns)):
        return Table(file.path, format, rows.columns, rows)
    return Table(file.path, format, ["epoch", *rows.columns], _numbered(file, rows))


def _numbered(file: LogFile, rows: _Rows) -> Iterator[pl.DataFrame]:
    """Each row is an epoch, counted from 0 as Keras does. A saved index says so itself."""
    frame = pl.concat(
        [pl.DataFrame(schema={LINE: pl.UInt32} | dict.fromkeys(rows.columns, pl.String)), *rows],
        how="diagonal",
    )
    frame = frame.filter(pl.any_horizontal(pl.col(rows.columns).str.strip_chars() != ""))
    index = next((name for name in frame.columns if name == "\x000" or plain(name) == "unnamed_0"), None)
    if index and frame[index].count():
        yield frame.with_columns(frame[index].alias("epoch"))
    else:
        file.warn("has no epoch column, so its rows are read as the epochs 0, 1, 2 and so on.")
        yield frame.with_row_index("epoch")


FORMAT = Format(("*.csv", "*.tsv", "*.log"), lambda file: True, read, Turn.ANY_TEXT)
