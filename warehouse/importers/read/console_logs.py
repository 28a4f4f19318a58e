"""Logs that are a program's console output, with the scores among its other messages."""

import re
from collections.abc import Iterator
from pathlib import Path

from .log_file import LogFile

FILES = ("*.log", "*.out", "log.txt", "train.log")
# Settings, the model and a first epoch's progress come before the first score.
_SEARCHED_CHARACTERS = 8 << 20
_TABLES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson"}


def mentions(file: LogFile, pattern: re.Pattern[str]) -> bool:
    if file.path.suffix.lower() in _TABLES:
        return False
    with file.open() as text:
        return bool(pattern.search(_plain(text.read(_SEARCHED_CHARACTERS))))


def plain_lines(file: LogFile) -> Iterator[tuple[int, str]]:
    return ((line, _plain(text)) for line, text in file.lines())


def _plain(text: str) -> str:
    """Without a terminal's codes for colour and cursor, or the no-break spaces of a web page."""
    return re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", text).replace("\N{NO-BREAK SPACE}", " ")


def located(checkpoint: str, file: LogFile) -> str:
    """A log names its checkpoints from the folder where training ran, which it does not name."""
    starts = file.path.absolute().parents
    candidates = [*(start / checkpoint for start in starts), starts[0] / Path(checkpoint).name]
    return next((str(path.resolve()) for path in candidates if path.is_file()), checkpoint)
