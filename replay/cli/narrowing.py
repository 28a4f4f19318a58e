"""Making a table fit a terminal, by leaving out the columns that a reader misses least."""

import re
from collections.abc import Iterable

import polars as pl

from ..own import tables
from .output import WIDTH

# These go first, and only where one value fills them.
_LABELS = ("metric", "select_on", "task", "seed", "runs", "language", "status")
_SPARE = (
    "reason", "checkpoint", "asked_(epoch|step)", "regret", "gained|lost", "(epoch|step)_sd",
    "draws", "stopped_at", "mcnemar_p.*", "members", "(score|seed|draw)_sd",
)  # fmt: skip


def fits(frame: pl.DataFrame) -> bool:
    return _have_room(map(tables.width, frame))


def _have_room(widths: Iterable[int]) -> bool:
    return sum(width + 2 for width in widths) - 2 <= WIDTH


def narrowed(frame: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """What is left, and what to tell the reader. Scores stay, and so does what tells one row from another."""
    widths = {column.name: tables.width(column) for column in frame}

    def is_too_wide() -> bool:
        return not _have_room(widths[name] for name in frame.columns)

    alike, dropped = [], []
    for name in _LABELS:
        is_alike = name in frame.columns and frame[name].n_unique() == 1
        if is_alike and (name != "status" or frame[name][0] == "ok") and is_too_wide():
            alike.append(f"{name} {tables.visible(frame[name][0])}")
            frame = frame.drop(name)
    for pattern in (*_SPARE, *["p_value"] * ("p_uncorrected" in frame.columns)):
        if (names := [name for name in frame.columns if re.fullmatch(pattern, name)]) and is_too_wide():
            dropped += names
            frame = frame.drop(names)
    said = [f"Every row has {', '.join(alike)}."] * bool(alike) + [
        f"--wide adds {', '.join(dropped)}."
    ] * bool(dropped)
    return frame, " ".join(said)
