"""Connecting to a DuckDB file, and saying in plain words why that or a query failed."""

import re
import subprocess
import sys
import time
from pathlib import Path

import duckdb

from ..errors import WarehouseLocked
from ..interrupts import watched
from . import schema

# DuckDB has no class of error for either, and finds a bad block only when a query reads it.
_NO_ROOM = re.compile("No space left on device|Disk quota exceeded|File too large")
_DAMAGE = re.compile(r"Corrupt database file|Could not read (enough|all) bytes from file .*warehouse\.duckdb")
_COPY = "import shutil, sys; shutil.copyfile(*sys.argv[1:])"
_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "storage_compatibility_version": schema.STORAGE_VERSION,
    "autoinstall_known_extensions": False,
}


class Unreadable(Exception):
    """The file does not open as a database."""


def connect(path: Path, *, read_only: bool, patience: float = 0) -> duckdb.DuckDBPyConnection:
    deadline = time.monotonic() + patience
    while True:
        try:
            db = watched(duckdb.connect(path, read_only=read_only, config=_CONFIG))
        except duckdb.ConnectionException:
            holder = "this Python process"
        except (duckdb.IOException, duckdb.SerializationException) as error:
            if lack_of_room(error):
                raise
            holder = _lock_holder(str(error))
        else:
            db.execute("SET enable_progress_bar = false")
            return db
        if time.monotonic() >= deadline:
            raise WarehouseLocked(f"{path} is held open by {holder}. Close that connection and try again.")
        time.sleep(0.02)


def lack_of_room(error: BaseException) -> str | None:
    found = _NO_ROOM.search(str(error)) if isinstance(error, duckdb.Error | OSError) else None
    return found[0] if found else None


def is_damage(error: BaseException) -> bool:
    return isinstance(error, Unreadable) or (
        isinstance(error, duckdb.Error) and bool(_DAMAGE.search(str(error)))
    )


def parts(path: Path) -> list[Path]:
    """The database's log and its file. Removed in this order, a log is never left beside another file."""
    return [path.with_name(f"{path.name}.wal"), path]


def copy(source: Path, target: Path) -> None:
    for original, copied in zip(parts(source), parts(target), strict=True):
        if original.exists():
            # The holder may be this very process, and closing any handle on a file frees a POSIX lock on it.
            copying = subprocess.run([sys.executable, "-Ic", _COPY, original, copied], capture_output=True)
            if copying.returncode:
                reason = copying.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise WarehouseLocked(f"{original} cannot be updated in place, nor copied: {reason}")


def _lock_holder(message: str) -> str:
    if holder := re.search(r"(?:lock is held in|already open in)\s+(.*?\(PID \d+\))", message):
        return holder[1]
    if "Could not set lock" in message:
        return "another process"
    raise Unreadable(message)
