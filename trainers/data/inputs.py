"""The rows that `predict` is asked about."""

import logging
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import polars as pl

from warehouse.wording import counted

from ..examples import Source, Symbols
from ..spec import DataFormat, TaskSpec
from .datasets import gap_in, report_skipped, source_of
from .readers import check_file, headings
from .readers.evidence import column, header_signs
from .readers.headings import TITLE_ROWS, find_top, forms_of_headers, roles_named, top_at
from .readers.news import news_rows
from .readers.preparation import prepare_rows
from .readers.rows import Row, Skipped, filled, most
from .readers.sheets import checked_columns, open_sheet
from .readers.table import SAMPLE_LINES, check_tag_column, required_width, rows_under, trimmed

_LISTED_GROUPS = 5

logger = logging.getLogger(__name__)


class Inputs(NamedTuple):
    """A table's column names, and for each usable row its own cells, its line and what the model reads."""

    columns: list[str]
    cells: list[list[str]]
    lines: list[int]
    sources: list[Source]


def read_inputs(
    spec: TaskSpec,
    table: Path | pl.DataFrame,
    headers: Iterable[str] = (),
    names: Mapping[str, str] = {},
    columns: Sequence[str] | None = None,
    vocabulary: Mapping[str, list[str]] = {},
) -> Inputs:
    """Nothing is merged, and the rows that training leaves out, such as punctuation, are kept.

    With the model's `vocabulary`, sources take its Unicode form, and its tags show which column holds them.
    """
    data = spec.data
    if isinstance(table, Path) and table.suffix.lower() == ".xml":
        check_file(table)
        path, titles, rows = table, ["source"], news_rows(table, need_target=False)
        cells = [[row.source] if isinstance(row, Row) else [] for row in rows]
    else:
        path, titles, rows, cells = _read_table(data, table, list(headers), names, columns, vocabulary)
    inputs = Inputs(titles, [], [], [])
    skipped: list[Skipped] = []
    for row, own in zip(prepare_rows(rows, data.preparation, keep_all=True), cells, strict=True):
        if isinstance(row, Skipped):
            skipped.append(row)
        elif gap := gap_in(data, row, need_target=False):
            skipped.append(gap)
        else:
            inputs.cells.append((own + [""] * len(titles))[: len(titles)])
            inputs.lines.append(row.line)
            inputs.sources.append(source_of(data, path, row))
    report_skipped(path, len(inputs.lines), skipped, "give --columns")
    if vocabulary:
        spell = _speller(_known_symbols(vocabulary), are_letters=not data.source_separator)
        spell_tags = _speller(vocabulary["tags"], are_letters=False)
        inputs.sources[:] = [Source(spell(symbols), spell_tags(tags)) for symbols, tags in inputs.sources]
    return inputs


def report_unseen(inputs: Inputs, vocabulary: Mapping[str, list[str]], name: str) -> list[bool]:
    """Warns of tags and symbols that training never saw, and says which rows have such a tag."""
    tags = set(vocabulary["tags"])
    _warn(name, "tag", tags, inputs.lines, [source.tags for source in inputs.sources])
    symbols = set(_known_symbols(vocabulary))
    _warn(name, "symbol", symbols, inputs.lines, [source.symbols for source in inputs.sources])
    return [not tags.issuperset(source.tags) for source in inputs.sources]


def _read_table(
    data: DataFormat,
    table: Path | pl.DataFrame,
    headers: Sequence[str],
    names: Mapping[str, str],
    columns: Sequence[str] | None,
    vocabulary: Mapping[str, list[str]],
) -> tuple[Path, list[str], list[Row | Skipped], list[list[str]]]:
    needed = [role for role in ("source", "tags") if role in data.columns]
    if headers and not names:
        names = dict(zip(data.columns, headers[0].split("\t"), strict=False))
    own_source = set(headings.names([names.get("source", "")]))

    def by_name(cells: Sequence[str]) -> list[str]:
        """The roles, if this row is a header that names the columns that we need."""
        roles = roles_named(cells, names)
        # One usual name alone is as likely a word.
        is_sure = sum(map(bool, roles)) > 1 or own_source & set(headings.names(cells))
        # A spec with `header` may mean to go from form to lemma.
        is_by_place = data.header and not names and sorted(roles) == sorted(data.columns)
        return roles if is_sure and set(needed) <= set(roles) and not is_by_place else []

    given = checked_columns(columns, needed) if columns else []
    shape = data.model_copy(update={"columns": given or data.columns})
    path, separator, padded = open_sheet(table, shape, False, by_name)
    lines = list(trimmed(padded))
    sample = lines[:SAMPLE_LINES]
    body = [cells for _, cells in sample]
    # A frame's names are its header, whatever they are.
    start = next(
        (place for place, cells in enumerate(body[: TITLE_ROWS + 1]) if not separator or by_name(cells)), None
    )
    named = [] if start is None else by_name(body[start])
    if not (roles := given or named):
        roles = _by_place(data, body[not separator :], vocabulary.get("tags", []))
        check_tag_column(path, sample, roles, data.tag_separator)
    roles = [role if role in data.columns else "ignore" for role in roles]
    fewest = required_width([role if role in needed else "ignore" for role in roles])
    own_headers = forms_of_headers(headers, data, need_target=False)
    if start is not None and (all(named) or not separator):
        own_headers.add(headings.names(body[start]))
    if start is not None and named:
        roles += ["ignore"] * (len(body[start]) - len(roles))
    if start is None and body and fewest > 1 and not data.header:
        first = next((place for place, cells in enumerate(body) if filled(cells) >= fewest), 0)
        start = first if header_signs(body[first], body[first + 1 :], roles) else None
    if start is None:
        top = find_top(path, sample, data, roles, fewest, own_headers)
    else:
        top = top_at(path, lines, start, is_header=True)
    rows = list(rows_under(top, lines, roles, fewest, own_headers))

    cells = dict(padded)
    kept = [cells[row.line] if isinstance(row, Row) else [] for row in rows]
    titles = top.header[1][: filled(top.header[1])] if top.header else []
    width = max([fewest, *map(filled, kept)])
    titles += ["" if role == "ignore" else role for role in roles[len(titles) : width]]
    return path, unique_titles(titles), rows, kept


def _by_place(data: DataFormat, rows: Sequence[list[str]], known_tags: Sequence[str]) -> list[str]:
    """The task's columns, less the answers if the rows lack them, or with the tags before the answers."""

    def has_tags(place: int) -> bool:
        lists = (cell.split(data.tag_separator) for cell in column(rows, place))
        return most(tags[0] in known_tags or (len(tags) > 1 and data.tag_separator != " ") for tags in lists)

    roles: list[str] = list(data.columns)
    width = required_width(roles)
    is_short = most(filled(cells) < width for cells in rows)
    if roles == ["source", "target", "tags"] and (is_short or has_tags(1)) and not has_tags(2):
        return ["source", "tags", "target"]
    if is_short and roles[width - 1] != "target":
        roles.remove("target")
    return roles


def unique_titles(titles: Iterable[str]) -> list[str]:
    unique: list[str] = []
    for place, title in enumerate(titles, start=1):
        name = title or f"column{place}"
        while name in unique:
            name += f"_{place}"
        unique.append(name)
    return unique


def _known_symbols(vocabulary: Mapping[str, list[str]]) -> list[str]:
    """The pointer-generator has one alphabet for both sides."""
    return vocabulary["source" if "source" in vocabulary else "symbols"]


def _speller(known: Sequence[str], are_letters: bool) -> Callable[[Symbols], Symbols]:
    """Gives symbols the Unicode form that they had in training."""
    nfc, nfd = (partial(unicodedata.normalize, form) for form in ("NFC", "NFD"))
    if not are_letters:
        spellings = {nfc(symbol): symbol for symbol in known} | {symbol: symbol for symbol in known}
        return lambda symbols: tuple(spellings.get(one) or spellings.get(nfc(one), one) for one in symbols)
    # Training was in NFD if it has marks or Korean vowels that could compose, but no composed letter.
    parts = [one for one in known if unicodedata.category(one)[0] == "M" or "\u1160" < one < "\u1200"]
    composes = any(len(nfc(letter + part)) == 1 for part in parts for letter in known)
    form = nfd if composes and all(nfd(letter) == letter for letter in known) else nfc
    # NFC takes some letters apart, such as those of Hindi with a nukta.
    swaps = {nfc(letter): letter for letter in known if not set(nfc(letter)) <= set(known)}
    swaps |= {} if "\xa0" in known else {"\xa0": " "}

    def spell(symbols: Symbols) -> Symbols:
        text = form("".join(symbols))
        for unseen, letter in swaps.items():
            text = text.replace(unseen, letter)
        return tuple(text)

    return spell


def _warn(name: str, noun: str, known: set[str], lines: Sequence[int], rows: Sequence[Symbols]) -> None:
    by_case = {symbol.casefold(): symbol for symbol in sorted(known)}

    def shown(symbol: str) -> str:
        other = by_case.get(symbol.casefold())
        return f"{symbol!r} (did you mean {other!r}?)" if other else repr(symbol)

    found: dict[str, dict[int, None]] = {}
    for line, symbols in zip(lines, rows, strict=True):
        for symbol in symbols:
            if symbol not in known:
                found.setdefault(symbol, {})[line] = None
    by_lines: dict[tuple[int, ...], list[str]] = {}
    for symbol, where in found.items():
        by_lines.setdefault(tuple(where), []).append(symbol)
    groups = list(by_lines.items())
    if len(groups) > _LISTED_GROUPS:
        groups = [(tuple(sorted({line for where in by_lines for line in where})), list(found))]
    for numbers, unseen in groups:
        logger.warning(
            "%s: training never saw the %s %s, in %s: line %s.",
            name,
            noun + "s" * (len(unseen) > 1),
            ", ".join(map(shown, unseen)),
            counted(len(numbers), "row"),
            _spans(numbers),
        )


def _spans(numbers: Sequence[int]) -> str:
    """`2-5, 9`"""
    runs = (
        [number for _, number in run] for _, run in groupby(enumerate(numbers), lambda one: one[1] - one[0])
    )
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
