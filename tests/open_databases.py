"""DuckDB takes as long to start as to answer a small question, and a test may ask dozens.

It starts only once for a file that some connection still has open. So the file that was read last is kept
open, until it changes or anything but another such reader may want it.
"""

import subprocess
import threading
from pathlib import Path

import duckdb
import pytest


class _LastRead:
    def __init__(self):
        self._connect, self._lock = duckdb.connect, threading.RLock()
        self._db = self._asked = None

    def connect(self, database=":memory:", read_only=False, **options):
        if database == ":memory:":
            return self._connect(database, read_only, **options)
        file = Path(database).stat() if Path(database).exists() else None
        asked = database, read_only, options, file and (file.st_ino, file.st_size, file.st_ctime_ns)
        with self._lock:
            if asked != self._asked:
                self.close()
            db = self._connect(database, read_only, **options)
            if read_only and not self._db:
                self._db, self._asked = self._connect(database, read_only, **options), asked
        return db

    def close(self):
        with self._lock:
            if self._db:
                self._db.close()
            self._db = self._asked = None


@pytest.fixture(scope="module", autouse=True)
def _last_read_stays_open(request):
    """Not where locks, damage and several processes are the subject."""
    folder = request.path.parent.relative_to(Path(__file__).parent).as_posix()
    if folder.startswith(("warehouse", "trainers/sweep")) and folder != "warehouse/importers":
        yield
        return
    last, start = _LastRead(), subprocess.Popen.__init__

    def start_alone(*arguments, **options):
        last.close()
        start(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(duckdb, "connect", last.connect)
        patch.setattr(subprocess.Popen, "__init__", start_alone)
        yield
    last.close()
