import numpy as np
import pytest
from replay.own.trainers.inference.stored import load_model, weights_of

import replay
from warehouse.errors import DamagedFile, ReplayError
from warehouse.keys import RunKey
from warehouse.storage.journals.run_log import RunLog
from warehouse.storage.layout import run_folder

from ...trainers import toy

KEY = RunKey("toy", "aa", 1, "main")


def checkpoint(root, epoch):
    [path] = run_folder(root, KEY).glob(f"checkpoints/{epoch:06d}-*")
    return path


def flip_a_bit(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(("damage", "fault"), [("flip", "fails its checksum"), ("delete", "is missing")])
def test_a_damaged_checkpoint_is_named_and_never_loads(swept, cli, damage, fault):
    assert "No damage in 6 runs" in cli("check").out
    flip_a_bit(checkpoint(swept, 2), 500) if damage == "flip" else checkpoint(swept, 2).unlink()
    report = cli("check", ok=False).out
    assert f"toy/aa (seed 1, main): the checkpoint of epoch 2 {fault}" in report
    assert f"Epochs up to {toy.lengths(swept)['aa']} build on it" in report
    load_model(swept, KEY, 1)
    for epoch in (2, 3):
        with pytest.raises(DamagedFile, match=fault):
            load_model(swept, KEY, epoch)


def test_a_damaged_database_is_named_and_rebuilt_from_the_journals(swept, cli, unbroken):
    path = swept / "warehouse.duckdb"
    for at in range(20_000, path.stat().st_size, 100_000):
        flip_a_bit(path, at)
    assert "warehouse.duckdb is damaged" in "".join(cli("check", ok=False)[1:])
    assert toy.recorded(swept) == unbroken


def test_status_tells_a_live_run_from_an_interrupted_one(swept, cli):
    def status():
        rows = cli("status", "--runs", "--format", "json").json()
        return next(row["status"] for row in rows if (row["language"], row["phase"]) == ("aa", "main"))

    with RunLog(swept, KEY) as run:
        run.start("sweep", {})
        assert status() == "running"
        assert "is being trained" in cli("drop", "toy", "--yes", ok=False).err
    assert status() == "interrupted"


@pytest.mark.parametrize("arguments", [["drop", "toy"], ["prune", "devset"]])
def test_nothing_is_deleted_without_confirmation(swept, cli, unbroken, monkeypatch, arguments):
    monkeypatch.setattr("typer.confirm", lambda question, err: False)
    assert "Nothing was deleted" in cli(*arguments, ok=False).err
    assert toy.recorded(swept) == unbroken


def test_a_dropped_task_leaves_the_others_and_frees_its_name(swept, cli, data, tmp_path):
    (tmp_path / "log.csv").write_text("epoch,dev_accuracy\n1,0.5\n")
    cli("import", tmp_path / "log.csv", "--task", "other", "--language", "xx")
    cli("drop", "toy", "--yes")
    assert toy.query(swept, "SELECT task, value FROM scores") == [("other", 0.5)]
    assert list(swept.rglob("*.zst")) == []
    toy.sweep(swept, data, "epochs=1", languages=["aa"], dev_languages=[])
    assert toy.lengths(swept) == {"aa": 1, "xx": 1}
    cli("check")


def test_pruning_keeps_the_picked_weights_bit_for_bit_and_the_run_can_go_on(swept, cli, data, unbroken):
    picks = replay.pick("devset", "fixed:3", warehouse=swept).select("language", "epoch").unique().rows()

    def weights():
        return [weights_of(load_model(swept, KEY._replace(language=x), epoch)[1]) for x, epoch in picks]

    before = weights()
    cli("prune", "devset", "fixed:3", "--yes")
    assert sorted(toy.query(swept, "SELECT language, epoch FROM checkpoints")) == sorted(picks)
    assert len(list(swept.rglob("*.zst"))) == len(picks)
    np.testing.assert_equal(weights(), before)
    assert toy.recorded(swept)["scores"] == unbroken["scores"]
    with pytest.raises(ReplayError, match="pruned"):
        load_model(swept, KEY, 2)
    toy.sweep(swept, data, languages=["aa"], train_to=toy.lengths(swept)["aa"] + 1)
    load_model(swept, KEY, toy.lengths(swept)["aa"])
    cli("check")


def test_pruning_spares_runs_where_a_policy_has_no_pick_yet(swept, cli):
    main = "FROM checkpoints WHERE phase = 'main' ORDER BY ALL"
    before = toy.query(swept, main)
    assert "3 runs keep all their checkpoints" in cli("prune", "fixed:500", "--yes").err
    assert toy.query(swept, main) == before
