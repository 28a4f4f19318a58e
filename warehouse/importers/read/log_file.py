"""What a format is given, and what it declares."""

import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

import polars as pl

from ...errors import ReplayError
from .names import Vocabulary
from .table import NotALog, Record, Table

_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or an archive. Save or unpack it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook. Save it as CSV",
    b"\x1f\x8b": "compressed. Unpack it first",
}


@dataclass
class LogFile:
    """A file to import. What several formats look at is read only once."""

    path: Path
    encoding: str | None
    vocabulary: Vocabulary
    named: bool = True  # by the user, and not just found in a folder

    @cached_property
    def first_bytes(self) -> bytes:
        with self.path.open("rb", buffering=0) as file:
            return file.read(16)

    def open(self) -> TextIO:
        for signature, what in _NOT_TEXT.items():
            if self.first_bytes.startswith(signature):
                raise NotALog(f"{self.path} is {what}.")
        return self.path.open(encoding=self.encoding or json.detect_encoding(self.first_bytes))

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, with their numbers."""
        with self.open() as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())

    @cached_property
    def first_text(self) -> str:
        with self.open() as file:
            return file.read(4096).lstrip()

    @cached_property
    def is_json_lines(self) -> bool:
        if self.first_text.startswith(("{\n", "[\n")):
            return False
        lines = self.lines()
        with suppress(json.JSONDecodeError, StopIteration):
            return json.loads(next(lines)[1]) is not None and any(lines)
        return False

    @cached_property
    def json_object(self) -> dict[str, Any]:
        """Empty unless the whole file is one JSON object."""
        if self.first_text.startswith("{") and not self.is_json_lines:
            with self.open() as file, suppress(json.JSONDecodeError):
                return dict(json.load(file))
        return {}

    def resembles_a_log(self) -> bool:
        """Whether a file that cannot be read has an epoch or step in its header, or in several records."""
        with self.path.open(encoding=json.detect_encoding(self.first_bytes), errors="replace") as file:
            head = file.read(1 << 16)
        is_json = bool(re.match(r"\s*[{\[]", head))
        names = re.findall(r'"([^"]+)"\s*:', head) if is_json else re.split(r'[,;|\t\n"]', head[:4096])
        return any(
            count > is_json and self.vocabulary.counts_time(name) for name, count in Counter(names).items()
        )

    def json_lines(self) -> Iterator[Record]:
        for number, line in self.lines():
            try:
                record = json.loads(line)
            except json.JSONDecodeError as error:
                if line.endswith("\n"):
                    raise self.error(
                        number, f"not valid JSON ({error.msg}). Mend or remove that line."
                    ) from None
                self.warn("ends in a line that is cut short, which is left out.")
                return
            if not isinstance(record, dict):
                raise NotALog(f"{self.path}, line {number}: each line must be a JSON object.")
            yield number, record

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns what libraries raise at a bad file into a message that names it."""
        try:
            yield
        except UnicodeError:
            raise ReplayError(
                f"{self.path} is not {self.encoding or 'UTF-8'} text. Save it as UTF-8, or name its "
                "encoding, as in --encoding cp1252."
            ) from None
        except RecursionError:
            raise NotALog(f"{self.path} is nested too deeply to be a log.") from None
        except pl.exceptions.PolarsError as error:
            raise ReplayError(f"Cannot read {self.path}: {str(error).splitlines()[0]}") from None

    def error(self, line: int, problem: str) -> ReplayError:
        return ReplayError(f"{self.path}, line {line}: {problem}")

    def warn(self, problem: str) -> None:
        logging.getLogger(__name__).warning("%s %s", self.path, problem)


class Turn(IntEnum):
    """When a format is asked. The first to recognise a file reads it."""

    BINARY = 1  # before the file is opened as text
    ONE_TOOL = 2
    ANY_JSON = 3
    ANY_TEXT = 4


@dataclass(frozen=True)
class Together:
    """For a format whose runs draw on each other's files. It is given all that the import found."""

    read: Callable[[list[LogFile]], Iterable[Table]]


@dataclass(frozen=True)
class Format:
    # What a folder search picks up, in any letter case. A name with no `*` is one that the tool gives every
    # run's log, so the run is named after its folder. Of a log in many files, name one and read the rest.
    files: tuple[str, ...]
    recognises: Callable[[LogFile], bool]
    read: Callable[[LogFile], Table] | Together
    turn: Turn = Turn.ONE_TOOL
