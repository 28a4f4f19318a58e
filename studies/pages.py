"""Writing results into a study's page: each `<!-- NAME -->` block gets the table of that name."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import polars as pl

import replay
from analysis import statistics
from analysis.tables.formats import render

_BLOCK = re.compile(r"<!-- ([\w-]+) -->\n.*?<!-- end -->", re.DOTALL)

Row = dict[str, str | int]


def import_curves(warehouse: Path) -> Path:
    """Those of the replication and of the averaging study, whose pages each quote the other's."""
    replay.import_logs(warehouse=warehouse, bundled=True, bundled_study=["averaging", "tuning"])
    return warehouse


def filled(page: Path, tables: Mapping[str, Callable[[Path], list[Row]]], warehouse: Path) -> str:
    def block(match: re.Match[str]) -> str:
        table = render(pl.DataFrame(tables[match[1]](warehouse)), "markdown")
        return f"<!-- {match[1]} -->\n{table}<!-- end -->"

    return _BLOCK.sub(block, page.read_text(encoding="utf-8"))


def percent(value: float | None) -> str:
    return "" if value is None else f"{100 * value:.1f}"


def points(value: float | None) -> str:
    return "" if value is None else f"{100 * value:+.1f}".replace("-", "−")


def interval(low: float | None, high: float | None) -> str:
    return "" if low is None else f"{points(low)} to {points(high)}"


def interval_of(differences: pl.Series) -> str:
    if len(differences) < statistics.MIN_LANGUAGES or not differences.to_numpy().any():
        return ""
    return interval(*statistics.over_languages(differences.to_numpy())[:2])
