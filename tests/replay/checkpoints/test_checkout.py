import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import replay
from warehouse.keys import RunKey
from warehouse.maintenance import removal
from warehouse.storage.checkpoints import Snapshot
from warehouse.storage.journals.run_log import RunLog

from ...trainers.tiny import EPOCHS, data_file, train
from ...trainers.translator import needs_opennmt, translate

DATA = Path("data")
TASKS = ["morph", pytest.param("norm", marks=needs_opennmt), "transl"]


def recorded(root, epoch, split="test"):
    query = f"SELECT source, prediction FROM predictions WHERE epoch = {epoch} AND split = '{split}'"
    return dict(replay.sql(query, root).rows())


def predicted(result):
    return {row["source"]: row["prediction"] for row in result.json()}


def own_run(root, *, test_scores=True, **checkpoint):
    """A run from someone's own loop, whose best dev epoch is 2."""
    with RunLog(root, RunKey("own", "no", 1, "main")) as run:
        run.start("recorder", {})
        for epoch, dev in enumerate([0.1, 0.7, 0.3], start=1):
            scores = {"dev": {"accuracy": dev}} | (
                {"test": {"accuracy": 0.5}} if test_scores or epoch == 3 else {}
            )
            run.add_epoch(epoch, scores, **{name: make(epoch) for name, make in checkpoint.items()})
        run.finish("complete")


def own_weights(epoch):
    return Snapshot.of(
        {"w": np.full((2, 3), epoch / 7, np.float32), "count": np.array([epoch])}, compact=False
    )


@pytest.mark.parametrize("task", TASKS)
def test_a_checked_out_model_predicts_what_was_recorded(cli, root, trained_run, task):
    trained_run(task)
    test = data_file(DATA, task, "aa", "test")
    expected = {epoch: recorded(root, epoch) for epoch in range(1, EPOCHS + 1)}
    assert expected[1] != expected[EPOCHS], "the epochs must differ for this test to tell them apart"
    for epoch in expected:
        result = cli("predict", f"fixed:{epoch}", "--language", "aa", test, "--format", "json")
        assert predicted(result) == expected[epoch]
        assert cli("checkout", f"fixed:{epoch}", "--language", "aa").out == f"{task}-aa-seed1-epoch{epoch}\n"
    shutil.rmtree(root)
    for epoch in expected:
        result = cli("predict", f"{task}-aa-seed1-epoch{epoch}", test, "--format", "json")
        assert predicted(result) == expected[epoch]


@needs_opennmt
def test_onmt_translate_gives_the_recorded_predictions(cli, root, trained_run):
    trained_run("norm")
    cli("checkout", "last", "--language", "aa", "-o", "model")
    expected = recorded(root, EPOCHS)
    outputs = translate(Path("model/opennmt.pt"), map(" ".join, expected))
    assert [line.replace(" ", "") for line in outputs] == list(expected.values())


def test_the_folder_says_what_was_picked(cli, trained_run):
    trained_run("morph")
    [pick] = cli("pick", "devset", "--format", "json").json()
    cli("checkout", "devset", "--language", "aa", "-o", "new/model")
    names = {path.name for path in Path("new/model").iterdir()}
    assert names == {"README.md", "model.safetensors", "settings.json", "vocabulary.json"}
    settings = json.loads(Path("new/model/settings.json").read_text())
    assert all(
        settings[name] == pick[name] for name in ("task", "language", "policy", "epoch", "dev", "test")
    )
    assert settings["spec"]["settings"]["hidden_size"] == 24


@pytest.mark.parametrize("task", ["morph", "transl"])
def test_tsv_is_the_test_file_with_predictions_for_answers(cli, root, trained_run, task):
    trained_run(task)
    expected, test = recorded(root, EPOCHS), data_file(Path("data"), task, "aa", "test")
    gold = [line.split("\t") for line in test.read_text(encoding="utf-8").splitlines()]
    lines = cli("predict", "last", "--language", "aa", test, "--format", "tsv").out.splitlines()
    assert [line.split("\t") for line in lines] == [
        [lemma, expected["\t".join([lemma, *tags])], *tags] for lemma, _, *tags in gold
    ]


def test_predictions_keep_the_files_order_and_need_no_answers(cli, root, trained_run):
    trained_run("morph")
    expected = recorded(root, EPOCHS)
    sources = [*list(expected)[::-1], *expected, "ü\tV;NEW"]
    Path("new.tsv").write_text("\r\n".join(sources), encoding="utf-8-sig")
    rows = cli("predict", "last", "--language", "aa", "new.tsv", "--format", "json").json()
    assert [row["source"] for row in rows] == sources
    assert [row["prediction"] for row in rows[:-1]] == [expected[source] for source in sources[:-1]]


def test_no_other_files_are_overwritten(cli, trained_run):
    trained_run("morph")
    cli("checkout", "last", "--language", "aa", "-o", "model")
    cli("checkout", f"fixed:{EPOCHS}", "--language", "aa", "-o", "model")
    before = Path("model/model.safetensors").read_bytes()
    assert "not this model's" in cli("checkout", "fixed:1", "--language", "aa", "-o", "model", ok=False).err
    assert Path("model/model.safetensors").read_bytes() == before
    Path("settings.json").write_text("mine")
    assert "settings.json" in cli("checkout", "last", "--language", "aa", "-o", ".", ok=False).err
    assert "is a file" in cli("checkout", "last", "--language", "aa", "-o", "settings.json", ok=False).err
    assert Path("settings.json").read_text() == "mine"


def test_an_ambiguous_pick_asks(cli, root, trained_run):
    trained_run("morph")
    train(root, DATA, "morph", seed=2, epochs=1)
    train(root, DATA, "morph", name="other", epochs=1)
    asked = "checkout", "last", "--language", "aa"
    assert "morph, other. Choose one with --task" in cli(*asked, ok=False).err
    assert "several seeds: 1, 2. Choose one with --seed" in cli(*asked, "--task", "morph", ok=False).err
    assert "no seed 5" in cli(*asked, "--task", "morph", "--seed", 5, ok=False).err
    assert cli(*asked, "--task", "morph", "--seed", 2).out == "morph-aa-seed2-epoch1\n"
    assert "Its languages: aa" in cli("checkout", "last", "--language", "zz", ok=False).err
    assert "3 policies" in cli("checkout", "fixed:1..3", "--language", "aa", ok=False).err


@pytest.mark.parametrize("command", [["checkout"], ["predict", "data/aa-test"]])
def test_no_other_epoch_stands_in_for_the_pick(cli, root, trained_run, command):
    key = trained_run("morph")

    def error(policy):
        return cli(command[0], policy, *command[1:], "--language", "aa", ok=False).err

    assert "censored: the recording ends at epoch 3" in error("fixed:9")
    removal.prune(root, {key: {1, 3}})
    assert "pruned or not kept. Weights are stored for: 1, 3" in error("fixed:2")
    removal.prune(root, {key: set()})
    assert "checkpoints=none" in error("fixed:2")
    assert not list(Path().glob("morph-*"))


def test_a_recorders_weights_come_back_exactly_and_without_torch(cli, root, tmp_path):
    own_run(root, snapshot=own_weights)
    program = "import sys; sys.modules['torch'] = None; from replay.cli.main import main; main()"
    arguments = ["checkout", "devset", "--language", "no", "-w", root, "-o", tmp_path / "model"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    weights = safetensors.numpy.load_file(tmp_path / "model/model.safetensors")
    np.testing.assert_equal(weights, own_weights(2).weights())
    (words := tmp_path / "words.txt").write_text("word\n")
    assert "your own code" in cli("predict", tmp_path / "model", words, ok=False).err
    assert "your own code" in cli("predict", "devset", "--language", "no", words, ok=False).err


def test_a_pick_without_a_test_score_is_still_named(cli, root):
    own_run(root, test_scores=False, checkpoint_name="runs/{}.ckpt".format)
    assert cli("checkout", "devset", "--language", "no").out == "runs/2.ckpt\n"


def test_an_imported_log_names_its_checkpoint(cli, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("epoch,dev_accuracy,checkpoint\n1,0.2,a.pt\n2,0.6,b.pt\n3,0.4,\n")
    cli("import", log, "--task", "mine", "--language", "no")
    assert cli("checkout", "devset", "--language", "no").out == "b.pt\n"
    error = cli("checkout", "last", "--language", "no", ok=False).err
    assert "epoch 3" in error
    assert "names no checkpoint" in error


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("settings.json", None, "has no settings.json"),
        ("settings.json", "{", "Cannot use"),
        ("settings.json", "{}", "not written by `replay checkout`"),
        ("settings.json", '{"format": 3}', "newer version"),
        ("settings.json", '{"format": 2}', "voters"),
        ("vocabulary.json", "{}", "it lacks"),
        ("model.safetensors", "cut short", "Cannot use"),
        ("model.safetensors", None, "Cannot use"),
    ],
)
def test_a_damaged_folder_gets_a_message(cli, trained_run, name, content, message):
    trained_run("morph")
    cli("checkout", "last", "--language", "aa", "-o", "model")
    Path("model", name).unlink()
    if content:
        Path("model", name).write_text(content)
    assert message in cli("predict", "model", "data/aa-test", ok=False).err


def test_predict_explains_its_two_forms(cli, trained_run):
    trained_run("morph")
    cli("checkout", "last", "--language", "aa", "-o", "model")
    assert cli("predict", "last", "data/aa-test").out == cli("predict", "model", "data/aa-test").out
    assert "not a checked-out folder" in cli("predict", "modle", "data/aa-test", ok=False).err
    assert "Leave out --language" in cli("predict", "model", "data/aa-test", "--language", "aa", ok=False).err
    assert "--seed" in cli("predict", "model", "data/aa-test", "--seed", 2, ok=False).err
    assert "is not a file" in cli("predict", "model", "missing.txt", ok=False).err
