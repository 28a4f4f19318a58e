"""From a spreadsheet of labels to predictions, as a user would go."""

import json
import random
import shutil
from importlib import import_module
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import replay
from warehouse.errors import ReplayError

from ...trainers import toy

SMALL = {"epochs": 8, "embedding_size": 12, "hidden_size": 16, "batch_size": 8, "learning_rate": 0.03}
QUICK = {"seeds": 2, "folds": 2, "settings": SMALL | {"dropout": 0.1}}
FLAGS = ["--seeds", 2, "--folds", 2, *(f"--set={key}={value}" for key, value in QUICK["settings"].items())]
HEADER = ["Lemma", "Inflected form", "Features"]


def verbs(count, seed=0):
    chance = random.Random(seed)
    lemmas = sorted({"".join(chance.choices("abdik", k=chance.randint(2, 4))) for _ in range(3 * count)})
    rows = [[x, x + "s", "N;PL"] if chance.random() < 0.5 else [x, x, "N;SG"] for x in lemmas]
    return pl.DataFrame(chance.sample(rows, count), schema=HEADER, orient="row")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.setattr("replay.own.workers.local_workers", toy.in_this_process)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """The folder with `verbs.csv`, its `warehouse` and its `model`, and the row that `fit` gave."""
    folder = tmp_path_factory.mktemp("fitted")
    verbs(80).write_csv(folder / "verbs.csv", separator=";")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("replay.own.workers.local_workers", toy.in_this_process)
        row = replay.fit(folder / "verbs.csv", folder / "model", warehouse=folder / "warehouse", **QUICK)
    return folder, row.row(0, named=True)


def test_its_task_points_to_the_estimate_and_can_be_scored_later(cli, root, fitted, monkeypatch):
    monkeypatch.setattr("replay.own.workers.available_cores", lambda: 1)
    shutil.copytree(fitted[0] / "warehouse", root)
    assert "README.md" in cli("compare").out
    verbs(25, seed=1).write_csv("new.csv")
    cli("rescore", "new.csv", "--split", "new", "--workers", 1)
    assert "--metric new/accuracy" in cli("compare").out
    assert "Warning" not in cli("checkout", "cv", "--seed", 1, "-o", "one").err
    rows = replay.compare(warehouse=root, metric="new/accuracy").drop_nulls("test")
    assert rows["policy"].to_list() == ["last", "holdout", "refit", "cv"]


def test_the_estimate_is_from_held_out_rows_and_holds_for_new_ones(fitted):
    folder, row = fitted
    assert list(row) == ["examples", "policy", "accuracy", "ci_low", "ci_high"]
    assert (row["examples"], row["policy"]) == (80, "vote:4,seeds=vote")
    runs = replay.sql("SELECT seed, phase FROM runs ORDER BY ALL", folder / "warehouse").rows()
    assert runs == [(1, "fold1"), (1, "fold2"), (1, "main"), (2, "main")]
    new = verbs(150, seed=1).join(verbs(80), on="Lemma", how="anti")
    predicted = replay.predict(folder / "model", new)
    assert predicted.columns == [*HEADER, "prediction", "confidence"]
    right = predicted["prediction"] == predicted["Inflected form"]
    assert 0.2 < row["ci_low"] < right.mean() <= row["ci_high"]
    assert predicted["confidence"].mean() == pytest.approx(right.mean(), abs=0.15)
    settings = json.loads((folder / "model/settings.json").read_text())
    assert (settings["dev"], settings["test"], settings["fit"]["accuracy"]) == (None, None, row["accuracy"])
    assert f"about {row['accuracy']:.0%} of new words" in (folder / "model/README.md").read_text()


def test_labels_that_cannot_be_learnt_get_no_credit_however_often_they_are_listed(root):
    chance = random.Random(0)
    noise = verbs(30).with_columns(
        pl.Series(HEADER[1], ["".join(chance.sample("abdik", 3)) for _ in range(30)])
    )
    row = replay.fit(pl.concat([noise] * 3), "model", warehouse=root, **QUICK).row(0, named=True)
    memorized = replay.predict("model", noise)
    assert row["accuracy"] < 0.15 < 0.5 < (memorized["prediction"] == memorized[HEADER[1]]).mean()


def test_the_folder_needs_no_warehouse_and_puts_the_doubtful_first(fitted, cli):
    shutil.copytree(fitted[0] / "model", "model")
    Path("todo.csv").write_text("No.,Features,Lemma\n1,N;PL,kab\n2,n;pl,kab\n3,N;SG,dib\n4,N;SG,dxb\n")
    result = cli("predict", "model", "todo.csv", "--doubtful-first", "--format", "csv")
    rows = pl.read_csv(result.out.encode())
    assert rows.columns == ["No.", "Features", "Lemma", "prediction", "confidence"]
    assert rows["confidence"].is_sorted() and rows.row(0)[::4] == (2, 0.0)
    assert "did you mean 'PL'?), in 1 row: line 3" in result.err and "'x', in 1 row: line 5" in result.err
    first = cli("predict", "model", "todo.csv", "--format", "json").json()[0]
    assert (first["source"], first["No."], first["prediction"]) == ("kab\tN;PL", "1", "kabs")
    again = replay.predict("model", pd.read_csv("todo.csv").assign(prediction="old"))
    assert again.columns[3:] == ["input_prediction", "prediction", "confidence"]
    assert again["confidence"].sort().to_list() == rows["confidence"].to_list()
    assert not Path("warehouse").exists()


def test_a_stopped_fit_goes_on_to_the_same_model_whatever_the_file_is_called(fitted, cli, monkeypatch):
    verbs(80).write_csv("other.txt", separator="\t", include_header=False)
    trainer = import_module("replay.own.trainers.training.trainer").Trainer
    train, trained = trainer.train, []

    def failing_once(self, epoch):
        trained.append(epoch)
        if len(trained) == 13:
            raise ValueError("stopped")
        return train(self, epoch)

    monkeypatch.setattr(trainer, "train", failing_once)
    assert "run the same command again" in cli("fit", "other.txt", *FLAGS, ok=False).err
    assert not Path("model").exists()
    result = cli("fit", "other.txt", *FLAGS, "--format", "json")
    assert result.json() == [fitted[1]] and len(trained) == 4 * 8 + 1
    assert "Warning" not in result.err and "no header" in result.err
    assert "95% interval" in cli("fit", "other.txt", *FLAGS).out and len(trained) == 4 * 8 + 1


def test_more_labels_make_a_new_task_and_never_replace_a_model(fitted, cli, root):
    shutil.copytree(fitted[0], ".", dirs_exist_ok=True)
    verbs(90).write_csv("verbs.csv")
    assert "holds another model" in cli("fit", "verbs.csv", *FLAGS, ok=False).err
    assert "is a file" in cli("fit", "verbs.csv", "-o", "verbs.csv", ok=False).err
    cli("fit", "verbs.csv", "-o", "second", "--seeds", 1, *FLAGS[2:])
    assert replay.sql("SELECT DISTINCT task FROM runs ORDER BY 1", root)["task"].to_list() == [
        "verbs",
        "verbs-2",
    ]
    assert "confidence" in replay.predict("second", "verbs.csv").columns
    cli("check")


def test_a_folder_that_cannot_take_the_model_is_refused_before_training(fitted, cli, root, monkeypatch):
    shutil.copytree(fitted[0] / "model", "model")
    verbs(90).write_csv("verbs.csv")
    assert "holds another model" in cli("fit", "verbs.csv", *FLAGS, ok=False).err
    assert "verbs.csv is a file" in cli("fit", "verbs.csv", "-o", "verbs.csv/model", *FLAGS, ok=False).err
    monkeypatch.setattr("os.access", lambda path, mode: path != Path.cwd())  # Root may write anywhere.
    assert "cannot be written to" in cli("fit", "verbs.csv", "-o", "new/model", *FLAGS, ok=False).err
    assert not root.exists()


def test_after_pruning_it_says_how_to_train_again(fitted, cli):
    shutil.copytree(fitted[0], ".", dirs_exist_ok=True)
    cli("prune", "last", "--yes")
    assert "replay drop verbs" in cli("fit", "verbs.csv", *FLAGS, ok=False).err
    cli("drop", "verbs", "--yes")
    assert cli("fit", "verbs.csv", *FLAGS, "--format", "json").json() == [fitted[1]]


def test_paradigms_promise_nothing_of_new_words_nor_one_seed_of_others(root):
    rows = [f"{x},{x}{end},V;{end}\n" for x in verbs(5)["Lemma"] for end in "abdi"]
    path = Path("caf\udce9.csv")  # as a Latin-1 system names it
    path.write_text("".join(rows))
    replay.fit(path, "model", warehouse=root, seeds=1, folds=2, settings=SMALL | {"epochs": 1})
    said = Path("model/README.md").read_text()
    assert "of the missing forms of your words" in said and "forms of 5 words" in said
    assert "new words like yours" not in said and "other seeds" not in said


def test_no_column_of_the_input_is_lost(fitted, cli):
    model, own = fitted[0] / "model", {"source": "Ana", "input_prediction": "a", "prediction": "b"}
    frame = pd.DataFrame([{"Lemma": "kab", "Features": "N;PL"} | own])
    frame.to_csv("todo.csv", index=False)
    [row] = cli("predict", model, "todo.csv", "--format", "json").json()
    assert (row["source"], row["input_source"]) == ("kab\tN;PL", "Ana") and {"a", "b"} < set(row.values())
    indexed = replay.predict(model, frame.set_index("Lemma"), columns="source,tags,ignore,ignore,ignore")
    assert indexed.equals(replay.predict(model, frame))
    for odd in (pd.DataFrame(), pd.concat({"level": frame}, axis=1)):
        with pytest.raises(ReplayError, match="he frame"):
            replay.predict(model, odd)


@pytest.mark.parametrize(
    ("before", "after"),
    [('"slope"', '"sloop"'), ('"tag_sets"', '"tags"'), ('"weight": 1.0', '"weight": 0'), ('"Lemma"', "7")],
)
def test_edited_settings_are_refused_by_name(fitted, cli, before, after):
    shutil.copytree(fitted[0], ".", dirs_exist_ok=True)
    settings = Path("model/settings.json")
    settings.write_text(settings.read_text().replace(before, after))
    assert "Cannot use model/settings.json" in cli("predict", "model", "verbs.csv", ok=False).err


def test_the_labels_cannot_be_passed_off_as_a_test_set(fitted, cli):
    shutil.copytree(fitted[0], ".", dirs_exist_ok=True)
    assert "trained on every row" in cli("rescore", "verbs.csv", "--split", "new", ok=False).err


def test_running_text_also_gets_the_accuracy_on_unseen_words(root):
    words = verbs(60).select(source="Lemma", target=pl.col("Lemma").str.replace("k", "c"))
    text = pl.concat([words, *[words.head(4)] * 15])
    row = replay.fit(text, "model", warehouse=root, **QUICK).row(0, named=True)
    assert row["examples"] == 120 and row["unseen_ci_low"] < row["unseen_accuracy"] < row["accuracy"]
    said = " ".join(Path("model/README.md").read_text().split())
    assert f"Expect about {row['accuracy']:.0%} of the words in the rest of your texts" in said
    assert f"not among your labels, expect about {row['unseen_accuracy']:.0%}" in said


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (19, [], "It takes 20"),
        (20_001, [], "20,001 rows, and fit takes at most 20,000"),
        (60_001, [], "over 60,000 lines"),
        (30, ["--model", "bert"], "the models are"),
        (30, ["--set", "train_limit=5"], "every row"),
        (30, ["--set", "checkpoints=none"], "checkpoints"),
        (30, ["--set", "epoch=5"], "Did you mean epochs"),
        (30, ["--folds", 31], "too few training examples"),
    ],
)
def test_what_cannot_be_served_is_refused_before_training(cli, root, rows, flags, message):
    Path("words.tsv").write_text("".join(f"w{number}\tv{number}\n" for number in range(rows)))
    assert message in cli("fit", "words.tsv", *flags, ok=False).err
    assert not Path("model").exists() and not (root / "runs").exists()
