import shutil
import subprocess
import sys
from dataclasses import replace

import duckdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from warehouse import export, import_logs, importing
from warehouse.database.opening import reading
from warehouse.database.records import read_tasks
from warehouse.errors import ReplayError
from warehouse.exchange import bits
from warehouse.keys import RunKey
from warehouse.storage.checkpoints import Snapshot
from warehouse.storage.journals import task_log
from warehouse.storage.journals.run_log import ExampleRow, RunLog
from warehouse.storage.task_record import TaskRecord

from ..helpers import all_scores, query, write

TASK = TaskRecord(
    "t", "epoch", 3, 2, ["a"], {"rate": 1e-3, "sizes": [1, 2]}, {}, {"torch": "2"}, ["/home/me"]
)
OUTCOMES = (
    "SELECT language, split, epoch, correct FROM outcome_bits JOIN run_index USING (run_id) ORDER BY ALL"
)


def train(root, languages, epochs=4, task=TASK, status="complete", noise=0):
    """What a sweep leaves behind. Training on, or elsewhere, gives the same scores."""
    task_log.declare(root, replace(task, data={language: f"sum-{language}" for language in languages}))
    for language in languages:
        with RunLog(root, RunKey("t", language, 1, "main")) as run:
            run.start("sweep", {"device": "cpu", "log": "/home/me/log"}, higher_is_better={"slips": False})
            for split in ("dev", "test"):
                run.add_examples(split, [ExampleRow(f"secret{n}", ["y"]) for n in range(9)])
            for epoch in range((run.history.last_epoch or 0) + 1, epochs + 1):
                right = np.random.default_rng([ord(language), epoch, noise]).random((2, 9)) < 0.5
                by_split = dict(zip(("dev", "test"), right, strict=True))
                run.add_epoch(
                    epoch,
                    {s: {"accuracy": r.mean(), "slips": float("nan")} for s, r in by_split.items()},
                    predictions={s: ["y" if ok else "n" for ok in r] for s, r in by_split.items()},
                    snapshot=Snapshot.of({"w": np.full(3, epoch, np.float32)}, compact=False),
                )
            run.finish(status)
    return root


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=20)))
def test_packed_bits_come_back(correct):
    rows = ["".join(str(int(bit)) for bit in row) for row in correct]
    assert bits.unpack(bits.pack(rows), *correct.shape) == rows


def test_an_export_gives_the_same_picks_and_holds_nothing_private(cli, root, tmp_path):
    source = train(tmp_path / "source", "ab")
    cli("export", tmp_path / "out", "-w", source)
    cli("import", tmp_path / "out")
    assert "2 already there" in cli("import", tmp_path / "out").out
    assert all_scores(root) == all_scores(source)
    for sql in (OUTCOMES, "FROM metrics ORDER BY ALL"):
        assert query(root, sql) == query(source, sql) != []
    with reading(root) as db:
        assert read_tasks(db)["t"] == replace(TASK, command=None, data={"a": "sum-a", "b": "sum-b"})
    pick = ["pick", "devset", "devlang", "oracle", "fixed:2", "--format", "json"]
    assert cli(*pick).json() == cli(*pick, "-w", source).json()
    exported = str(duckdb.execute("FROM read_parquet(?)", [str(tmp_path / "out/*")]).fetchall())
    assert "cpu" in exported and "secret" not in exported and "/home" not in exported


def test_exporting_again_only_adds_files(root, tmp_path, caplog):
    source, out = train(tmp_path / "source", "a"), tmp_path / "out"
    export(out, warehouse=train(source, "b", status="interrupted"))
    assert "1 unfinished run" in caplog.text
    before = contents(out)
    assert export(out, warehouse=source) == []
    assert len(export(out, warehouse=train(source, "bc"))) == 1
    export(out, warehouse=train(source, "b", epochs=6))
    assert before.items() < contents(out).items()
    assert len(import_logs(out, warehouse=root).added) == 3
    assert all_scores(root) == all_scores(source)


def test_exports_of_two_warehouses_share_a_folder_unless_they_conflict(root, tmp_path, monkeypatch):
    out = tmp_path / "out"
    export(out, warehouse=train(tmp_path / "one", "a"))
    export(out, warehouse=train(tmp_path / "two", "b", task=replace(TASK, versions={"torch": "3"})))
    monkeypatch.setattr(importing, "BUNDLED", out)
    import_logs(bundled=True, warehouse=root)
    assert all_scores(root) == all_scores(tmp_path / "one") + all_scores(tmp_path / "two")
    other = train(tmp_path / "other", "c", task=replace(TASK, settings=TASK.settings | {"rate": 0.5}))
    with pytest.raises(ReplayError, match=r"settings.rate: 0.5 in the warehouse, 0.001 in"):
        export(out, warehouse=other)
    with pytest.raises(ReplayError, match=r"settings\.rate"):
        import_logs(out, warehouse=other)
    assert len(import_logs(out, warehouse=other, task="renamed").added) == 2


def test_newer_and_damaged_exports_are_refused(root, tmp_path):
    newer = tmp_path / "newer.parquet"
    duckdb.execute("COPY (SELECT 1) TO ? (KV_METADATA {checkpoint_replay_export: '99'})", [str(newer)])
    with pytest.raises(ReplayError, match="newer version"):
        import_logs(newer, warehouse=root)
    with pytest.raises(ReplayError, match="damaged"):
        import_logs(write(newer, newer.read_bytes()[:-20]), warehouse=root)


def test_exporting_needs_no_polars():
    code = "import sys; from warehouse import export; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_merge_brings_everything_once(cli, root, tmp_path):
    source = train(tmp_path / "source", "ab", epochs=6)
    import_logs(write(tmp_path / "logs.csv", "epoch,dev_acc,checkpoint\n1,0.5,one.pt\n"), warehouse=source)
    train(root, "ac")
    own = [row for row in all_scores(root) if row[1] == "c"]
    assert "2 runs added, 1 updated" in cli("import", source).out
    files = contents(root / "tasks")
    assert "3 already there" in cli("import", source).out
    assert contents(root / "tasks") == files
    assert all_scores(root) == sorted(all_scores(source) + own)
    for view in ("predictions", "checkpoints", "runs"):
        assert query(root, f"FROM {view} WHERE language <> 'c' ORDER BY ALL") == query(
            source, f"FROM {view} ORDER BY ALL"
        )
    assert query(root, "SELECT name FROM checkpoint_names") == [("one.pt",)]
    with RunLog(root, RunKey("t", "b", 1, "main")) as run:
        assert run.checkpoints.read(6).weights()["w"].tolist() == [6, 6, 6]
    cli("check")


def test_a_conflicting_or_failing_merge_changes_nothing(root, tmp_path, monkeypatch):
    source = train(tmp_path / "source", "ab", noise=1)
    scores, files = all_scores(train(root, "b")), contents(root / "tasks")
    with pytest.raises(ReplayError, match="Two different runs are named t/b"):
        import_logs(source, warehouse=root)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(shutil, "copyfile", lambda *_: (tmp_path / "absent").read_bytes())
        import_logs(source, warehouse=root, replace=True)
    assert (all_scores(root), contents(root / "tasks")) == (scores, files)
    import_logs(source, warehouse=root, replace=True)
    assert all_scores(root) == all_scores(source)
    assert len(list(root.glob("replaced/*/*/checkpoints/*"))) == 4


@pytest.mark.parametrize(("first", "then"), [("2", "none"), ("none", "2")])
def test_a_rule_and_no_rule_never_pass_for_each_other(first, then, root, tmp_path):
    log, source, out = write(tmp_path / "log.csv", "epoch,dev_acc\n1,.1\n"), tmp_path / "w", tmp_path / "out"
    import_logs(log, warehouse=source, task="t", rule=first)
    export(out, warehouse=source)
    import_logs(out, warehouse=root)
    import_logs(warehouse=source, task="t", rule=then)
    with pytest.raises(ReplayError, match=f'rule: "{then}" in the warehouse, "{first}" in'):
        export(out, warehouse=source)
    with pytest.raises(ReplayError, match=f'rule: "{first}" in the warehouse, "{then}" in'):
        import_logs(source, warehouse=root)
    export(out, warehouse=source, replace=True)
    import_logs(out, warehouse=tmp_path / "fresh")
    assert query(tmp_path / "fresh", "SELECT rule_epochs FROM tasks") == [(2 if then == "2" else None,)]
