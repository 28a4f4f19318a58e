"""Turning cells into numbers, however a program or a spreadsheet wrote them."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import polars as pl

from ...errors import ReplayError
from .table import LINE, Record, Table

_EMPTY = ["", "-", "--", "–", "—", "na", "n/a", "#n/a", "<na>", "null", "none"]
_LIST = r"(?s)^(tensor\(|array\()?[\[({].*[\])}]$"
_TENSOR = r"^(?:tensor|array|np\.float\d+)\(([^,\[\]]+)(?:,.*)?\)$"
_SURELY_DECIMAL = r"^[-+]?(0?{0}\d+|\d{{4,}}{0}\d+|\d[\d{1} ]*{0}(\d{{1,2}}|\d{{4,}})|\d+{0}\d+e[-+]?\d+)$"
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}({1}\d{{3}})+({0}\d*)?$"


class Numbers:
    """Converts the numeric columns of one table, and remembers the cells that held something else."""

    def __init__(self, table: Table, columns: list[str]) -> None:
        self._table, self._columns = table, columns
        self._decimal_mark: str | None = None
        self.lists: set[str] = set()
        self.unreadable: dict[str, tuple[int, str]] = {}  # column -> its first such line and cell

    def convert(self, chunk: pl.DataFrame) -> list[pl.Series]:
        converted, untidy = {}, []
        for name in self._columns:
            converted[name] = column = chunk.get_column(name)
            if (kind := column.dtype) == pl.Float64:
                continue
            if not kind.is_numeric() and kind != pl.String:
                if kind.is_nested():
                    self.lists.add(name)
                column = pl.repeat(None, len(column), dtype=pl.Float64, eager=True).alias(name)
            converted[name] = column.cast(pl.Float64, strict=False)
            if converted[name].null_count() > column.null_count():
                untidy.append(name)
        if untidy or self._decimal_mark == ",":
            texts = {name: _tidied(chunk[name]) for name in self._columns if chunk[name].dtype == pl.String}
            self._decimal_mark = self._decimal_mark or _decimal_mark(list(texts.values()))
            converted |= {name: self._parsed(text, chunk) for name, text in texts.items()}
        return list(converted.values())

    def refuse_unreadable(self, column: str) -> None:
        if column in self.unreadable:
            line, cell = self.unreadable[column]
            doubt = " Its comma may mark decimals or thousands." if "," in cell else ""
            raise ReplayError(
                f"{self._table.place(line)}: cannot read {cell[:60]!r} in column {column!r} "
                f"as a number.{doubt} Mend or empty that cell, or remove the row."
            )

    def _parsed(self, text: pl.Series, chunk: pl.DataFrame) -> pl.Series:
        is_list = text.str.contains(_LIST)
        if is_list.any():
            self.lists.add(text.name)
        digits = pl.col("text")
        if self._decimal_mark:
            mark, group = (",", r"\.") if self._decimal_mark == "," else (r"\.", ",")
            grouped = digits.str.contains(_GROUPED.format(mark, group))
            digits = pl.when(grouped).then(digits.str.replace_all(group, "")).otherwise(digits)
            digits = digits.str.replace(mark, ".")
        # Shifting the exponent gives exactly the number that the fraction's own digits would.
        digits = digits.str.replace("%$", "e-2")
        numbers = text.to_frame("text").select(digits.cast(pl.Float64, strict=False)).to_series()
        bad = (numbers.is_null() & ~text.is_in(_EMPTY) & ~is_list).arg_true()
        if len(bad):
            self.unreadable.setdefault(text.name, (chunk[LINE][bad[0]], chunk[text.name][bad[0]].strip()))
        return numbers.alias(text.name)


def unquoted(records: Iterable[Record]) -> list[Record]:
    """For a JSON format that works with its numbers: `"12"` is 12."""

    def number(cell: Any) -> Any:
        if isinstance(cell, str):
            with suppress(ValueError):
                if type(parsed := json.loads(cell)) in (int, float):
                    return parsed
        return cell

    return [(line, {name: number(cell) for name, cell in row.items()}) for line, row in records]


def _tidied(column: pl.Series) -> pl.Series:
    text = pl.first().str.strip_chars().str.strip_chars("\"'").str.to_lowercase()
    text = text.str.replace(_TENSOR, "$1").str.replace("−", "-")
    text = text.str.replace_all(r"(\d)[\s'’](\d{3}\b|%)", "$1$2")
    return column.to_frame().select(text).to_series()


def _decimal_mark(columns: list[pl.Series]) -> str | None:
    """The mark that the table's unambiguous numbers use. `1,234` alone could be either."""
    cells = pl.concat(columns).str.strip_suffix("%")
    if cells.str.contains(_SURELY_DECIMAL.format(r"\.", ",")).any():
        return "."
    return "," if cells.str.contains(_SURELY_DECIMAL.format(",", r"\.")).any() else None
