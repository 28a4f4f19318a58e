"""Telling one training from another of the same name.

An epoch's mark is a hash over the checkpoints up to it, as they were first written, and over the scores and
predictions where there is no checkpoint. Pruning, adding a split and training on all leave it as it is.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..layout import RUN_JOURNAL
from . import lines

Marks = Mapping[int, str]

# Parsing a line would cost far more than hashing it. Quotes in users' text are escaped, and cannot match.
_EPOCH = re.compile(rb'"epoch":(-?\d+),')
_CHECKPOINT = re.compile(rb'"frame":\{.*?"sha256":"(\w+)"')


def read_marks(folder: Path) -> Marks:
    """A run without a journal has none."""
    parts: list[tuple[int, bytes]] = []
    seen: set[int] = set()
    for line in lines.read_lines(folder / RUN_JOURNAL):
        if line.is_epoch and (start := _EPOCH.search(line.payload)):
            epoch, end = int(start[1]), line.payload.rfind(b'"frame":')
            if checkpoint := _CHECKPOINT.match(line.payload, end):
                parts.append((epoch, checkpoint[1]))
            elif epoch not in seen:
                parts.append((epoch, line.payload[start.end() : end]))
            seen.add(epoch)
        elif (event := line.event())["event"] == "rewind":
            parts = [part for part in parts if part[0] < event["epoch"]]
            seen = {epoch for epoch, _ in parts}
    marks, running = {}, hashlib.sha256()
    for epoch, part in parts:
        running.update(part)
        marks[epoch] = running.hexdigest()
    return marks


def mark_of(epochs: Iterable[int], marks: Marks) -> str | None:
    """One mark for a set of checkpoints. None for a run without a journal."""
    joined = ",".join(marks.get(epoch, "") for epoch in epochs)
    return hashlib.sha256(joined.encode()).hexdigest()[:32] if marks else None
