"""DuckDB takes ten times as long to start as to attach a file, and a test may open its warehouse often.

So the product's connections attach the file to a DuckDB that an earlier one has finished with. The file is
locked, read, written and closed as usual. That DuckDB has one thread, since tests run side by side.
"""

import os
from contextlib import suppress
from pathlib import Path

import duckdb
import pytest

from replay.sql_text import literal

# Parts of the ids of the tests in which DuckDB starts as it does for users.
AFRESH = (
    *("/database/", "/maintenance/", "/recording/", "test_faults.py", "test_interrupts.py"),
    *("released_one[view runs]", "test_the_warehouse_opens_whole"),  # each release's own file
    "test_replication.py",  # real curves, on all threads
)

_AFTER_WRITING = "DETACH DATABASE IF EXISTS old; RESET memory_limit; RESET temp_directory; SET threads = 1"

_start = duckdb.connect
_idle = []


class _Attached:
    def __init__(self, engine, path, read_only):
        self._engine, self._read_only = engine, read_only
        mode = "READ_ONLY" if read_only else "READ_WRITE"
        engine.execute(f"ATTACH {literal(str(path))} AS warehouse ({mode})")
        self._db = self.cursor()

    def __getattr__(self, name):
        return getattr(self._db, name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def cursor(self):
        return self._engine.cursor().execute("USE warehouse")

    def close(self):
        engine, self._engine = self._engine, None
        if engine:
            self._db.close()
            engine.execute("DETACH warehouse")
            with suppress(duckdb.NotImplementedException):  # One that has spilled keeps its folder for that.
                if not self._read_only:
                    engine.execute(_AFTER_WRITING)
                _idle.append(engine)


def _connect(database=":memory:", read_only=False, config=None):
    is_afresh = any(part in os.environ.get("PYTEST_CURRENT_TEST", "") for part in AFRESH)
    if is_afresh or not (isinstance(database, Path) and config):
        return _start(database, read_only, config or {})
    try:
        return _Attached(
            _idle.pop() if _idle else _start(config=config | {"threads": 1}), database, read_only
        )
    except duckdb.Error:  # Let the product see the error that it would get.
        return _start(database, read_only, config)


@pytest.fixture(scope="session", autouse=True)
def _duckdb_starts_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(duckdb, "connect", _connect)
        yield
