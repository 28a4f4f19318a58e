import subprocess
import sys
from contextlib import closing

import duckdb
import pytest

from warehouse.database import loading, opening, repository
from warehouse.database.opening import reading, writing
from warehouse.errors import ReplayError, WarehouseLocked
from warehouse.keys import RunKey
from warehouse.storage.journals import lines
from warehouse.storage.journals.run_log import ExampleRow, RunLog
from warehouse.storage.layout import DATABASE, FORMAT_FILE, RUN_JOURNAL, run_folder

from ..helpers import notebook

KEY = RunKey("task", "xx", 1, "main")


def record(root, *epochs, key=KEY):
    with RunLog(root, key) as run:
        run.start("sweep", {})
        for epoch in epochs:
            run.add_epoch(epoch, {"dev": {"accuracy": epoch / 10}})


def query(root, sql="SELECT epoch FROM scores ORDER BY ALL"):
    with reading(root) as db:
        return db.execute(sql).fetchall()


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_reader_sees_each_finished_epoch_once(root):
    record(root, 1, 2)
    assert query(root) == query(root) == [(1,), (2,)]
    record(root, 3)
    assert query(root) == [(1,), (2,), (3,)]


def test_a_load_that_dies_between_batches_is_taken_up_again(root, monkeypatch):
    monkeypatch.setattr(loading, "BATCH_BYTES", 1)
    for language in "abc":
        record(root, 1, key=KEY._replace(language=language))
    batches, load_runs = iter(range(2)), repository.load_runs

    def dying(*arguments):
        load_runs(*arguments)
        if next(batches):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(repository, "load_runs", dying)
        query(root)
    assert query(root, "SELECT language FROM scores ORDER BY ALL") == [("a",), ("b",), ("c",)]


@pytest.mark.parametrize("read_between", [False, True])
def test_predictions_are_stored_as_changes_and_shown_for_every_epoch(root, read_between):
    with RunLog(root, KEY) as run:
        run.start("sweep", {})
        run.add_examples("dev", [ExampleRow("a", ["x", "y"], copies=2), ExampleRow("b", ["z"])])
        for epoch, predicted in [(1, ["y", ""]), (2, ["q", "q"]), (3, ["q", "q"])]:
            run.add_epoch(epoch, {}, predictions={"dev": predicted})
        if read_between:
            query(root)
        run.rewind(2)
        run.add_epoch(2, {}, predictions={"dev": ["y", "z"]})
    assert query(
        root, "SELECT epoch, source, reference, prediction, correct FROM predictions ORDER BY ALL"
    ) == [
        *[(1, "a", "y", "y", True)] * 2,
        (1, "b", "z", "", False),
        *[(2, "a", "y", "y", True)] * 2,
        (2, "b", "z", "z", True),
    ]
    assert query(root, "SELECT count(*) FROM prediction_changes") == [(3,)]


def test_labels_stay_text_and_stay_inside_the_warehouse(root):
    labels = ["../../up", "a/b", "A", "a", "CON", "it's", "עברית", "x" * 400, "."]
    for label in labels:
        record(root, 1, key=KEY._replace(task=label, language=label))
    assert sorted(query(root, "SELECT task, language FROM scores")) == sorted(
        zip(labels, labels, strict=True)
    )
    assert list(root.parent.iterdir()) == [root]


def test_a_damaged_journal_line_is_reported_and_nothing_after_it_is_trusted(root, caplog):
    record(root, 1, 2, 3)
    path = run_folder(root, KEY) / RUN_JOURNAL
    path.write_bytes(path.read_bytes().replace(b"0.2", b"0.9"))
    assert query(root) == [(1,)]
    assert "is damaged" in caplog.text


@pytest.mark.parametrize("read_only", [False, True])
def test_readers_get_past_a_notebook_and_writers_name_it(root, read_only, monkeypatch):
    monkeypatch.setattr(opening, "WRITER_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(opening, "READER_PATIENCE_SECONDS", 0.1)
    record(root, 1)
    query(root)
    with notebook(root, read_only) as holder:
        record(root, 2)
        assert query(root) == [(1,), (2,)]
        with pytest.raises(WarehouseLocked, match=f"PID {holder.pid}"), writing(root):
            pass
    assert query(root) == [(1,), (2,)]


@pytest.mark.parametrize("read_only", [False, True])
def test_a_notebook_can_replay_beside_its_own_connection_and_keeps_its_lock(root, read_only, monkeypatch):
    monkeypatch.setattr(opening, "READER_PATIENCE_SECONDS", 0.1)
    record(root, 1)
    query(root)
    with closing(duckdb.connect(root / DATABASE, read_only=read_only)):
        record(root, 2)
        assert query(root) == [(1,), (2,)]
        intruder = [sys.executable, "-c", "import duckdb, sys; duckdb.connect(sys.argv[1])", root / DATABASE]
        assert "lock" in subprocess.run(intruder, capture_output=True, text=True).stderr


@pytest.mark.parametrize("loaded", [False, True])
def test_a_read_only_warehouse_is_queried_whole_and_left_alone(root, loaded, monkeypatch):
    record(root, 1)
    if loaded:
        query(root)
    record(root, 2)
    before = contents(root)
    monkeypatch.setattr(opening.os, "access", lambda path, mode: False)  # Permissions do not bind root.
    assert query(root) == [(1,), (2,)]
    assert contents(root) == before


@pytest.mark.parametrize("newer", ["database", "format file", "line"])
def test_a_newer_format_is_refused_untouched(root, newer):
    record(root, 1)
    query(root)
    if newer == "database":
        with closing(duckdb.connect(root / DATABASE)) as db:
            db.execute("UPDATE format SET version = 99")
    elif newer == "format file":
        (root / FORMAT_FILE).write_text("99")
    else:
        lines.append(run_folder(root, KEY) / RUN_JOURNAL, [{"event": "epoch", "v": 99, "epoch": 2}])
    before = contents(root)
    for way in (reading, writing):
        with pytest.raises(ReplayError, match="newer version"), way(root):
            pass
    assert contents(root) == before


def test_someone_elses_database_is_refused(root):
    root.mkdir()
    with closing(duckdb.connect(root / DATABASE)) as db:
        db.execute("CREATE TABLE theirs (x INT)")
    with pytest.raises(ReplayError, match="not made by replay"):
        query(root)


def test_the_storage_version_is_pinned(root):
    record(root, 1)
    [(tags,)] = query(root, "SELECT tags FROM duckdb_databases() WHERE database_name = 'warehouse'")
    assert tags["storage_version"] == "v2.0.0+"
