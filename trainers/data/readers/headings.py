"""Telling a table's title and header from its examples. Where a row could be either, the file is refused."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from warehouse.errors import ReplayError

from ...spec import DataFormat
from .rows import filled

Line = tuple[int, list[str]]  # its number, and its cells
Names = tuple[str, ...]

_TITLE_ROWS = 10
# A row of these is a header, whether or not the spec announces one.
_HEADINGS = {
    "source": {"source", "src", "input", "lemma", "word", "historical", "original", "foreign", "graphemes"},
    "target": {"target", "tgt", "trg", "output", "form", "modern", "normalized", "english", "phonemes"},
    "tags": {"tags", "tag", "features", "feats", "msd"},
}
_ROLE_OF_HEADING = {heading: role for role, headings in _HEADINGS.items() for heading in headings}


class Top(NamedTuple):
    """What stands above the examples."""

    titles: Sequence[Line] = ()
    header: Line | None = None


def names(cells: Sequence[str]) -> Names:
    return tuple(cell.lower() for cell in cells[: filled(cells)])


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
    top = list(enumerate(lines[: _TITLE_ROWS + 1]))
    usual = (place for place, line in top if _has_usual_names(path, line, columns, data.header))
    own = (place for place, (_, cells) in top if names(cells) in own_headers)
    for place in chain(usual, own):
        number, cells = lines[place]
        if wide := [line for line, above in lines[:place] if filled(above) >= filled(cells)]:
            raise ReplayError(
                f"{path}:{wide[0]}: this row stands above the header in line {number}, so it could be a "
                "title or an example. Remove it, or move the header to the top."
            )
        return Top(lines[:place], lines[place])

    first = next((place for place, (_, cells) in enumerate(lines) if filled(cells) >= fewest), None)
    if first is None:
        return Top()
    titles = [line for line in lines[:first] if filled(line[1]) == 1]
    if data.header and _is_announced_header(path, lines[first], columns, data.tag_separator):
        return Top(titles, lines[first])
    if fewest == 1:
        _refuse_possible_title(path, lines)
    return Top(titles)


def _has_usual_names(path: Path, line: Line, columns: Sequence[str], in_any_order: bool) -> bool:
    number, cells = line
    named = [(name, role) for name, role in zip(names(cells), columns, strict=False) if role != "ignore"]
    roles, wanted = [_ROLE_OF_HEADING.get(name, "") for name, _ in named], [role for _, role in named]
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
    if any(_ROLE_OF_HEADING.get(name) == role for role, name in named.items()):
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
