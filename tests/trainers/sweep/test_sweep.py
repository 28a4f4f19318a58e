import shlex
import shutil

import numpy as np
import pytest

import replay
import warehouse
from replay.engine.run_lengths import devlang_epochs, rule_has_fired
from trainers.sweep import estimate
from trainers.sweep.coordinator import Policies
from warehouse.errors import ReplayError
from warehouse.keys import RunKey
from warehouse.storage import resume_state
from warehouse.storage.checkpoints import CheckpointStore
from warehouse.storage.journals.run_log import RunHistory
from warehouse.storage.layout import run_folder

from .. import toy
from .conftest import ONE_RUN, Trainer


def test_every_epoch_of_both_phases_is_recorded_and_the_models_learn(unbroken_root):
    assert toy.query(unbroken_root, "SELECT phase, status, count(*) FROM runs GROUP BY ALL ORDER BY ALL") == [
        ("main", "complete", 3),
        ("selection", "complete", 3),
    ]
    per_epoch = """SELECT DISTINCT list(split || ' ' || metric ORDER BY split, metric)
                   FROM scores JOIN checkpoints USING (language, phase, epoch)
                   GROUP BY language, phase, epoch"""
    assert toy.query(unbroken_root, per_epoch) == [
        (["dev accuracy", "dev edit_distance", "test accuracy", "test edit_distance", "train loss"],)
    ]
    picks = replay.pick("devset", "devlang", warehouse=unbroken_root)
    assert set(picks["status"]) == {"ok"}
    assert picks["test"].mean() > 0.3


def test_accuracy_is_the_share_of_right_predictions(unbroken_root):
    columns = "language, phase, epoch, split"
    from_scores = f"SELECT {columns}, value FROM scores WHERE metric = 'accuracy' ORDER BY ALL"
    from_text = (
        f"SELECT {columns}, avg((prediction = reference)::INT) FROM predictions GROUP BY ALL ORDER BY ALL"
    )
    assert toy.query(unbroken_root, from_text) == toy.query(unbroken_root, from_scores)


def test_runs_end_where_the_extension_rule_and_devlang_say(unbroken_root):
    def rule_end(language, phase):
        history = RunHistory.read(run_folder(unbroken_root, RunKey("toy", language, 1, phase)))
        curve, end = list(history.curve("dev", "accuracy").values()), 4
        while end - (curve.index(max(curve[:end])) + 1) < 2:
            end += 2
        return end

    devlang = devlang_epochs(unbroken_root, "toy", list(toy.SUFFIXES))
    assert toy.lengths(unbroken_root, "selection") == {x: rule_end(x, "selection") for x in toy.SUFFIXES}
    assert toy.lengths(unbroken_root) == {x: max(rule_end(x, "main"), devlang[x, ""]) for x in toy.SUFFIXES}
    assert max(toy.lengths(unbroken_root).values()) > 4


def test_a_main_run_outlasts_its_rule_for_devlang_and_devset_does_not_see_that(root, data, unbroken_root):
    late = Policies(lambda root, task, languages: {("aa", ""): 25}, rule_has_fired)
    toy.sweep(root, data, policies=late, **ONE_RUN)
    assert toy.lengths(root) == {"aa": 25}
    expected = replay.pick("devset", warehouse=unbroken_root).filter(language="aa")
    assert replay.pick("devset", warehouse=root).equals(expected)


def test_without_a_selection_phase_no_devlang_pick_is_censored(root, data):
    toy.sweep(root, data, dev_languages=[])
    assert toy.lengths(root, "selection") == {}
    assert set(replay.pick("devlang", warehouse=root)["status"]) == {"ok"}


def test_seeds_and_phases_differ(root, data):
    toy.sweep(root, data, "epochs=1", languages=["aa"], seeds=[1, 2])
    assert toy.query(root, "SELECT count(DISTINCT value) FROM scores WHERE metric = 'loss'") == [(4,)]


def test_rounding_for_storage_does_not_reach_training(tmp_path, data):
    losses = []
    for mode in ("compact", "exact", "none"):
        toy.sweep(tmp_path / mode, data, "epochs=3", f"checkpoints={mode}", **ONE_RUN)
        losses.append(
            toy.query(tmp_path / mode, "SELECT value FROM scores WHERE metric = 'loss' ORDER BY epoch")
        )
    assert losses[0] == losses[1] == losses[2]
    assert toy.query(tmp_path / "none", "FROM checkpoints") == []
    folder = run_folder(tmp_path / "exact", RunKey("toy", "aa", 1, "main"))
    [state] = map(resume_state.read, resume_state.find(folder).values())
    for name, weights in CheckpointStore(folder, RunHistory.read(folder).frames).read(3).weights().items():
        np.testing.assert_array_equal(weights, state[name])


def test_the_same_sweep_again_trains_nothing(swept, data, trained, unbroken):
    toy.sweep(swept, data)
    assert trained == []
    assert toy.recorded(swept) == unbroken


def test_adding_languages_and_seeds_trains_only_what_is_new(root, data, trained):
    toy.sweep(root, data, "epochs=1", languages=["aa", "bb"])
    trained.clear()
    toy.sweep(root, data, "epochs=1")
    assert trained == [("cc", 1, "selection", 1), ("cc", 1, "main", 1)]
    trained.clear()
    toy.sweep(root, data, "epochs=1", seeds=[1, 2])
    assert sorted(trained) == [(x, 2, phase, 1) for x in toy.SUFFIXES for phase in ("main", "selection")]


def test_a_sweep_in_pieces_equals_one_sweep(root, data, unbroken):
    for languages in (["cc"], ["aa", "bb"]):
        toy.sweep(root, data, languages=languages, dev_languages=list(toy.SUFFIXES))
    assert toy.recorded(root) == unbroken


def test_imported_runs_count_as_done(root, tmp_path, data, trained, unbroken, caplog):
    toy.sweep(tmp_path / "first", data, languages=["aa"], dev_languages=list(toy.SUFFIXES))
    warehouse.export(tmp_path / "export", warehouse=tmp_path / "first")
    warehouse.import_logs(tmp_path / "export", warehouse=root)
    trained.clear()
    toy.sweep(root, data)
    assert {call[:3] for call in trained} == {("bb", 1, "main"), ("cc", 1, "main")}
    assert toy.recorded(root)["scores"] == unbroken["scores"]
    caplog.set_level("INFO")
    toy.sweep(root, data)
    assert "every run is complete. 4 came from an import" in caplog.text


@pytest.mark.parametrize("swept_first", [False, True])
@pytest.mark.parametrize("origin", ["logs", "recorder", "export of logs"])
def test_runs_that_no_sweep_made_do_not_count_as_done(
    command, root, tmp_path, data, trained, origin, swept_first
):
    if swept_first:
        toy.sweep(root, data, "epochs=1", **ONE_RUN)
    if origin == "recorder":
        with warehouse.Recorder("toy", "bb", 1, warehouse=root) as run:
            run.record(1, dev={"accuracy": 0.5})
    else:
        (tmp_path / "log.csv").write_text("language,seed,epoch,dev_accuracy\nbb,1,1,0.5\nbb,1,2,0.6\n")
        warehouse.import_logs(tmp_path / "log.csv", warehouse=root, task="toy")
    if origin == "export of logs":
        warehouse.export(tmp_path / "export", warehouse=root)
        shutil.rmtree(root)
        warehouse.import_logs(tmp_path / "export", warehouse=root)
    trained.clear()
    options = ["--languages", "bb", "--dev-languages", "none", "--set", "epochs=1"]
    for extra in ([], ["--dry-run"]):
        assert "its own --name" in command(*options, *extra, ok=False).err
    assert not trained
    command(*options, "--name", "own")
    assert trained == [("bb", 1, "main", 1)]


def test_changed_settings_or_data_are_refused_with_the_difference(swept, data, tmp_path, unbroken):
    with pytest.raises(ReplayError, match=r"settings.dropout: 0.1 in the warehouse, 0.3 here"):
        toy.sweep(swept, data, "dropout=0.3")
    with pytest.raises(ReplayError, match="can add to them but not remove"):
        toy.sweep(swept, data, dev_languages=["aa"])
    changed = shutil.copytree(data, tmp_path / "changed")
    with (changed / "bb.dev").open("a") as file:
        file.write("kid\tkiden\tN;PL\n")
    with pytest.raises(ReplayError, match="the data of bb"):
        toy.sweep(swept, changed)
    assert toy.recorded(swept) == unbroken


def edited(data, folder, *replacements):
    copy = shutil.copytree(data, folder / "edited")
    text = toy.SPEC
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    (copy / "toy.toml").write_text(text)
    return copy


def test_edits_that_leave_training_as_it_was_do_not_block_resuming(swept, data, tmp_path, trained):
    moved = edited(
        data,
        tmp_path,
        ('"{language}.train"', '["new/{language}.tsv", "{language}.txt"]'),
        ("[files]", "# A comment.\ntest_limit = 500\n[files]\nstems = { dd = 'd' }"),
        ('"tags"]', '"tags", "ignore"]\nsample_dev = true'),
        ("[settings]", "[settings]\nclip_norm = 3"),
    )
    (moved / "new").mkdir()
    for language in toy.SUFFIXES:
        (moved / f"{language}.train").rename(moved / f"new/{language}.tsv")
    length = toy.lengths(swept)["aa"]
    toy.sweep(swept, moved, languages=["aa"], train_to=length + 1)
    assert [call[-1] for call in trained] == [length + 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"source", "target"', '"target", "source"', "data.columns"),
        ('.train"\ndev = "{language}.dev', '.dev"\ndev = "{language}.train', "files.train"),
        ("[files]", "dev_limit = 5\n[files]", "dev_limit"),
    ],
)
def test_an_edit_that_changes_the_examples_is_refused_even_for_a_new_language(
    root, data, tmp_path, old, new, message
):
    toy.sweep(root, data, "epochs=1", **ONE_RUN)
    with pytest.raises(ReplayError, match=message):
        toy.sweep(root, edited(data, tmp_path, (old, new)), "epochs=1", languages=["bb"], dev_languages=[])


def test_all_files_are_checked_before_anything_is_trained_or_stored(root, data, tmp_path):
    broken = shutil.copytree(data, tmp_path / "broken")
    (broken / "cc.test").write_text("")
    with pytest.raises(ReplayError, match=r"cc\.test"):
        toy.sweep(root, broken)
    assert not root.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--languages", "aaa"], "Did you mean aa?"),
        (["--dev-languages", "zz"], "no training file for zz"),
        (["--languages", ","], "names no language"),
        (["--device", "cuda:99"], "Use --device cpu"),
        (["--device", "gpu"], "Unknown device"),
        (["--seeds", "1000000"], "at most 100,000 runs"),
        (["--seeds", "9" * 30], "at most 100,000 runs"),
        (["--seeds", "2", "--seed", "2"], "Give one of the two"),
        (["--grid", "dropout"], "takes KEY=A,B"),
        (["--grid", "dropout=0.1,"], "takes KEY=A,B"),
        (["--grid", "dropuot=0.1"], "Did you mean dropout?"),
        (["--grid", "dropout=0.1,2"], "less than 1"),
        (["--grid", "epochs=1,2"], "all configs of a task share this"),
        (
            [f"--grid={key}_size={','.join(map(str, range(1, 102)))}" for key in ("batch", "hidden")],
            "10,201 configs",
        ),
    ],
)
def test_a_mistaken_command_stores_nothing(command, root, arguments, message):
    assert message in command(*arguments, ok=False).err
    assert not root.exists()


def test_the_command_in_a_censored_picks_message_trains_those_runs_on(command, cli, root, tmp_path):
    options = ["--name", "it's short", "--set", "epochs=3", "--languages", "aa,bb"]
    command(*options)
    before = cli("pick", "devset", "devlang", "--format", "json").json()
    advice = cli("pick", "fixed:6", ok=False).err
    cli(*shlex.split(advice[advice.index("replay sweep") :].splitlines()[0])[1:])
    assert {row["status"] for row in cli("pick", "fixed:6", "--format", "json").json()} == {"ok"}
    assert cli("pick", "devset", "devlang", "--format", "json").json() == before
    command(*options, "--train-to", "6", "-w", tmp_path / "at-once")
    assert toy.recorded(root) == toy.recorded(tmp_path / "at-once")


def test_one_failing_run_stops_no_other_and_the_same_command_mends_it(
    command, cli, root, unbroken, monkeypatch
):
    train = Trainer.train

    def failing(self, epoch):
        if (*self._key[1:4], epoch) == ("bb", 1, "main", 3):
            raise RuntimeError("out of luck")
        return train(self, epoch)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "train", failing)
        assert "1 of 6 runs failed" in command(ok=False).err
    assert "toy/bb (seed 1, main) failed: RuntimeError: out of luck" in cli("status").out
    [summary] = cli("status", "--format", "json").json()
    assert (summary["complete"], summary["failed"]) == (5, 1)
    assert cli("compare", "devset", "devlang", "--format", "json").json()[0]["runs"] == 2
    command()
    assert toy.recorded(root) == unbroken


def test_a_dry_run_lists_the_runs_and_stores_nothing(command, root):
    result = command("--dry-run", "--set", "epochs=3", "--seeds", "2", "--format", "json")
    assert [row["epochs_to_train"] for row in result.json()] == [3] * 12
    assert "12 runs and about 36 epochs" in result.err
    assert "may need" not in result.err
    assert not root.exists()


def test_a_sweep_that_will_not_fit_warns_before_it_trains(command, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(estimate.shutil, "disk_usage", lambda folder: usage)
    messages = command("--set", "epochs=1", "--languages", "aa").err
    assert messages.index("may need") < messages.index("runs to train")


def test_evaluating_less_often_trains_alike_and_resumes(root, data, tmp_path):
    toy.sweep(root, data, "epochs=6", **ONE_RUN)
    sparse, overrides = tmp_path / "sparse", ("epochs=4", "evaluate_every=2")
    toy.sweep(sparse, data, *overrides, **ONE_RUN)
    toy.sweep(sparse, data, *overrides, train_to=5, **ONE_RUN)
    scores = "FROM scores WHERE {} ORDER BY ALL"
    assert toy.query(sparse, scores.format("true")) == toy.query(root, scores.format("epoch % 2 = 0"))
    assert replay.pick("vote:2,at=6", warehouse=sparse)["members"].to_list() == [[4, 6]]
    for refused, reason in [(["evaluate_every=2"], "extension rule"), (["epochs=5", overrides[1]], "divide")]:
        with pytest.raises(ReplayError, match=reason):
            toy.sweep(tmp_path / "refused", data, *refused)
