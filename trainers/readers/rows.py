"""What a reader gives for each line of a file."""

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
    # A title or header, which is no sign of a damaged file.
    is_heading: bool = False
