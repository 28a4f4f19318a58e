"""What names a run, spelled once for Python and SQL."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

PHASES = ("main", "selection")  # A sweep adds fold1 and on.
HELDOUT = "heldout"  # the split of the training rows that a fold leaves out


def fold_number(phase: str) -> int | None:
    found = re.fullmatch("fold([1-9][0-9]*)", phase)
    return int(found[1]) if found else None


class RunKey(NamedTuple):
    task: str
    language: str
    seed: int
    phase: str
    config: str = ""  # empty where there was no search

    def __str__(self) -> str:
        config = f", config {self.config}" if self.config else ""
        return f"{self.task}/{self.language} (seed {self.seed}, {self.phase}{config})"


# The key's columns, for SELECT, USING, GROUP BY and PARTITION BY.
KEY = ", ".join(RunKey._fields)
# A condition that takes a RunKey as its parameters.
IS_KEY = " AND ".join(f"{column} = ?" for column in RunKey._fields)


def by_key(rows: Iterable[Sequence[Any]]) -> dict[RunKey, Sequence[Any]]:
    """The rows of `SELECT {KEY}, ...`, in order: each run's key -> its other columns."""
    width = len(RunKey._fields)
    return {RunKey(*row[:width]): row[width:] for row in rows}
