"""Writing a file so that a crash leaves the old one or the new one, and noticing that one has changed."""

import os
from pathlib import Path


def write_durably(path: Path, *pieces: bytes | memoryview) -> None:
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync(path.parent)


def sync(path: Path) -> None:
    """Put a file on disk, or a folder: a rename is durable only once its folder is."""
    # Windows cannot open a folder, and has no need to.
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def stamp(path: Path | str) -> str | None:
    """Changes whenever the file is written. None if there is no file."""
    try:
        found = os.stat(path)  # noqa: PTH116 (Making a Path costs more than the call, thousands of times.)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return f"{found.st_size} {found.st_mtime_ns}"
