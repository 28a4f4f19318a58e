"""`replay.curves`, and frames in place of a warehouse."""

import inspect
import re
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import replay
from replay import ReplayError
from tests.replay.build import Run, add_task

ONE_RUN = {"epoch": [1, 2, 3], "dev_accuracy": [0.1, 0.7, 0.5], "test_accuracy": [0.2, 0.1 + 0.2, 0.6]}
LONG = pd.DataFrame(
    [
        (language, epoch, split, "accuracy", value)
        for language, best in (("NA", 1), ("007", 2))
        for epoch in (1, 2)
        for split, value in (("dev", 0.9 if epoch == best else 0.1), ("test", epoch / 4))
    ],
    columns=["language", "epoch", "split", "metric", "value"],
)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    root = tmp_path_factory.mktemp("notebook")
    runs = [
        Run("a", {1: 0.1, 2: float("nan")}, {2: 0.4, 3: 0.5}, other={("dev", "loss"): [3.0, 2.0]}),
        Run("a", [0.6], [0.7], seed=1, status="running"),
        Run("b", [0.8], [0.9]),
        Run("b", [0.3], phase="selection"),
    ]
    add_task(root, runs)
    return add_task(root, [Run("c", [0.2], [0.3]), Run("d", [0.2], [0.3])], task="u")


def test_curves_keep_gaps_and_nan_apart(stored):
    found = replay.curves(task="t", language="a", seed=0, warehouse=stored)
    assert (
        str(found.select("epoch", "dev", "test").rows()) == "[(1, 0.1, None), (2, nan, 0.4), (3, None, 0.5)]"
    )


def test_curves_take_lists_and_name_their_series(stored):
    found = replay.curves(language=["b", "c"], phase=None, warehouse=stored)
    assert found.select("task", "phase", "dev").rows() == [
        ("t", "main", 0.8),
        ("t", "selection", 0.3),
        ("u", "main", 0.2),
    ]
    losses = replay.curves("t", metric="dev/loss", warehouse=stored)
    assert losses.select("dev", "test", "metric").rows() == [(3.0, None, "dev/loss"), (2.0, None, "dev/loss")]
    assert replay.curves("t", seed=[1], warehouse=stored)["finished"].to_list() == [False]


@pytest.mark.parametrize("asked", [{"language": ["a", "z"]}, {"seed": 7}, {"phase": "dev"}, {"config": "x"}])
def test_curves_refuse_what_is_not_there(stored, asked):
    with pytest.raises(ReplayError, match=next(iter(asked))):
        replay.curves(warehouse=stored, **asked)


def test_listed_languages_may_lie_in_different_tasks(stored, cli):
    options = ["--task", "t", "--task", "u", "--language", "b", "--language", "c", "-w", stored]
    for command in (["pick", "last"], ["status", "--runs"], ["compare", "last", "--by", "language"]):
        rows = cli(*command, *options, "--format", "json").json()
        assert {(row["task"], row["language"]) for row in rows} == {("t", "b"), ("u", "c")}
        assert "no language 'z'" in cli(*command, *options, "--language", "z", ok=False).err


def test_a_repeated_single_option_is_refused_or_warned_of(stored, cli):
    for flag in ("--metric", "--select-on"):
        refused = cli("pick", "last", "-w", stored, flag, "loss", f"{flag}=accuracy", ok=False)
        assert f"{flag} takes one value, and was given 2" in refused.err
    err = cli("pick", "last", "--task", "u", "--task", "t", "-w", "elsewhere", "-w", stored).err
    assert "--warehouse was given 2 times, and only the last counts" in err
    assert "--task was" not in err


def test_sql_shows_no_float_dust_but_exports_every_digit(stored, cli):
    query = "SELECT 0.1::DOUBLE + 0.2 AS a, 0.3::FLOAT::DOUBLE AS b, [a] AS c, 1700000000123.5::DOUBLE AS d"
    assert cli("sql", query, "-w", stored).out.split()[-4:] == ["0.3", "0.3", "[0.3]", "1700000000123.5"]
    assert cli("sql", query, "-w", stored, "--format", "json").json()[0]["c"] == [0.1 + 0.2]
    assert "\n0.30000000000000004," in cli("sql", query, "-w", stored, "--format", "csv").out


@pytest.mark.parametrize("frame", [pl.DataFrame(ONE_RUN), pd.DataFrame(ONE_RUN).set_index("epoch")])
def test_three_columns_are_one_run(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picks = replay.pick("devset", data=frame)
    assert picks.select("task", "language", "epoch", "test").rows() == [("data", "data", 2, 0.1 + 0.2)]
    assert not list(tmp_path.iterdir())


def test_a_long_frame_keeps_its_labels_as_text():
    table = replay.compare("devset", "last", data=LONG.iloc[::-1], by="language").filter(
        policy=pl.lit("last")
    )
    assert table.select("language", "delta").rows() == [("007", 0.0), ("NA", 0.25)]


def test_curves_go_back_in_as_data(stored):
    picks = replay.pick("last", data=replay.curves("u", warehouse=stored).with_columns(tokens=[1, 2]))
    assert picks.select("task", "language", "test").rows() == [("u", "c", 0.3), ("u", "d", 0.3)]


def test_a_frame_takes_the_options_of_import():
    frame = pl.DataFrame({"epoch": [1, 2], "dev_slips": [1, 2], "test_slips": [3, 4]})
    with pytest.raises(ReplayError, match="data_options="):
        replay.pick("devset", data=frame)
    assert replay.pick("devset", data=frame, data_options={"lower_is_better": "slips"})["test"].item() == 3


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"data": "curves.csv"}, "not a str"),
        ({"data": LONG, "warehouse": "w"}, "not both"),
        ({"data": LONG, "data_options": {"rules": 3}}, "no 'rules'"),
        ({"data": pl.DataFrame({"x": [1]})}, "^data="),
        ({"data": pl.DataFrame({"metric": ["test/accuracy"], "select_on": ["dev/loss"]})}, "holds dev/loss"),
    ],
)
def test_bad_data_is_explained(given, message):
    with pytest.raises(ReplayError, match=message):
        replay.pick("devset", **given)


def test_the_reference_names_every_function_and_keyword():
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    assert [name for name in replay.__all__ if not re.search(rf"`(replay\.)?{name}\b", page)] == []
    for _, function in inspect.getmembers(replay.api, inspect.isfunction):
        if function.__module__ == "replay.api":
            assert set(inspect.signature(function).parameters) <= set(re.findall(r"\w+", page))


def test_a_configs_name_has_no_float_dust(root, tmp_path):
    for trial, dropout in enumerate([0.1 * 3, 0.7 + 0.1]):
        folder = tmp_path / "logs" / "de" / f"trial_{trial}"
        folder.mkdir(parents=True)
        pl.DataFrame(ONE_RUN).write_csv(folder / "metrics.csv")
        (folder / "hparams.json").write_text(f'{{"dropout": {dropout}}}')
    replay.import_logs(tmp_path / "logs", warehouse=root)
    runs = replay.sql("SELECT config, hyperparameters FROM runs ORDER BY 1", root)
    assert runs["config"].to_list() == ["dropout=0.3", "dropout=0.8"]
    assert "0.30000000000000004" in runs["hyperparameters"][0]


@pytest.mark.parametrize(("shared", "kept"), [(False, [[1], [1, 2, 3]]), (True, [[1, 2]])])
def test_pruning_one_language_spares_what_the_others_need(cli, root, shared, kept):
    for language, best in (("a", 1), ("b", 2)):
        with replay.Recorder("t", language, warehouse=root, shared_model=shared) as run:
            for epoch in (1, 2, 3):
                weights = None if shared and language == "b" else {"w": [float(epoch)]}
                run.record(epoch, dev={"accuracy": float(epoch == best)}, weights=weights)
    cli("prune", "devset", "--language", "a", "--yes")
    left = replay.sql(
        "SELECT list(epoch ORDER BY epoch) FROM checkpoints GROUP BY language ORDER BY language", root
    )
    assert left.to_series().to_list() == kept
