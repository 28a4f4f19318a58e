"""What a reader gives for each line of a file."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Row(NamedTuple):
    """Cells without their padding. One that the file lacks is empty."""

    line: int
    source: str
    target: str
    tags: str = ""


class Skipped(NamedTuple):
    line: int
    reason: str
    # A title, a header or a row still to be labelled, which is no sign of a damaged file.
    is_expected: bool = False


def filled(cells: Sequence[str]) -> int:
    """The number of cells up to the last that holds text."""
    return max((place for place, cell in enumerate(cells, start=1) if cell.strip()), default=0)


def most(verdicts: Iterable[bool]) -> bool:
    """Whether over half hold. A file's layout is judged this way, so that a few odd rows cannot change it."""
    return sum(1 if verdict else -1 for verdict in verdicts) > 0
