"""A frame as text: aligned columns, CSV, JSON, Markdown or LaTeX. Whatever a cell holds stays text."""

import json
import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import polars as pl

from .numbers import undusted

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_PLAIN_NUMBER = r"^[+-]?\d+(\.\d+)?$"
# Control characters and direction overrides could move the cursor or reorder a row.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def render(frame: pl.DataFrame, format: str, decimals: int | None = 4) -> str:
    """CSV and JSON keep every digit. The others show `decimals` places, or all that matter with None."""
    if format == "json":
        return _json(frame)
    if format == "csv":
        return _csv(frame)
    columns = [[visible(column.name), *_cells(column, decimals)] for column in frame]
    numeric = [kind.is_numeric() for kind in frame.dtypes]
    if format == "latex":
        from .latex import tabular  # Slow to import.

        return tabular(columns, numeric)
    if format == "markdown":
        return piped([list(map(markdown_text, column)) for column in columns], numeric)
    return aligned(columns, numeric)


def width(column: pl.Series, decimals: int = 4) -> int:
    """When it is aligned."""
    return max(map(_width, (visible(column.name), *_cells(column.unique(), decimals))))


def _json(frame: pl.DataFrame) -> str:
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    columns = [
        column.to_list()
        if column.dtype in (pl.String, pl.Int64, pl.Boolean)
        else map(_plain, column.to_list())
        for column in frame
    ]
    names = frame.columns
    rows = [encode(dict(zip(names, row, strict=True))) for row in zip(*columns, strict=True)]
    return "[\n" + ",\n".join(rows) + "\n]\n" if rows else "[]\n"


def _plain(value: Any, number: Callable[[float], float] = float) -> Any:
    """The value as JSON can hold it: NaN and the infinities become null."""
    if isinstance(value, float):
        return number(value) if math.isfinite(value) else None
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, list):
        return [_plain(item, number) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item, number) for key, item in value.items()}
    return value


def _nested_text(value: Any, number: Callable[[float], float] = float) -> str:
    return json.dumps(_plain(value, number), ensure_ascii=False, default=str)


def _csv(frame: pl.DataFrame) -> str:
    columns = []
    for column in frame:
        if column.dtype.is_nested():
            texts = [None if value is None else _nested_text(value) for value in column.to_list()]
            column = pl.Series(column.name, texts, pl.String)
        elif column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = _defused(column.cast(pl.String))
        columns.append(column)
    header = pl.DataFrame([_defused(pl.Series(frame.columns, dtype=pl.String)).to_list()], orient="row")
    return header.write_csv(include_header=False) + pl.DataFrame(columns).write_csv(include_header=False)


def _defused(texts: pl.Series) -> pl.Series:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    risky = texts.str.contains(_FORMULA) & ~texts.str.contains(_PLAIN_NUMBER)
    return ("'" + texts).zip_with(risky.fill_null(False), texts).alias(texts.name)


def _cells(column: pl.Series, decimals: int | None) -> list[str]:
    if column.dtype.is_nested():
        return ["" if value is None else visible(_nested_text(value, undusted)) for value in column.to_list()]
    show: Callable[[Any], str] = visible
    if column.dtype.is_float():
        show = (lambda value: str(undusted(value))) if decimals is None else _number_format(column, decimals)
    elif column.dtype == pl.Boolean:
        show = {True: "yes", False: "no"}.__getitem__
    values = column.to_list()
    # Long columns repeat themselves, so each distinct value is written once.
    shown = {value: "" if value is None else show(value) for value in set(values)}
    return list(map(shown.__getitem__, values))


def _number_format(column: pl.Series, decimals: int) -> Callable[[float], str]:
    """The same number of places all down a column. What is not zero never shows as zero."""
    finite = column.filter(column.is_finite())
    enough = (places for places in range(decimals) if (finite.round(places) == finite).all())
    places = next(enough, decimals) if (finite.abs() > 1).any() else decimals
    smallest = 0.5 * 10.0**-places

    def show(value: float) -> str:
        return f"{value:.1e}" if 0 < abs(value) < smallest or abs(value) >= 1e15 else f"{value:z.{places}f}"

    return show


def visible(value: Any) -> str:
    return _INVISIBLE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(value))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # Slow to import.

    return cell_len(text)


def _padded(cells: list[str], right: bool, least: int = 0) -> list[str]:
    widths = {cell: _width(cell) for cell in set(cells)}
    widest = max(least, *widths.values())
    gaps = {cell: " " * (widest - width) for cell, width in widths.items()}
    padded = {cell: gap + cell if right else cell + gap for cell, gap in gaps.items()}
    return list(map(padded.__getitem__, cells))


def aligned(columns: list[list[str]], numeric: list[bool]) -> str:
    header, *rows = zip(*map(_padded, columns, numeric), strict=True)
    rule = ["-" * _width(name) for name in header]
    return "".join("  ".join(row).rstrip() + "\n" for row in (header, rule, *rows))


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)


def piped(escaped: list[list[str]], numeric: list[bool]) -> str:
    header, *rows = zip(
        *(_padded(cells, right, 3) for cells, right in zip(escaped, numeric, strict=True)), strict=True
    )
    rule = [
        "-" * (len(name) - 1) + (":" if right else "-") for name, right in zip(header, numeric, strict=True)
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))
