import re
from pathlib import Path

import duckdb

from warehouse.database import repository
from warehouse.exchange.overlap import drop_incoming, incoming_keys
from warehouse.keys import KEY, RunKey

DATABASE = Path(repository.__file__).parent
WAREHOUSE = DATABASE.parent


def test_only_the_repository_writes_stored_tables():
    with duckdb.connect() as db:
        repository.create_tables(db)
        tables = "|".join(name for (name,) in db.execute("SELECT table_name FROM duckdb_tables()").fetchall())
    write = re.compile(rf"\b(?:INTO|UPDATE|DELETE\s+FROM|TRUNCATE)\s+((?:{tables})\b|\{{\w*)")

    def writes(text):
        # A table named by a placeholder may be any of them, unless the file makes it a temporary one.
        return any(f"TEMP TABLE {name}" not in text for name in write.findall(text))

    writers = {
        path
        for package in ("analysis", "replay", "trainers", "warehouse")
        for path in (WAREHOUSE.parent / package).rglob("*")
        if path.suffix in (".py", ".sql") and writes(path.read_text(encoding="utf-8"))
    }
    assert writers == {DATABASE / "repository.py", *DATABASE.glob("load_*.sql")}


def test_incoming_runs_are_dropped_by_their_exact_key():
    labels = ['a"b', "a\\b", "ü 語", "null", "NULL", "[1, 2]", "1", "1.0", " a"]
    keys = [RunKey("t", label, seed, "main") for label in labels for seed in (2**62, 2**62 + 1)]
    with duckdb.connect() as db:
        db.execute(f"CREATE TABLE incoming AS FROM (VALUES ('', '', 0::BIGINT, '', '')) runs({KEY}) LIMIT 0")
        db.executemany("INSERT INTO incoming VALUES (?, ?, ?, ?, ?)", keys)
        for dropped, key in enumerate(keys, 1):
            drop_incoming(db, [key])
            assert incoming_keys(db) == keys[dropped:]
