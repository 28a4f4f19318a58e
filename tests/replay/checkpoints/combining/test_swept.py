"""Combinations of runs that our trainers made."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
import torch

import replay
from replay.own import workers

from ....trainers import toy
from ....trainers.tiny import data_file, train
from ....trainers.translator import needs_opennmt


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    monkeypatch.setattr(workers, "available_cores", lambda: 1)


def accuracy(result, file):
    rows = [line.split("\t") for line in file.read_text(encoding="utf-8").splitlines()]
    right = {
        row["source"]: row["prediction"] == pair[1] for row, pair in zip(result.json(), rows, strict=True)
    }
    counted = right.values() if "tsv" in file.name else [right[row["source"]] for row in result.json()]
    return sum(counted) / len(counted)


@pytest.mark.parametrize("task", [pytest.param("norm", marks=needs_opennmt), "transl"])
def test_the_model_that_is_checked_out_is_the_one_that_was_scored(cli, root, trained_run, task):
    trained_run(task)
    file = data_file(Path("data"), task, "aa", "test")
    [pick] = cli("pick", "average:2", "--format", "json").json()
    folder = cli("checkout", "average:2", "--language", "aa").out.strip()
    assert 0 < pick["test"] == accuracy(cli("predict", folder, file, "--format", "json"), file)


def test_an_averages_score_is_that_of_its_predictions_and_outlives_its_weights(cli, root, tmp_path):
    train(root, tmp_path, "morph", epochs=22)
    file, columns = data_file(tmp_path, "morph", "aa", "test"), ["members", "dev", "test", "status"]
    state = torch.get_rng_state()
    pick = replay.pick("average:20", warehouse=root)[columns]
    assert torch.equal(state, torch.get_rng_state())
    assert pick["members"].to_list() == [list(range(3, 23))]
    predicted = cli("predict", "average:20", "--language", "aa", file, "--format", "json")
    assert 0 < pick["test"].item() == accuracy(predicted, file)

    cli("export", tmp_path / "exported")
    cli("import", tmp_path / "exported", "-w", tmp_path / "imported")
    cli("import", root, "-w", tmp_path / "merged")
    cli("prune", "average:20", "--yes")
    assert replay.sql("SELECT epoch FROM checkpoints ORDER BY 1", root)["epoch"].to_list() == list(
        range(3, 23)
    )
    cli("prune", "last", "--yes")
    replay.score(lambda *_: 1 / 0, "last", warehouse=tmp_path / "imported", again=True)
    for warehouse in (tmp_path / "imported", root):
        picks = replay.pick("average:20", "average:19", warehouse=warehouse)
        assert picks[columns].head(1).equals(pick)
        assert picks["status", "test"].row(1) == ("no_weights", None) and "pruned" in picks["reason"][1]
    assert replay.pick("average:20", warehouse=tmp_path / "merged")[columns].equals(pick)
    assert "pruned" in cli("checkout", "average:20", "--language", "aa", ok=False).err


def test_a_vote_equals_a_plain_count_and_what_predict_gives(cli, swept, data):
    rows = toy.query(
        swept,
        """SELECT language, any_value(source), list(prediction ORDER BY epoch DESC), any_value(reference)
           FROM predictions WHERE phase = 'main' AND split = 'test' AND epoch <= 4
           GROUP BY language, example""",
    )
    assert any(sorted(Counter(said).values())[-2:] in ([1, 1], [2, 2]) for _, _, said, _ in rows), "no ties"
    elected = [
        (language, source, max(said, key=said.count), answer) for language, source, said, answer in rows
    ]
    for language, test in replay.pick("vote:4,at=4", warehouse=swept)["language", "test"].rows():
        assert test == sum(text == answer for whose, _, text, answer in elected if whose == language) / 15
    predicted = cli("predict", "vote:4,at=4", "--language", "bb", data / "bb.test", "--format", "json").json()
    assert {(row["source"], row["prediction"]) for row in predicted} == {
        row[1:3] for row in elected if row[0] == "bb"
    }
    folder = cli("checkout", "vote:4,at=4", "--language", "bb", "-o", swept.parent / "voters").out.strip()
    assert cli("predict", folder, data / "bb.test", "--format", "json").json() == predicted


def test_only_the_languages_and_splits_that_are_asked_for_are_scored(cli, swept, data):
    scored = (
        "SELECT DISTINCT language, split FROM combination_scores JOIN run_index USING (run_id) ORDER BY ALL"
    )
    cli("compare", "devset", "average:2..3", "--language", "bb", "--metric", "dev/accuracy")
    assert toy.query(swept, scored) == [("bb", "dev")]
    cli("rescore", data / "aa.test", "--split", "again", "--language", "aa")
    asking = ["top:2", "--language", "aa", "--format", "json"]
    [again], [test] = (
        cli("pick", *asking, "--metric", f"{split}/accuracy").json() for split in ("again", "test")
    )
    assert again["test"] == test["test"] is not None
    [loss] = cli("pick", *asking, "--metric", "train/loss", "--select-on", "accuracy", ok=False).json()
    assert loss["status"] == "unscored" and "no train/loss" in loss["reason"]


def test_comparisons_and_the_report_take_a_combinations_own_outcomes_and_cost(swept, tmp_path):
    policies = ["fixed:4", "average:4,at=4"]
    table = replay.compare(*policies, warehouse=swept, by="language").filter(policy=pl.lit(policies[1]))
    assert table["delta"].abs().sum() > 0 and table["epochs"].to_list() == [4] * 3
    assert (table["gained"] - table["lost"]).to_list() == pytest.approx((table["delta"] * 15).to_list())
    assert "average:4,at=4" in replay.report(
        *policies, "average:3,at=999", warehouse=swept, output=tmp_path / "r.html"
    ).read_text(encoding="utf-8")


def test_a_script_without_a_main_guard_scores_in_workers(swept, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import replay, replay.own\n"
        "print('started', flush=True)\n"
        "replay.own.workers.available_cores = lambda: 2\n"
        f"print(replay.pick('soup:3', 'average:2', warehouse={str(swept)!r})['test'].null_count())\n"
    )
    assert subprocess.run([sys.executable, script], capture_output=True, text=True).stdout == "started\n0\n"
