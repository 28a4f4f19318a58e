"""The files are the record: deleting the database changes no answer, whatever was done before."""

import os
import random
import shutil
from collections import Counter
from contextlib import suppress

import pytest

import replay
from warehouse import Recorder, export, import_logs
from warehouse.database.opening import changing
from warehouse.errors import DamagedFile, ReplayError
from warehouse.keys import KEY, RunKey
from warehouse.maintenance import removal
from warehouse.maintenance.check import check
from warehouse.storage import changes
from warehouse.storage.journals import lines, task_log
from warehouse.storage.layout import DATABASE, RUN_JOURNAL, run_folder
from warehouse.storage.task_record import TaskRecord

from ..helpers import combine, curve, everything, notebook, query, rebuilt, record, write

WALKS = int(os.environ.get("REPLAY_TEST_WALKS", "1"))
RUN = RunKey("t", "a", 0, "main")


class Walk:
    """Every command that writes, on so few names that they keep meeting."""

    def __init__(self, folder, seed):
        self.folder, self.chance = folder, random.Random(seed)
        self.ours, self.theirs = folder / "ours", folder / "theirs"

    def key(self):
        pick = self.chance.choice
        return RunKey(pick("ttu"), pick("ab"), 0, "main", pick(["", "", "x"]))

    def stored(self, root, condition="true"):
        rows = query(root, f"SELECT {KEY} FROM runs WHERE {condition} ORDER BY ALL")
        return RunKey(*self.chance.choice(rows)) if rows else self.key()

    def values(self):
        return [self.chance.choice([0.1, 0.5, float("nan")]) for _ in range(self.chance.randint(2, 3))]

    def record(self, root):
        key = self.key()
        stated = {"lower_is_better": "slips", "hyperparameters": {"rate": 1}}
        options = dict(self.chance.sample(sorted(stated.items()), self.chance.randint(0, 2)))
        with Recorder(*key[:3], config=key.config, warehouse=root, resume=True, **options) as run:
            metric = self.chance.choice(["accuracy", "slips"])
            for epoch, value in enumerate(self.values(), self.chance.randint(0, 2)):
                run.record(epoch, dev={metric: value}, outcomes={"test": [1, 0]}, weights={"w": [value]})
                if epoch == 0:
                    run.mark_untrained(0)

    def declare(self, root):
        task_log.declare(root, TaskRecord("u", rule_epochs=2), [self.key()._replace(task="u", seed=1)])

    def import_log(self, root):
        key = self.key()
        rows = "".join(f"{epoch},{value},1,c{epoch}\n" for epoch, value in enumerate(self.values(), 1))
        log = write(self.folder / "log.csv", f"epoch,dev_accuracy,dev_slips,checkpoint\n{rows}")
        labels = {"task": key.task, "language": key.language, "config": key.config or None}
        import_logs(log, warehouse=root, replace=self.chance.random() < 0.7, **labels)

    def state_facts(self, root):
        facts = [{"rule": 2}, {"rule": "none"}, {"higher_is_better": "slips"}, {"shared_model": True}]
        import_logs(warehouse=root, task=self.stored(root).task, **self.chance.choice(facts))

    def combine(self, root):
        combine(root, self.stored(root), 1, 2, split=self.chance.choice(["dev", "test"]))

    def merge(self, root):
        import_logs(self.other(root), warehouse=root, replace=True)

    def import_export(self, root):
        export(self.folder / "out", warehouse=self.other(root), replace=True)
        import_logs(self.folder / "out", warehouse=root, replace=True)

    def prune(self, root):
        removal.prune(root, {self.stored(root, "origin = 'recorder'"): {2}})

    def drop(self, root):
        removal.drop_task(root, self.stored(root).task)

    def delete_a_folder(self, root):
        shutil.rmtree(run_folder(root, self.stored(root, "origin = 'recorder'")), ignore_errors=True)

    def other(self, root):
        return self.theirs if root == self.ours else self.ours

    ADDING = (record, import_log)
    STEPS = (*ADDING, declare, state_facts, combine, merge, import_export, prune, drop, delete_a_folder)


@pytest.mark.parametrize("seed", range(WALKS))
def test_deleting_the_database_changes_no_answer(seed, tmp_path):
    walk, done = Walk(tmp_path, seed), Counter()
    for root in (walk.ours, walk.theirs):
        for step in Walk.ADDING:
            with suppress(ReplayError):
                step(walk, root)
    steps = [*Walk.STEPS, *walk.chance.choices(Walk.STEPS + Walk.ADDING, k=6 if WALKS == 1 else 20)]
    walk.chance.shuffle(steps)
    held = {root: everything(root) for root in (walk.ours, walk.theirs)}
    for step in steps:
        root = walk.chance.choice([walk.ours, walk.ours, walk.theirs])
        try:
            step(walk, root)
        except DamagedFile:
            raise
        except ReplayError:
            assert everything(root) == held[root], f"{step.__name__} was refused, and changed something"
        else:
            done[step] += 1
            held[root] = everything(root)
            assert held[root] == rebuilt(root), step.__name__
    assert len(done) >= 6
    assert check(walk.ours).problems == []
    assert not list(tmp_path.glob("*/.*"))


@pytest.fixture
def imported(root, tmp_path):
    import_logs(write(tmp_path / "a.csv", "epoch,dev_acc\n1,0.5\n"), warehouse=root, task="t")
    return root


def test_a_recorder_sees_an_import_while_the_database_is_held(imported):
    with notebook(imported), pytest.raises(ReplayError, match="from an import"):
        record(imported, [0.1])
    assert curve(imported) == [(1, 0.5)]


def test_an_import_gives_way_to_a_recorder_that_started_meanwhile(imported):
    with pytest.raises(ReplayError, match="begun to record"), changing(imported) as (db, _):
        db.execute(f"INSERT INTO run_index ({KEY}, status, origin) VALUES (?, ?, 1, ?, ?, ?, ?)",
                   ["t", "a", "main", "", "complete", "import"])  # fmt: skip
        record(imported, [0.1], seed=1)
    assert query(imported, "SELECT origin FROM runs ORDER BY seed") == [("import",), ("recorder",)]


def test_a_run_recorded_anew_in_a_journal_of_the_same_size_is_served(root):
    record(root, [0.1, 0.9, 0.2])
    curve(root)
    shutil.rmtree(run_folder(root, RUN))
    record(root, [0.8, 0.3, 0.4])
    assert curve(root) == [(1, 0.8), (2, 0.3), (3, 0.4)]


def test_a_rule_and_a_direction_outlive_the_database(root):
    record(root, [0.5, 0.4, 0.3, 0.1])
    import_logs(warehouse=root, task="t", rule=2, lower_is_better="accuracy")
    (root / DATABASE).unlink()
    assert replay.pick("devset", warehouse=root, metric="dev/accuracy")["epoch"].to_list() == [2]


def test_a_database_copied_without_its_folder_keeps_everything(imported, tmp_path):
    record(imported, [0.1, 0.2], language="b")
    combine(imported, RUN, 1)
    held = everything(imported)
    copy = write(tmp_path / "copy" / DATABASE, (imported / DATABASE).read_bytes()).parent
    assert everything(copy) == rebuilt(copy) == held


@pytest.mark.parametrize("kept", [0, 0.5, 0.9])
def test_a_database_cut_short_is_rebuilt(imported, cli, kept):
    os.truncate(imported / DATABASE, int((imported / DATABASE).stat().st_size * kept))
    with suppress(DamagedFile):  # DuckDB may notice only in the midst of a query.
        everything(imported)
    assert curve(imported) == [(1, 0.5)]


def damage_the_task_journal(root):
    path = task_log.journal_path(root, "t")
    path.write_bytes(path.read_bytes().replace(b"segment", b"sediment"))
    return "task.journal is damaged"


def damage_an_import(root):
    [path] = root.glob("tasks/*/imports/*/score_values.parquet")
    path.write_bytes(path.read_bytes().replace(b"PAR1", b"PAR2"))
    assert "fails its checksum" in check(root).problems[0]
    (root / DATABASE).unlink()
    return "fails its checksum"


def nest_a_line_too_deeply(root):
    record(root, [0.1], seed=1)
    payload = b"[" * 5000 + b"]" * 5000
    with (run_folder(root, RUN._replace(seed=1)) / RUN_JOURNAL).open("ab") as journal:
        journal.write(lines._crc(payload) + b" " + payload + b"\n")
    return "run.journal is damaged"


@pytest.mark.parametrize("damage", [damage_the_task_journal, damage_an_import, nest_a_line_too_deeply])
def test_a_damaged_task_is_named_each_time_and_blocks_no_other(imported, tmp_path, caplog, cli, damage):
    record(imported, [0.7], task="u")
    message = damage(imported)
    for _ in range(2):
        caplog.clear()
        assert query(imported, "SELECT task, value FROM scores") == [("u", 0.7)]
        assert message in caplog.text
    assert "cannot be read" in check(imported).problems[0]
    with pytest.raises(DamagedFile):
        import_logs(tmp_path / "a.csv", warehouse=imported, task="t", language="new")
    with pytest.raises(DamagedFile):
        import_logs(imported, warehouse=tmp_path / "merged")
    cli("drop", "t", "--yes")
    assert check(imported).problems == []


def test_what_the_database_held_of_a_damaged_task_is_set_aside(imported):
    held = everything(imported)
    damage_the_task_journal(imported)
    assert curve(imported) == curve(imported) == []
    [kept] = (imported / "replaced").iterdir()
    assert everything(kept) == held


def test_imports_that_a_short_journal_has_lost_sight_of_are_named(imported, caplog):
    path = task_log.journal_path(imported, "t")
    os.truncate(path, path.stat().st_size - 1)
    assert "000001 are not read" in check(imported).problems[0]
    assert "000001 are not read" in caplog.text


def test_an_export_clears_away_what_a_killed_one_left(imported, tmp_path):
    write(tmp_path / "out" / ".scratch-killed" / "t.parquet", "half")
    with changes.owned_folder(tmp_path / "out") as running:
        [written] = export(tmp_path / "out", warehouse=imported)
        assert set(written.parent.iterdir()) == {written, running}


def test_a_change_that_could_not_be_finished_is_not_begun(imported, tmp_path, monkeypatch):
    held, access = everything(imported), os.access
    with monkeypatch.context() as patch, pytest.raises(ReplayError, match="may not write"):
        patch.setattr(os, "access", lambda path, mode: "imports" not in path.parts and access(path, mode))
        import_logs(tmp_path / "a.csv", warehouse=imported, task="t", language="new")
    assert everything(imported) == held


def test_a_run_that_is_put_back_finds_its_combinations(root, tmp_path):
    record(root, [0.1, 0.2])
    combine(root, RUN, 1, 2)
    held = everything(root)
    run_folder(root, RUN).rename(tmp_path / "aside")
    assert curve(root) == []
    (tmp_path / "aside").rename(run_folder(root, RUN))
    assert everything(root) == held


def test_an_import_that_is_replaced_leaves_no_file(imported, tmp_path):
    import_logs(
        write(tmp_path / "a.csv", "epoch,dev_acc\n1,0.7\n"), warehouse=imported, task="t", replace=True
    )
    assert [path.name for path in imported.glob("tasks/*/imports/*")] == ["000002"]
