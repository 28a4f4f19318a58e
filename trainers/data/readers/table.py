"""Tables with one example a line.

Tabs are the field's separator, and its files use no quoting: `"` and `#` are words like any other.
"""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import mode

from warehouse.errors import ReplayError

from ...spec import DataFormat
from .headings import Line, Names, find_top, names
from .rows import Row, Skipped, filled, most

_OTHER_SEPARATORS = {",": "commas", ";": "semicolons", "|": "bars"}
_SAMPLE_LINES = 200
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')


def table_rows(
    path: Path, data: DataFormat, need_target: bool, own_headers: Collection[Names]
) -> Iterator[Row | Skipped]:
    columns: Sequence[str] = data.columns
    lines = _split_lines(path, data, need_target)
    sample = list(islice(lines, _SAMPLE_LINES))
    sample_cells = [cells for _, cells in sample]
    fewest = _required_width(columns)
    if not need_target and columns[fewest - 1] == "target":
        fewest -= 1  # As the last column, each row may have it or not.
    elif not need_target and most(filled(cells) < fewest for cells in sample_cells):
        columns, fewest = [role for role in columns if role != "target"], fewest - 1
    if "tags" in columns:
        _check_tag_column(path, sample_cells, columns, data.tag_separator)
    titles, header = find_top(path, sample, data, columns, fewest, own_headers)
    title_lines = {number for number, _ in titles}
    header_line, header_cells = header or (0, [])

    for number, cells in chain(sample, lines):
        named = dict(zip(columns, cells, strict=False))
        row = Row(number, named.get("source", ""), named.get("target", ""), named.get("tags", ""))
        if number in title_lines:
            yield Skipped(number, "it is a title", is_heading=True)
        # Files that were joined repeat their header. One name alone may come again as a word.
        elif number == header_line or (cells == header_cells and filled(cells) > 1):
            if names(cells) not in own_headers:
                yield Skipped(number, "it is the header", is_heading=True)
        elif "\n" in row.source + row.target + row.tags:
            # Each line counts, since a stray quotation mark can take in many rows.
            last = number + sum(cell.count("\n") for cell in cells)
            for line in range(number, last + 1):
                yield Skipped(line, f"a quoted cell in line {number} holds a line break")
        elif len(cells) < fewest or any(cells[len(columns) :]):
            count = len(cells)
            yield Skipped(number, f"it has {count} column{'s' * (count != 1)}, not {fewest}")
        else:
            yield row


def first_full_row(path: Path, data: DataFormat) -> Names:
    """What the header would be, if the file has one."""
    lines = _split_lines(path, data, need_target=True)
    return next((names(cells) for _, cells in lines if filled(cells) >= _required_width(data.columns)), ())


def _split_lines(path: Path, data: DataFormat, need_target: bool) -> Iterator[Line]:
    """The rows that hold text, with cells that have lost their padding."""
    lines = _read_lines(path)
    sample = list(islice(filter(str.strip, lines), _SAMPLE_LINES))
    separator = _separator(path, sample, data, need_target)
    _join_broken_rows(lines, separator, sample)
    is_quoted = separator != "\t" or _quotes_like_a_spreadsheet(lines)
    for number, line in enumerate(lines, start=1):
        cells = [cell.strip() for cell in (_split_csv(line, separator) if is_quoted else line.split("\t"))]
        if any(cells):
            yield number, cells


def _read_lines(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ReplayError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise ReplayError(f"{path} holds NUL bytes, so it is not plain text. Save the file as UTF-8.")
    # Files that were joined carry byte order marks in the middle too.
    return text.replace("\ufeff", "").split("\n")


def _required_width(columns: Sequence[str]) -> int:
    """Ignored columns at the end may be absent."""
    return max(place for place, role in enumerate(columns, start=1) if role != "ignore")


def _check_tag_column(
    path: Path, sample: Sequence[list[str]], columns: Sequence[str], separator: str
) -> None:
    """Shared tasks disagree on the order: some years have lemma, form, tags, and others lemma, tags, form."""
    tagged = [
        place
        for place, role in enumerate(columns)
        if role != "ignore" and most(separator in cells[place] for cells in sample if place < len(cells))
    ]
    expected = columns.index("tags")
    # Spaces prove nothing: words and spaced symbols have them too.
    if separator.strip() and tagged and expected not in tagged:
        raise ReplayError(
            f"{path}: the tags seem to be in column {tagged[0] + 1}, but the task reads "
            f"{', '.join(columns)}. Reorder the columns, or set data.columns in a spec."
        )


def _separator(path: Path, sample: Sequence[str], data: DataFormat, need_target: bool) -> str:
    """By the task's number of columns. csv.Sniffer gives up on a title, or on a list of words."""
    if 2 * sum("\t" in line for line in sample) >= len(sample):
        return "\t"

    columns = data.columns
    fewest = _required_width(columns)
    widths = range(fewest if need_target else max(2, fewest - 1), len(columns) + 1)
    fitting = [
        separator
        for separator in _OTHER_SEPARATORS
        if most(filled(_split_csv(line, separator)) in widths for line in sample)
    ]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        could_be = " or ".join(_OTHER_SEPARATORS[separator] for separator in fitting)
        raise ReplayError(f"{path}: its columns could be separated by {could_be}. Save it with tabs.")
    if not need_target and fewest == 2:
        for separator, name in _OTHER_SEPARATORS.items():
            if separator != data.source_separator and most(
                filled(_split_csv(line, separator)) > len(columns) for line in sample
            ):
                raise ReplayError(
                    f"{path}: most lines split at {name} into more columns than the task reads "
                    f"({', '.join(columns)}). Remove the others."
                )
        return "\t"  # One word a line.
    raise ReplayError(
        f"{path}: most lines do not split into {fewest} columns ({', '.join(columns[:fewest])}) at tabs, "
        f"commas or semicolons. The first is {sample[0][:80]!r}. Save the file with tabs between the columns."
    )


def _join_broken_rows(lines: list[str], separator: str, sample: Sequence[str]) -> None:
    """Moves all of a row whose quoted cell holds line breaks to its first line, and leaves the rest blank."""
    unquoted = [line for line in sample if '"' not in line]
    usual_tabs = mode(line.count("\t") for line in unquoted or sample or [""])
    for start, line in enumerate(lines):
        if '"' not in line:
            continue
        rest = (lines[place] + "\n" for place in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            continue
        parts = lines[start : start + reader.line_num]
        # Between tabs a quotation mark is mostly text, and lines that are whole rows stay so.
        if separator == "\t" and (
            any("\t" in cell for cell in cells)
            or all(part.count("\t") == usual_tabs for part in parts if part.strip())
        ):
            continue
        lines[start : start + len(parts)] = ["\n".join(parts), *[""] * (len(parts) - 1)]


def _quotes_like_a_spreadsheet(lines: Sequence[str]) -> bool:
    """Whether there are quotation marks, and every one of them belongs to a properly quoted cell."""
    cells = [cell for line in lines if '"' in line for cell in line.split("\t") if '"' in cell]
    return bool(cells) and all(_QUOTED_CELL.fullmatch(cell) for cell in cells)


def _split_csv(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
