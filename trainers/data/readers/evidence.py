"""What the cells of a table show about it, where no spec and no usual name says."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from statistics import fmean

from .headings import role_of
from .rows import most

# Of two that are as frequent, the earlier separates: `V.PTCP; PST` has two tags.
_TAG_SEPARATORS = ";|,+ ."
# Often a column's name, but of no fixed role.
_OTHER_NAMES = {"singular", "plural", "present", "past", "verb", "noun", "name", "spelling", "ipa"}
_SAMPLE_ROWS = 1000


def column(rows: Sequence[Sequence[str]], place: int) -> list[str]:
    """Its cells that hold text."""
    return [cells[place] for cells in rows if place < len(cells) and cells[place]]


def tag_separator(cells: Sequence[str]) -> str:
    return max(_TAG_SEPARATORS, key=lambda separator: sum(separator in cell for cell in cells))


def symbol_separator(cells: Sequence[str]) -> str:
    """Spaced symbols are many and short. The words of a phrase are few and long."""
    parts = [re.findall("[^ ]+", cell) for cell in cells if cell]
    if not most(len(symbols) > 1 for symbols in parts):
        return ""
    length = fmean(len(unicodedata.normalize("NFC", symbol)) for symbols in parts for symbol in symbols)
    return " " if length < min(3, fmean(map(len, parts))) else ""


def tags_place(rows: Sequence[Sequence[str]], places: Sequence[int]) -> int:
    """Which of three columns has the tags: the last, unless another plainly does."""
    rows = _spread(rows)
    for place in reversed(places):
        if most(bool(re.search("[;|+=]", cell)) for cell in column(rows, place)):
            return place
    for place in reversed(places):
        one, other = (kept for kept in places if kept != place)
        if most(_alike(cells[one], cells[other]) for cells in rows if cells[other:] and cells[other]):
            return place
    coded = (
        place
        for place in reversed(places)
        if most(cell.isupper() for cell in column(rows, place)) and not symbol_separator(column(rows, place))
    )
    return next(coded, places[-1])


def header_signs(first: Sequence[str], rows: Sequence[Sequence[str]], columns: Sequence[str]) -> str:
    """Why `first` is a header, or "". One weak sign is not enough: any file has an odd example."""
    rows = _spread(rows)
    signs: Counter[str] = Counter()
    for place, (name, role) in enumerate(zip(first, columns, strict=False)):
        cells = column(rows, place)
        signs["a usual column name"] += bool(role_of(name)) or name.lower() in _OTHER_NAMES
        # Notes may hold anything.
        if not name or len(cells) < 2 or (role == "ignore" and not all(map(str.isdigit, cells))):
            continue
        for kind in sorted(_kinds(name).difference(*map(_kinds, cells))):
            signs[f"{kind} unlike the rows below"] += 2 if kind.endswith("script") else 1
        if role == "tags":
            separator = tag_separator(cells)
            own, *others = ({*map(str.strip, cell.lower().split(separator))} for cell in (name, *cells))
            counts = Counter(tag for tags in others for tag in tags)
            if not own.isdisjoint(counts):
                return ""
            tags_recur = fmean(any(counts[tag] > 1 for tag in tags) for tags in others) > 0.9
            signs["no tag of the rows below"] += 2 * (tags_recur and (len(own) == 1 or separator == " "))
        elif symbol_separator(cells):
            longest = max(len(symbol) for cell in cells for symbol in cell.split())
            signs["no spaced symbols"] += 2 * (max(map(len, name.split())) > longest)
    weight = signs.total()
    sides = [place for place, role in enumerate(columns) if role in ("source", "target")]
    own_pair, *pairs = (
        [cell for place in sides for cell in column([cells], place)] for cells in (first, *rows)
    )
    if len(own_pair) == 2 and _alike(*own_pair):
        weight -= 1
    elif len(own_pair) == 2:
        weight += fmean([_alike(*pair) for pair in pairs if len(pair) == 2] or [0]) > 0.8
    return " and ".join(sign for sign, _ in (+signs).most_common(2)) if weight > 1 else ""


def _spread(rows: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
    """A sample from all over, since files are often sorted."""
    return rows[:: len(rows) // _SAMPLE_ROWS + 1]


def _alike(one: str, other: str) -> bool:
    return SequenceMatcher(None, one.lower()[:50], other.lower()[:50]).ratio() >= 0.5


def _kinds(cell: str) -> set[str]:
    scripts = {unicodedata.name(letter, "?").split()[0] for letter in cell if letter.isalpha()}
    has = {"capitals": cell != cell.lower(), "small letters": cell != cell.upper(), "spaces": " " in cell}
    kinds = {kind for kind, found in has.items() if found} | ({"underscores"} if "_" in cell else set())
    return kinds | {f"{script.title()} script" for script in scripts - {"MODIFIER"}}
