"""From an asked epoch to a score: statuses, metrics, and what the user is told."""

import math
import shlex

import duckdb
import polars as pl
import pytest

import replay
from warehouse.errors import ReplayError

from ..build import Run, add_task, peak, ramp


def only(root, policy, **options):
    return replay.pick(policy, warehouse=root, **options).row(0, named=True)


def test_an_asked_epoch_is_rounded_and_then_goes_to_the_nearest_recorded_one(root):
    scores = {10: 0.1, 20: 0.2, 40: 0.4}
    add_task(root, [Run("a", scores, scores)])
    expected = {"9.4": None, "9.5": 10, "15": 10, "15.5": 20, "30.4": 20, "31": 40, "40.4": 40, "40.5": None}
    picks = replay.pick(*(f"fixed:{asked}" for asked in expected), warehouse=root)
    assert picks["epoch"].to_list() == picks["stopped_at"].to_list() == list(expected.values())
    assert picks["test"].to_list() == [scores.get(epoch) for epoch in expected.values()]
    assert picks["status"].to_list() == ["no_data"] + ["ok"] * 6 + ["censored"]


@pytest.mark.parametrize("policy", ["fixed:9", "average:1,at=9", "ema:0.5,at=9"])
@pytest.mark.parametrize("configs", [[""], ["x", "y"]])
def test_a_stop_before_the_first_evaluation_gets_no_later_epochs_score(root, policy, configs):
    scores = {10: 0.1, 20: 0.2}
    add_task(root, [Run("a", scores, scores, config=config) for config in configs])
    [pick] = replay.pick(policy, warehouse=root).to_dicts()
    assert (pick["epoch"], pick["test"], pick["status"]) == (None, None, "no_data")
    assert pick["reason"].endswith(("first evaluated after the asked epoch", "leads up to its end"))


def test_a_censored_pick_gives_the_command_that_trains_on(root, cli):
    runs = [
        Run(name, ramp(n), ramp(n), seed) for name, n in (("a b", 5), ("c", 6), ("d", 9)) for seed in (0, 1)
    ]
    add_task(root, runs, command=["morph", "--data", "it's here"])
    add_task(root, runs, task="theirs", unit="step")
    notices = cli("pick", "fixed:8", "fixed:7").err
    [command] = [line for line in notices.splitlines() if "replay sweep" in line]
    assert shlex.split(command) == [
        "replay", "sweep", "morph", "--data", "it's here", "--languages", "a b,c",
        "--seed", "0", "--seed", "1", "--train-to", "8", "-w", str(root),
    ]  # fmt: skip
    assert "a recording up to step 8" in notices


@pytest.mark.parametrize("test", [{1: 0.7, 3: 0.8}, [0.7, math.nan, 0.8]])
def test_a_pick_never_borrows_another_epochs_test_score(root, test):
    add_task(root, [Run("a", peak(2, 3), test)])
    picks = replay.pick("devset", "fixed:2", warehouse=root)
    assert picks.select("epoch", "dev", "test", "status").rows() == [(2, 0.9, None, "no_data")] * 2
    assert "test/accuracy" in picks["reason"][0]


def test_a_target_without_a_dev_set_is_served_by_the_policies_that_need_none(root):
    add_task(root, [Run("a", peak(4, 9), phase="selection"), Run("b", test=ramp(6), loss=[3, 2, 1, 1])])
    picks = replay.pick("devset", "devlang", "fixed:2", "last", "train-loss:1", "oracle", warehouse=root)
    assert picks["test"].to_list() == [None, 0.004, 0.002, 0.006, 0.003, 0.006]
    assert picks["reason"][0] == "the run has no dev/accuracy"


def test_without_test_scores_dev_is_reported_and_labelled(root, cli):
    add_task(root, [Run("a", [0.2, 0.6, 0.4]), Run("b", [0.2, 0.4, 0.3])])
    result = cli("compare", "devset", "last", "--format", "json")
    last = result.json()[1]
    assert (last["test"], last["dev_only"], last["metric"]) == (None, True, "dev/accuracy")
    assert (last["dev"], last["delta"]) == (pytest.approx(0.35), None)
    assert "not test scores" in result.err
    assert "dev accuracy" in cli("compare", "devset", "last").out
    assert only(root, "devset")["status"] == "ok"


def test_selecting_on_one_series_and_reporting_another(root):
    other = {
        ("dev", "ctc/wer"): [0.3, 0.1, 0.2],
        ("test", "ctc/wer"): [0.6, 0.5, 0.4],
        ("final_test", "accuracy"): {3: 0.5},
        ("wiki/en", "accuracy"): [0.1, 0.2, 0.3],
    }
    add_task(root, [Run("a", peak(1, 3), ramp(3), other=other)], directions={"ctc/wer": False})
    for options, expected in [
        ({}, (1, 0.001)),
        ({"metric": "ctc/WER"}, (2, 0.5)),
        ({"select_on": "ctc/wer"}, (2, 0.002)),
        ({"select_on": "dev/ctc/wer", "metric": "wiki/en/accuracy"}, (2, 0.2)),
        ({"select_on": "wiki/en/accuracy"}, (3, 0.003)),
    ]:
        row = only(root, "devset", **options)
        assert (row["epoch"], row["test"]) == expected, options
    with pytest.raises(ReplayError, match="no known epoch"):
        only(root, "last", metric="final_test/accuracy")
    with pytest.raises(ReplayError, match="upper bound"):
        only(root, "devset", select_on="test/accuracy")
    with pytest.raises(ReplayError, match="It has: dev/accuracy, dev/ctc/wer"):
        only(root, "devset", metric="bleu")


def test_nothing_is_guessed(root):
    runs = [Run("a", [1, 2], [1, 2], other={("dev", "bleu"): [2, 1]})]
    add_task(root, runs, metric="my score", higher=None, directions={"bleu": True})
    with pytest.raises(ReplayError, match="several dev metrics and no accuracy: bleu, my score"):
        only(root, "devset")
    for policy in ("devset", "devlang", "oracle", "patience:1,like=keras"):
        with pytest.raises(ReplayError, match="replay import --task t --higher-is-better 'my score'"):
            only(root, policy, metric="my score")
    assert only(root, "fixed:2", metric="my score")["test"] == 2


def test_tasks_never_mix_and_one_without_the_metric_is_named(root, caplog):
    add_task(root, [Run("a", peak(2, 9), ramp(9)), Run("b", peak(4, 9), ramp(9))], task="one")
    add_task(root, [Run("a", peak(6, 9), ramp(9)), Run("b", peak(8, 9), ramp(9))], task="it's; two")
    add_task(root, [Run("a", [1], [1])], task="three", metric="bleu")
    picks = replay.pick("devlang", warehouse=root, metric="accuracy")
    assert picks.select("task", "epoch").rows() == [
        ("it's; two", 8),
        ("it's; two", 6),
        ("one", 4),
        ("one", 2),
    ]
    assert "Left out: three" in caplog.text


def test_prechelts_error_needs_the_scale_of_a_percentage(root):
    add_task(root, [Run("a", [50, 60, 59, 50, 70], ramp(5))])
    picks = replay.pick("gl:5", "gl:5,perfect=100", warehouse=root)
    assert picks.select("epoch", "stopped_at").rows() == [(None, None), (2, 4)]
    assert "perfect=100" in picks["reason"][0]


def test_unfinished_runs_are_marked_and_left_out_of_comparisons(root, cli):
    add_task(
        root, [Run("a", [0.5], [0.2]), Run("b", [0.5], [0.4], status="running"), Run("c", status="pending")]
    )
    assert [row["finished"] for row in cli("pick", "last", "--format", "json").json()] == [True, False, False]
    assert "ok, unfinished" in cli("pick", "last").out
    result = cli("compare", "last", "--format", "json")
    assert [(row["runs"], row["left_out"], row["test"]) for row in result.json()] == [(1, 2, 0.2)]
    assert "2 of 3 runs are unfinished" in result.err
    [row] = cli("compare", "last", "--include-unfinished", "--format", "json").json()
    assert (row["runs"], row["test"]) == (2, pytest.approx(0.3))


def test_the_shown_sql_gives_the_same_picks_in_plain_duckdb(root, cli):
    """It is also the plain version of the engine's shortcuts."""
    runs = [
        Run(name, peak(best, n), ramp(n), loss=ramp(n)) for name, best, n in (("a'--", 2, 4), ("b", 7, 9))
    ]
    runs += [Run("c", test=ramp(5)), Run("d", status="pending")]
    add_task(root, runs, task="one\n$two", rule=(3, 2), dev_languages=["a'--", "b"])
    add_task(root, runs[:2], task="three")
    policies = [
        "devset",
        "devlang",
        "devlang-curve",
        "fixed:3",
        "fixed:6",
        "patience:2",
        "patience:9,exhausted=score",
        "pq:1,strip=2",
        "oracle",
    ]
    query = cli("pick", *policies, "--show-sql").out
    picks = replay.pick(*policies, warehouse=root)
    with duckdb.connect(root / "warehouse.duckdb", read_only=True) as db:
        shown = pl.DataFrame(db.sql(query))
    columns = [name for name in shown.columns if name != "draw"]
    assert set(picks["status"]) == {"ok", "censored", "exhausted", "no_data"}
    assert shown.select(columns).rows() == picks.select(columns).rows()


def test_runs_of_tasks_that_were_added_in_turns_stay_apart(root):
    add_task(root, [Run("a", peak(2, 9), ramp(9))], task="one")
    add_task(root, [Run("b", peak(4, 9), ramp(9))], task="two")
    add_task(root, [Run("c", peak(6, 9), ramp(9))], task="later")
    with duckdb.connect(root / "warehouse.duckdb") as db:
        db.execute("UPDATE run_index SET task = 'one' WHERE task = 'later'")
    assert replay.pick("devlang", "devset", warehouse=root, task="one")["epoch"].to_list() == [6, 2, 2, 6]


def test_an_epoch_that_stands_in_for_the_asked_one_is_announced(root, caplog):
    scores = {10: 0.1, 20: 0.2}
    add_task(root, [Run("a", scores, scores)])
    only(root, "fixed:9.5")
    assert "stands in" not in caplog.text
    only(root, "fixed:14")
    assert "stands in. The farthest is 10 for 14." in caplog.text


def test_percentages_beside_fractions_are_pointed_out(root, caplog):
    add_task(root, [Run("a", [41], [40]), Run("b", [0], [0])], task="fine")
    add_task(root, [Run("a", [41], [40]), Run("b", [0.41], [0.4])], task="mixed")
    replay.compare("devset", "last", warehouse=root)
    [message] = [message for message in caplog.messages if "percentages" in message]
    assert message.startswith("mixed: no comparison for devset, last: percentages, as of a (seed 0), are")


def test_policies_in_a_list_get_advice(root):
    with pytest.raises(ReplayError, match="an argument of its own"):
        replay.compare(["devset", "last"], warehouse=root)
