"""Making a table fit a terminal, by leaving out the columns that a reader misses least."""

import re

import polars as pl

from ..own import tables
from .output import WIDTH

# These go first, and only where one value fills them.
_LABELS = ("metric", "select_on", "task", "seed", "runs", "language", "status")
_SPARE = (
    "reason", "checkpoint", "asked_(epoch|step)", "regret", "gained|lost", "(epoch|step)_sd",
    "draws", "stopped_at", "mcnemar_p.*", "members", "(score|seed|draw)_sd",
)  # fmt: skip


def fits(frame: pl.DataFrame, widths: dict[str, int] | None = None) -> bool:
    return sum((widths[column.name] if widths else tables.width(column)) + 2 for column in frame) - 2 <= WIDTH


def narrowed(frame: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """What is left, and what to tell the reader. Scores stay, and so does what tells one row from another."""
    alike, dropped, widths = [], [], {column.name: tables.width(column) for column in frame}
    for name in _LABELS:
        is_alike = name in frame.columns and frame[name].n_unique() == 1
        if is_alike and (name != "status" or frame[name][0] == "ok") and not fits(frame, widths):
            alike.append(f"{name} {tables.visible(frame[name][0])}")
            frame = frame.drop(name)
    for pattern in (*_SPARE, *["p_value"] * ("p_uncorrected" in frame.columns)):
        if (names := [name for name in frame.columns if re.fullmatch(pattern, name)]) and not fits(
            frame, widths
        ):
            dropped += names
            frame = frame.drop(names)
    said = [f"Every row has {', '.join(alike)}."] * bool(alike) + [
        f"--wide adds {', '.join(dropped)}."
    ] * bool(dropped)
    return frame, " ".join(said)
