"""Append-only files of events. A line is a CRC, a space and one JSON object, whose `v` is its format.

An event has happened once its whole line is on disk. A reader stops at the first line that is torn or
damaged, and the next writer cuts the file there.
"""

import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import DamagedFile, ReplayError
from ..changes import Change
from ..files import sync, write_durably
from ..layout import FORMAT, require_known_format

Event = dict[str, Any]
CRC_LENGTH = 8
# How the lines of epochs begin, in format 1 and since.
_EPOCH = (b'{"event":"epoch","epoch":', *(b'{"event":"epoch","v":%d,' % v for v in range(2, FORMAT + 1)))


class Line(NamedTuple):
    start: int
    end: int
    crc: str
    payload: bytes

    def event(self) -> Event:
        event = dict(json.loads(self.payload))
        require_known_format(event.get("v", 1))
        return event

    @property
    def is_epoch(self) -> bool:
        """Found without parsing the line, which may be long."""
        return self.payload.startswith(_EPOCH)


def unknown(event: Event) -> ReplayError:
    return ReplayError(f"A newer version of replay wrote to this warehouse ({event['event']!r}). Upgrade it.")


@contextmanager
def interpreting(path: Path) -> Iterator[None]:
    """Names the journal if a line has the right CRC, and still makes no sense."""
    try:
        yield
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise DamagedFile(f"{path} is damaged ({error!r:.80}). Restore it, or move it away.") from None


def _crc(payload: bytes) -> bytes:
    return b"%08x" % zlib.crc32(payload)


def encode(event: Event) -> bytes:
    text = json.dumps(
        {"event": event["event"], "v": FORMAT} | event, ensure_ascii=False, separators=(",", ":")
    )
    # A file name in an error's text need not be Unicode.
    payload = text.encode(errors="replace")
    return _crc(payload) + b" " + payload + b"\n"


def read_lines(path: Path) -> Iterator[Line]:
    """The sound lines. A missing file has none."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return
    with file:
        start = 0
        for raw in file:
            crc, payload = raw[:CRC_LENGTH], raw[CRC_LENGTH + 1 : -1]
            if not raw.endswith(b"\n") or crc != _crc(payload):
                return
            yield Line(start, start + len(raw), crc.decode(), payload)
            start += len(raw)


def read_events(path: Path) -> Iterator[Event]:
    with interpreting(path):
        yield from (line.event() for line in read_lines(path))


def sound_bytes(path: Path) -> int:
    return max((line.end for line in read_lines(path)), default=0)


def is_damaged(path: Path, sound: int) -> bool:
    """Whether a finished line is unreadable. An unfinished last line is only a write cut short."""
    try:
        with path.open("rb") as file:
            file.seek(sound)
            raw = file.readline()
    except FileNotFoundError:
        return False
    return raw.endswith(b"\n") and raw[:CRC_LENGTH] != _crc(raw[CRC_LENGTH + 1 : -1])


def damaged_copy(path: Path, sound: int) -> Path:
    """Where a damaged journal is kept. What follows the damage may still be of use to its owner."""
    return path.with_name(f"{path.name}.damaged-at-{sound}")


def append(path: Path, events: Iterable[Event], *, all_or_none: bool = False) -> None:
    """The caller holds the commit lock. With `all_or_none`, a damaged journal is begun afresh."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(JournalWriter(path, all_or_none=all_or_none)) as journal:
        for event in events:
            journal.append(event)


def append_in(change: Change, path: Path, events: Iterable[Event], *, all_or_none: bool = False) -> None:
    """Add the events when the change is committed."""
    change.require_unchanged(path)
    sound = sound_bytes(path)
    if all_or_none and is_damaged(path, sound):
        change.remove(path, kept_as=damaged_copy(path, sound))
        sound = 0
    elif is_damaged(path, sound):
        raise DamagedFile(
            f"{path} is damaged after byte {sound}. Restore it from a copy; nothing was changed."
        )
    content = path.read_bytes()[:sound] if sound else b""
    change.stage(path).write_bytes(content + b"".join(map(encode, events)))


class JournalWriter:
    """Appends events durably. The caller holds the lock that makes it the only writer."""

    def __init__(self, path: Path, *, all_or_none: bool = False) -> None:
        self._end = sound_bytes(path)
        if is_damaged(path, self._end):
            write_durably(damaged_copy(path, self._end), path.read_bytes())
            self._end = 0 if all_or_none else self._end
        self._file = path.open("ab", buffering=0)
        if os.fstat(self._file.fileno()).st_size != self._end:
            self._file.truncate(self._end)
        if not self._end:
            for folder in path.parents[:3]:
                sync(folder)

    def append(self, event: Event) -> None:
        line = encode(event)
        written = 0
        try:
            while written < len(line):
                written += self._file.write(line[written:])
            os.fsync(self._file.fileno())
        finally:
            # A reader may already have seen a whole line, so only half a line is taken back.
            size = os.fstat(self._file.fileno()).st_size
            if size == self._end + len(line):
                self._end = size
            else:
                self._file.truncate(self._end)

    def close(self) -> None:
        self._file.close()
