"""From format 1, whose answers tests/releases holds. test_faults.py kills the migration."""

import shutil
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

from warehouse import import_logs
from warehouse.database import opening
from warehouse.errors import ReplayError
from warehouse.keys import RunKey
from warehouse.storage.layout import DATABASE, RUN_JOURNAL, files_are_whole, run_folder

from ..helpers import everything, format_1, notebook, query, rebuilt, record


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return format_1(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def migrated(released, tmp_path_factory):
    return everything(shutil.copytree(released, tmp_path_factory.mktemp("migrated") / "w"))


@pytest.fixture
def old(released, root):
    return shutil.copytree(released, root)


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_all_that_the_database_alone_held_reaches_files(old, migrated):
    shutil.rmtree(run_folder(old, RunKey("pointer", "aa", 1, "main")))
    journal = run_folder(old, RunKey("tagging", "welsh", 1, "main")) / RUN_JOURNAL
    journal.write_bytes(journal.read_bytes().replace(b'"epoch":5', b'"epoch":6'))
    assert everything(old) == rebuilt(old) == migrated


def test_a_read_only_warehouse_is_read_whole_and_left_alone(old, migrated, monkeypatch):
    before = contents(old)
    monkeypatch.setattr(opening.os, "access", lambda path, mode: False)  # Permissions do not bind root.
    assert everything(old) == migrated
    assert contents(old) == before


def test_a_recorder_that_comes_first_beside_a_notebook_loses_nothing(old, migrated, monkeypatch):
    monkeypatch.setattr(opening, "READER_PATIENCE_SECONDS", 0)
    with notebook(old):
        with pytest.raises(ReplayError, match="from an import"):
            record(old, [0.1], "parsing", "irish", seed=1)
        record(old, [0.1], "parsing", "new", config="x", lower_is_better="drift")
    assert not files_are_whole(old)
    assert set(everything(old)) > set(migrated)
    assert query(old, "SELECT language, value FROM scores WHERE config = 'x'") == [("new", 0.1)]
    assert query(old, "SELECT rule_epochs FROM tasks WHERE task = 'parsing'") == [(6,)]


def test_a_warehouse_of_imports_alone_is_found_in_the_midst_of_its_migration(old, monkeypatch, caplog):
    shutil.rmtree(old / "tasks")
    with closing(duckdb.connect(old / DATABASE)) as db:
        db.execute("CREATE TABLE mine AS SELECT 1")
        [count] = db.execute("SELECT count(*) FROM scores").fetchall()
    replace = Path.replace

    def dying(path, to):
        if ".committed" in path.parts:
            raise KeyboardInterrupt
        return replace(path, to)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", dying)
        query(old, "FROM runs")
    assert not (old / DATABASE).exists()
    assert query(old, "SELECT count(*) FROM scores") == [count]
    assert "holds your own mine, which" in caplog.text


def test_a_warehouse_that_is_merged_from_keeps_its_format(tmp_path, old):
    shutil.rmtree(old / "tasks")  # Fewer runs to copy.
    import_logs(old, warehouse=tmp_path / "new", dry_run=True)
    assert not files_are_whole(old)
