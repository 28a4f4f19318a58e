"""Printing a table in the format that the user asked for."""

import io
import re
import sys
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    import polars as pl

    from ..own import verdict

WIDTH = 80


def print_table(frame: "pl.DataFrame", format: str = "table", *, decimals: int | None = 4) -> None:
    """CSV and JSON are never rounded. The others show `decimals` places, or all that matter with None."""
    from ..own import tables

    print_text(tables.render(frame, str(format), decimals))


def print_for_reading(frame: "pl.DataFrame", format: str, wide: bool) -> None:
    from .narrowing import narrowed

    frame, said = narrowed(frame) if format == "table" and not wide else (frame, "")
    print_table(frame, format)
    if said:
        print_text(said + "\n", sys.stderr)


def print_answers(answers: Sequence["verdict.Answer"], wide: bool = False) -> None:
    """For each task a table, and the verdict under it."""
    from ..own import tables
    from . import display

    screens = []
    for answer in answers:
        table = _fitted(answer.columns) if answer.columns else ""
        if wide:
            table = tables.render(display.comparison(answer.summary), "table")
        texts = (f"{answer.task}: {answer.subject}", answer.headline, *answer.paragraphs)
        title, *words = (wrapped(tables.visible(text)) for text in texts)
        screens.append(f"{title}{table}\n{''.join(words)}")
    print_text("\n".join(screens))


def _fitted(columns: list[list[str]]) -> str:
    """Where room is short, p goes, since the interval says as much. Scores and differences never do."""
    from ..own import tables

    columns = [list(map(tables.visible, column)) for column in columns]
    table = tables.aligned(columns, [column[0] not in ("policy", "dev set") for column in columns])
    fits = len(table.splitlines()[1]) <= WIDTH  # The rule under the headings has the table's width.
    if fits or columns[-1][0] in ("score", "delta"):
        return table
    without_p = [column for column in columns if column[0] != "p alone"]
    return _fitted(without_p if without_p != columns else columns[:-1])


def wrapped(text: str) -> str:
    """A p stays on the line of its value."""
    joined = re.sub(r"\bp ([<=]) ", "p\0\\1\0", text)
    lines = textwrap.fill(joined, WIDTH, break_long_words=False, break_on_hyphens=False)
    return lines.replace("\0", " ") + "\n"


def print_text(text: str, stream: TextIO | None = None) -> None:
    """As UTF-8 whatever the locale, since names come in every script."""
    stream = stream or sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding="utf-8", errors=stream.errors)
    stream.write(text)
    stream.flush()
