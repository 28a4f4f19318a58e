"""A table of labels with no spec, as `fit` reads it."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import polars as pl

from warehouse.errors import ReplayError
from warehouse.wording import counted

from ..examples import Example
from ..spec import DataFormat
from .datasets import read_pairs
from .readers.evidence import column, header_signs, symbol_separator, tag_separator, tags_place
from .readers.headings import TITLE_ROWS, Line, names, roles_named, top_at, written_header
from .readers.rows import Row, Skipped, filled, most
from .readers.sheets import checked_columns, open_sheet
from .readers.table import SEPARATORS, required_width, rows_under, trimmed

_ROLES = ("source", "target", "tags")
# No more cells than this, in a tenth of the rows at most, are jottings beside the table.
_STRAY_CELLS = 5
# In fewer rows, even tags need not recur.
_ROWS_TO_JUDGE_TAGS = 20
# What a spreadsheet saves for a formula that failed, or for a cell such as -ing that it took for one.
_FORMULA_ERROR = re.compile(r"#(NAME\?|N/A|(REF|VALUE|DIV/0|NUM|NULL|ERROR|SPILL)!)")


class Labels(NamedTuple):
    data: DataFormat
    examples: list[Example]
    # The header's own name for each role.
    names: dict[str, str]
    # How the table was read, for the user.
    said: str


def read_labels(table: Path | pl.DataFrame, columns: Sequence[str] | None = None) -> Labels:
    path, separator, padded = open_sheet(table, None, True, _names_both_sides)
    lines = list(trimmed(padded))
    widths = [filled(cells) for _, cells in lines if sum(map(bool, cells)) > 1]
    if not widths:
        raise ReplayError(f"{path} holds no examples: each needs a source and a target, in two columns.")
    width = mode(widths)
    named = [place for place, (_, cells) in enumerate(lines[: TITLE_ROWS + 1]) if _names_both_sides(cells)]
    full = (place for place, (_, cells) in enumerate(lines) if filled(cells) >= width)
    start = 0 if not separator else named[0] if named else next(full)
    number, first = lines[start]
    below = [cells for _, cells in lines[start + 1 :]]

    is_named = not separator or len(set(roles_named(first)) - {""}) > 1
    roles = (
        checked_columns(columns, _ROLES[:2]) if columns else _roles(path, first, below or [first], is_named)
    )
    if columns and len(roles) < width:
        raise ReplayError(
            f"{path} has {width} columns, but --columns names {len(roles)}. "
            f"Try --columns {','.join(roles + ['ignore'] * (width - len(roles)))}"
        )
    signs = "" if is_named else header_signs(first, below, roles)
    if not is_named and below and all(header_signs(one, below[1:], roles) for one in (below[0], first)):
        top_at(path, lines, start + 1, is_header=True)  # Refuses a title as wide as the header.
    header = lines[start] if is_named or signs else None
    top = top_at(path, lines, start, is_header=bool(header))
    unnamed = ["ignore"] * (len(first) - len(roles) if header else 0)
    rows = [*map(_checked, rows_under(top, lines, roles + unnamed, required_width(roles), [names(first)]))]

    rows = _spelled_alike(rows)
    usable = [row for row in rows if isinstance(row, Row)]
    data = DataFormat.model_validate(
        {
            "columns": [role for role in _ROLES if role in roles],
            "source_separator": symbol_separator([row.source for row in usable]),
            "target_separator": symbol_separator([row.target for row in usable]),
            "tag_separator": tag_separator([row.tags for row in usable]),
        }
    )
    examples = read_pairs(data, path, rows, remedy="give --columns")
    if not columns and "tags" not in roles_named(first) and _has_tags_that_never_recur(examples):
        raise ReplayError(
            f"{path}: column {roles.index('tags') + 1} is different in most rows, which is unlike "
            f"tags. Give each column a role, as in --columns {','.join(roles).replace('tags', 'ignore')}"
        )
    # This keeps a word's rows in one fold. Or else a list that was pasted twice would mark its own work.
    data = data.model_copy(update={"several_answers": not _is_running_text(examples)})
    own = {role: name for role, name in zip(roles, first, strict=False) if header and role != "ignore"}

    said = f"Read {counted(len(examples), 'row')}"
    if separator:
        shown = f"line {number} ({', '.join(filter(None, first))[:80]})"
        said += f" with {SEPARATORS[separator]} between the columns"
        said += f" and no header: {shown} is an example" if not header else f"; {shown} is the header"
        said += f", as it has {signs}" if signs else ""
    said += f". {_said_columns(data, roles, header)}"
    if not data.several_answers:
        said += " Rows recur as in running text, so each counts. If this is a list, remove its repeated rows."
    return Labels(data, examples, own, said)


def as_file(labels: Labels) -> bytes:
    """One that a task with `labels.data` reads back to `labels.examples`."""
    data = labels.data
    rows = [written_header(data.columns)]
    for source, (answer,) in labels.examples:
        cells = [data.source_separator.join(source.symbols), data.target_separator.join(answer)]
        rows.append([*cells, data.tag_separator.join(source.tags)][: len(data.columns)])
    csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _is_running_text(examples: Sequence[Example]) -> bool:
    """There a few words are frequent, and most occur once. A list with a part pasted again is neither."""
    words = Counter(Counter(examples).values())  # how many occur so many times
    frequent = sum(times * count for times, count in words.items() if times > 3)
    return frequent >= len(examples) / 10 and words[1] > max(words[2] + words[3], frequent / 10)


def _has_tags_that_never_recur(examples: Sequence[Example]) -> bool:
    """As a column of glosses or of further forms would."""
    lists = [source.tags for source in {example.source for example in examples}]
    counts = Counter(tag for tags in lists for tag in tags)
    return len(lists) >= _ROWS_TO_JUDGE_TAGS and most(1 in map(counts.get, tags) for tags in lists)


def _names_both_sides(cells: Sequence[str]) -> bool:
    return {"source", "target"} <= set(roles_named(cells))


def _roles(path: Path, first: Sequence[str], rows: Sequence[Sequence[str]], by_name: bool) -> list[str]:
    """Names settle what they can, and the columns that are left take the other roles in order."""
    stray = min(_STRAY_CELLS, len(rows) / 10)
    used = [place for place in range(max(map(len, rows))) if len(column(rows, place)) > stray]
    roles = roles_named(first) if by_name else []
    if not _names_both_sides(first):  # One side alone proves no direction: `English, IPA`.
        roles = [role if role in ("tags", "ignore") else "" for role in roles]
    width = max(filled(first), *(place + 1 for place in used), 0)
    roles += [""] * (width - len(roles))
    places = [place for place, role in enumerate(roles) if not role and column(rows, place)]
    lacking = [role for role in _ROLES if role not in roles]
    for place in list(places):
        cells = column(rows, place)
        is_id = all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)
        if len(places) > len(set(lacking) - {"tags"}) and (is_id or place not in used):
            places.remove(place)
    if len(places) == 3 == len(lacking):
        places.sort(key=tags_place(rows, places).__eq__)
    for place, role in zip(places, lacking, strict=False):
        roles[place] = role
    roles = [role or "ignore" for role in roles]
    if "target" not in roles or not column(rows, roles.index("target")):
        raise ReplayError(f"{path} has no column of answers. Fill one in, or name it with --columns.")
    if lacking and len(places) > len(lacking):
        raise ReplayError(
            f"{path} has {width} columns ({', '.join(first[:width])[:80]}), and no names say which to use. "
            f"Give each a role, as in --columns {','.join(roles)}"
        )
    return roles


def _checked(row: Row | Skipped) -> Row | Skipped:
    if isinstance(row, Skipped):
        return row
    if row.source and not row.target:
        return Skipped(row.line, "its target is empty", is_expected=True)
    if row.source.strip("?") and not row.target.strip("?"):
        return Skipped(row.line, "its target is only a question mark", is_expected=True)
    if any(map(_FORMULA_ERROR.fullmatch, (row.source, row.target, row.tags))):
        return Skipped(row.line, "a cell holds a spreadsheet's error, such as #NAME?", is_expected=True)
    if not {"\t", "\r", "\0"}.isdisjoint(row.source + row.target + row.tags):
        return Skipped(row.line, "a cell holds a tab or a control character")
    return row


def _spelled_alike(rows: Sequence[Row | Skipped]) -> list[Row | Skipped]:
    """A word that comes with its accents both composed and not is one word, as it was first spelled."""
    first: dict[str, str] = {}

    def spelled(cell: str) -> str:
        return first.setdefault(unicodedata.normalize("NFC", cell), cell)

    return [Row(row.line, *map(spelled, row[1:])) if isinstance(row, Row) else row for row in rows]


def _said_columns(data: DataFormat, roles: Sequence[str], header: Line | None) -> str:
    spaced = ", with spaces between its symbols"
    meanings = {
        "source": "the source" + spaced * bool(data.source_separator),
        "target": "the target" + spaced * bool(data.target_separator),
        "tags": "the tags, split at "
        + (f'"{data.tag_separator}"' if data.tag_separator != " " else "spaces"),
        "ignore": "ignored",
    }
    own = dict(enumerate(header[1] if header else []))
    parts = [
        f"column {place + 1}{f' ({own[place]})' if own.get(place) else ''} is {meanings[role]}"
        for place, role in enumerate(roles)
    ]
    return "C" + "; ".join(parts)[1:] + "."
