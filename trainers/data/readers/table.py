"""Tables with one example a line.

Tabs are the field's separator, and its files use no quoting: `"` and `#` are words like any other.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import mode

from warehouse.errors import ReplayError

from ...spec import DataFormat
from .headings import TITLE_ROWS, Line, Names, Top, find_top, names, written_header
from .rows import Row, Skipped, filled, most

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
SAMPLE_LINES = 200
_OTHER_SEPARATORS = ",;|"
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
_MARKDOWN = re.compile(r" *(?:(?:```|~~~)\w*|[|: ]*---[-|: ]*|={3,}|\*{3,}|_{3,}) *")
_SAVE_AS_UTF8 = "Save the file as UTF-8 (in a spreadsheet, as CSV UTF-8)."


def table_rows(path: Path, data: DataFormat, own_headers: Collection[Names]) -> Iterator[Row | Skipped]:
    columns = data.columns
    lines = trimmed(split_table(path, data)[1])
    sample = list(islice(lines, SAMPLE_LINES))
    fewest = required_width(columns)
    if sample and sample[0][1] == written_header(columns):
        return rows_under(Top(), chain(sample[1:], lines), columns, fewest)
    check_tag_column(path, sample, columns, data.tag_separator)
    top = find_top(path, sample, data, columns, fewest, own_headers)
    return rows_under(top, chain(sample, lines), columns, fewest, own_headers)


def rows_under(
    top: Top, lines: Iterable[Line], columns: Sequence[str], fewest: int, own_headers: Collection[Names] = ()
) -> Iterator[Row | Skipped]:
    """Each line as a row, or why it is none. `own_headers` are passed over in silence."""
    titles, header = top
    title_lines = {number for number, _ in titles}
    header_line, header_cells = header or (0, [])

    for number, cells in lines:
        named = dict(zip(columns, cells, strict=False))
        row = Row(number, named.get("source", ""), named.get("target", ""), named.get("tags", ""))
        if number in title_lines:
            yield Skipped(number, "it is a title", is_expected=True)
        # Files that were joined repeat their header. One name alone may come again as a word.
        elif number == header_line or (cells == header_cells and filled(cells) > 1):
            if names(cells) not in own_headers:
                yield Skipped(number, "it is the header", is_expected=True)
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
    lines = trimmed(split_table(path, data)[1])
    return next((names(cells) for _, cells in lines if filled(cells) >= required_width(data.columns)), ())


def split_table(
    path: Path,
    data: DataFormat | None,
    need_target: bool = True,
    is_header: Callable[[list[str]], object] = lambda _: False,
) -> tuple[str, Iterator[Line]]:
    """The separator, and each line's cells. Without `data`, the table may have any number of columns."""
    lines = ["" if _MARKDOWN.fullmatch(line) else line for line in _read_lines(path)]
    sample = list(islice(filter(str.strip, lines), SAMPLE_LINES))
    separator = _separator(path, sample, data, need_target, is_header)
    _join_broken_rows(lines, separator, sample)
    is_quoted = separator != "\t" or _quotes_like_a_spreadsheet(lines)
    rows = (_split_csv(line, separator) if is_quoted else line.split("\t") for line in lines)
    return separator, enumerate(rows, start=1)


def trimmed(lines: Iterable[Line]) -> Iterator[Line]:
    """The rows that hold text, with cells that have lost their padding."""
    for number, padded in lines:
        if any(cells := [cell.strip() for cell in padded]):
            yield number, cells


def _read_lines(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ReplayError(f"{path}:{line}: this is not UTF-8 text. {_SAVE_AS_UTF8}") from None
    if "\0" in text:
        raise ReplayError(f"{path} holds NUL bytes, so it is not plain text. {_SAVE_AS_UTF8}")
    # Files that were joined carry byte order marks in the middle too.
    return text.replace("\ufeff", "").split("\n")


def required_width(columns: Sequence[str]) -> int:
    """Ignored columns at the end may be absent."""
    return max(place for place, role in enumerate(columns, start=1) if role != "ignore")


def check_tag_column(path: Path, sample: Sequence[Line], columns: Sequence[str], separator: str) -> None:
    """Shared tasks disagree on the order: some years have lemma, form, tags, and others lemma, tags, form."""
    if "tags" not in columns:
        return
    tagged = [
        place
        for place, role in enumerate(columns)
        if role != "ignore" and most(separator in cells[place] for _, cells in sample if place < len(cells))
    ]
    expected = columns.index("tags")
    # Spaces prove nothing: words and spaced symbols have them too.
    if separator.strip() and tagged and expected not in tagged:
        raise ReplayError(
            f"{path}: the tags seem to be in column {tagged[0] + 1}, but the task reads "
            f"{', '.join(columns)}. Reorder the columns, or set data.columns in a spec."
        )


def _separator(
    path: Path,
    sample: Sequence[str],
    data: DataFormat | None,
    need_target: bool,
    is_header: Callable[[list[str]], object],
) -> str:
    """By a header, or the number of columns. csv.Sniffer gives up on a title, or on a list of words."""
    if 2 * sum("\t" in line for line in sample) >= len(sample):
        return "\t"
    split = {separator: [_split_csv(line, separator) for line in sample] for separator in SEPARATORS}
    for separator, rows in split.items():
        if any(len(cells) > 1 and is_header(cells) for cells in rows[: TITLE_ROWS + 1]):
            return separator

    columns = (data or DataFormat()).columns
    fewest = required_width(columns)

    def fits(cells: list[str]) -> bool:
        if not data:
            return len(cells) > 1
        may_lack = not need_target and "target" in columns
        return len(cells) > 1 and fewest - may_lack <= filled(cells) <= len(columns)

    if fitting := {one: split[one] for one in _OTHER_SEPARATORS if most(map(fits, split[one]))}:
        return _steadiest(path, fitting, tags_follow=not data or "tags" in columns[1:])
    if not need_target and fewest <= 2:
        for separator in _OTHER_SEPARATORS:
            if (
                data
                and separator != data.source_separator
                and most(filled(cells) > len(columns) for cells in split[separator])
            ):
                raise ReplayError(
                    f"{path}: most lines split at {SEPARATORS[separator]} into more columns than the task "
                    f"reads ({', '.join(columns)}). Remove the others, or name them in a header."
                )
        return "\t"  # One word a line.
    raise ReplayError(
        f"{path}: most lines do not split into {fewest} columns ({', '.join(columns[:fewest])}) at tabs, "
        f"commas or semicolons. The first is {sample[0][:80]!r}. Save the file with tabs between the columns."
    )


def _steadiest(path: Path, splits: dict[str, list[list[str]]], tags_follow: bool) -> str:
    """The separator that gives most rows one width. That of the tags may too, but it comes later in a row."""
    scores = {}
    for separator, rows in splits.items():
        steady = max(Counter(map(len, rows)).values()) / len(rows)
        is_first = most(splits.keys().isdisjoint("".join(cells[:1])) for cells in rows)
        scores[separator] = (steady > 0.7, tags_follow and is_first, steady)
    best = [separator for separator, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        could_be = " or ".join(SEPARATORS[separator] for separator in best)
        raise ReplayError(f"{path}: its columns could be separated by {could_be}. Save it with tabs.")
    return best[0]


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
