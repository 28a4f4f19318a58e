"""Telling a table's title and header from its examples. Where a row could be either, the file is refused."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from warehouse.errors import ReplayError

from ...spec import DataFormat
from .rows import filled

Line = tuple[int, list[str]]  # its number, and its cells
Names = tuple[str, ...]

TITLE_ROWS = 10
# A row of these is a header, whether or not the spec announces one.
_HEADINGS = {
    "source": "source src input lemma word historical original foreign graphemes base citation infinitive",
    "target": "target tgt trg output form modern normalized english phonemes normalised inflected inflection "
    "answer pronunciation transcription transliteration",
    "tags": "tags tag features feats msd",
    "ignore": "id index note notes comment comments remark remarks gloss meaning count freq frequency "
    "prediction confidence",
}
_ROLE_OF_HEADING = {heading: role for role, headings in _HEADINGS.items() for heading in headings.split()}


class Top(NamedTuple):
    """What stands above the examples."""

    titles: Sequence[Line] = ()
    header: Line | None = None


def names(cells: Sequence[str]) -> Names:
    return tuple(map(_folded, cells[: filled(cells)]))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().lower())


def written_header(columns: Sequence[str]) -> list[str]:
    """It begins the files that we write. All rows under it are examples, whatever they look like."""
    return [f"replay:{role}" for role in columns]


def role_of(name: str) -> str:
    """The role that a usual name stands for, or "". In `base form` and `target word`, the first word says."""
    words = re.findall(r"[^\W_]+", name.lower())
    known = [word for word in words if word in _ROLE_OF_HEADING and len(words) <= 3]
    known.sort(key=lambda word: (_ROLE_OF_HEADING[word] != "ignore", word == "word", word == "form"))
    return _ROLE_OF_HEADING[known[0]] if known else ""


def roles_named(cells: Sequence[str], own_names: Mapping[str, str] = {}) -> list[str]:
    """Each column's role by its name, or "". A model's own names come first. A role named twice is open."""
    own = {_folded(name): role for role, name in own_names.items() if name}
    taken = {own.get(name) for name in names(cells)}
    roles = [
        own.get(name) or (role_of(name) if role_of(name) not in taken else "ignore") for name in names(cells)
    ]
    return [role if role == "ignore" or roles.count(role) == 1 else "" for role in roles]


def forms_of_headers(headers: Iterable[str], data: DataFormat, need_target: bool) -> set[Names]:
    """A model's headers as a new file may have them: with or without the columns that it need not have."""
    forms = set()
    for header in headers:
        named = list(zip(data.columns, header.split("\t"), strict=False))
        forms.add(names(header.split("\t")))
        for absent in (None,) if need_target else (None, "target"):
            kept = [(role, name) for role, name in named if role != absent]
            forms.add(names([name for _, name in kept]))
            while kept and kept[-1][0] == "ignore":
                kept.pop()
                forms.add(names([name for _, name in kept]))
    return forms


def find_top(
    path: Path,
    lines: Sequence[Line],
    data: DataFormat,
    columns: Sequence[str],
    fewest: int,
    own_headers: Collection[Names],
) -> Top:
    """`lines` are the first that hold text. `own_headers` are headers that need not have usual names."""
    top = list(enumerate(lines[: TITLE_ROWS + 1]))
    usual = (place for place, line in top if _has_usual_names(path, line, columns, data.header))
    own = (place for place, (_, cells) in top if names(cells) in own_headers)
    for place in chain(usual, own):
        return top_at(path, lines, place, is_header=True)

    first = next((place for place, (_, cells) in enumerate(lines) if filled(cells) >= fewest), None)
    if first is None:
        return Top()
    titles = [line for line in lines[:first] if filled(line[1]) == 1]
    if data.header and _is_announced_header(path, lines[first], columns, data.tag_separator):
        return Top(titles, lines[first])
    if fewest == 1:
        _refuse_possible_title(path, lines)
    return Top(titles)


def top_at(path: Path, lines: Sequence[Line], place: int, is_header: bool) -> Top:
    """The top of a table whose header, or else whose first example, is `lines[place]`."""
    if not is_header:
        return Top([line for line in lines[:place] if sum(map(bool, line[1])) == 1])
    number, cells = lines[place]
    if wide := [line for line, above in lines[:place] if filled(above) >= filled(cells)]:
        raise ReplayError(
            f"{path}:{wide[0]}: this row stands above the header in line {number}, so it could be a "
            "title or an example. Remove it, or move the header to the top."
        )
    return Top(lines[:place], lines[place])


def _has_usual_names(path: Path, line: Line, columns: Sequence[str], in_any_order: bool) -> bool:
    number, cells = line
    named = [(name, role) for name, role in zip(names(cells), columns, strict=False) if role != "ignore"]
    roles, wanted = [role_of(name) for name, _ in named], [role for _, role in named]
    # One name alone is as likely a word.
    if len(roles) < 2 or sorted(roles) != sorted(wanted):
        return False
    # A spec with `header` may mean to go from form to lemma.
    if roles != wanted and not in_any_order:
        raise ReplayError(
            f"{path}:{number}: the header gives the columns as {', '.join(name for name, _ in named)}, but "
            f"the task reads {', '.join(wanted)}. Reorder them, or set data.columns in a spec."
        )
    return True


def _is_announced_header(path: Path, line: Line, columns: Sequence[str], tag_separator: str) -> bool:
    """The spec says that the task's files have a header, but this one may have been written without."""
    number, cells = line
    named = dict(zip(columns, names(cells), strict=False))
    if tag_separator.strip() and tag_separator in named.get("tags", ""):
        return False
    if any(role_of(name) == role != "ignore" for role, name in named.items()):
        return True
    raise ReplayError(
        f"{path}:{number}: the task has `header = true`, and this row ({', '.join(cells)[:80]}) could be a "
        f"header or an example. Begin the file with a header that names its columns "
        f"{', '.join(columns[: filled(cells)])}."
    )


def _refuse_possible_title(path: Path, lines: Sequence[Line]) -> None:
    """In a list of words, a title looks like a word without its answer."""
    alone = [filled(cells) == 1 for _, cells in lines]
    count = sum(alone)
    if 0 < count < len(lines) - count and all(alone[:count]):
        number, cells = lines[0]
        raise ReplayError(
            f"{path}:{number}: {cells[0][:80]!r} has no answer, unlike the rows below, so it could be a "
            "title or a word. Remove it, or put a header such as source, target above the words."
        )
