"""The paper's numbers, and the points of its method that are easy to get wrong."""

import csv

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import replay
from replay.engine import run_lengths

from ..build import Run, add_task, peak, ramp

RULES = {"morph": (300, 100), "norm": (50, None), "transl": (20, None)}
# Better, equal, worse; then DevSet, DevLang, their difference and the largest one, in percent.
TABLES_2_AND_3 = {
    "morph": (23, 8, 72, 51.34, 49.99, -1.35, -18.0),
    "norm": (0, 2, 8, 74.88, 74.19, -0.69, -2.38),
    "transl": (2, 3, 0, 21.78, 22.30, 0.52, 1.30),
}


def rising_to(best, rule):
    """Rises to its best epoch and then falls, for as long as the rule trains."""
    length, extend = rule
    while extend and length - best < extend:
        length += extend
    return [1 - abs(epoch - best) / 1000 for epoch in range(1, length + 1)]


def test_the_published_points_give_tables_2_and_3(shared, root):
    with (shared / "paper" / "published.csv").open() as file:
        published = list(csv.DictReader(file))
    for task, rule in RULES.items():
        runs = []
        for row in (row for row in published if row["task"] == task):
            best, asked = int(row["devset_epoch"]), int(float(row["devlang_mean_epoch"]) + 0.5)
            dev = rising_to(best, rule)
            dev += [2.0] * (asked - len(dev))  # Epochs past the rule, which would win if DevSet saw them.
            test = dict.fromkeys(range(1, len(dev) + 1), 0.0)
            test |= {asked: float(row["devlang_test"]), best: float(row["devset_test"])}
            runs.append(Run(row["language"], dev, test))
            if row["selection_best_epoch"]:
                dev = rising_to(int(row["selection_best_epoch"]), rule)
                runs.append(Run(row["language"], dev, phase="selection"))
        add_task(root, runs, task=task, rule=rule)

    picks = replay.pick("devset", "devlang", warehouse=root)
    assert (len(published), set(picks["status"])) == (118, {"ok"})
    asked = {
        (task, language, policy): epoch
        for task, language, policy, epoch in picks.select("task", "language", "policy", "asked_epoch").rows()
    }
    for row in published:
        assert asked[row["task"], row["language"], "devset"] == int(row["devset_epoch"])
        printed = float(row["devlang_mean_epoch"])
        assert asked[row["task"], row["language"], "devlang"] == pytest.approx(printed, abs=0.005)

    table = replay.compare("devset", "devlang", warehouse=root)
    for task, expected in TABLES_2_AND_3.items():
        devset, devlang = table.filter(task=pl.lit(task)).iter_rows(named=True)
        assert (devlang["better"], devlang["equal"], devlang["worse"]) == expected[:3]
        scores = [devset["test"], devlang["test"], devlang["delta"], devlang["max_delta"]]
        assert [100 * score for score in scores] == pytest.approx(expected[3:], abs=0.005)


def selection(language, best, **options):
    return Run(language, peak(best, 30), phase="selection", **options)


def main(language, best=19, length=30, **options):
    return Run(language, peak(best, length), ramp(length), **options)


def asked(root, policy="devlang", **options):
    return dict(replay.pick(policy, warehouse=root, **options).select("language", "asked_epoch").rows())


def test_the_worked_example(root):
    add_task(root, [selection("L1", 14), selection("L2", 18), main("L3")])
    picks = replay.pick("devset", "devlang", warehouse=root)
    assert picks.select("policy", "epoch", "test").rows() == [("devset", 19, 0.019), ("devlang", 16, 0.016)]


def test_epochs_come_from_selection_runs_and_leave_the_target_out(root, caplog):
    add_task(
        root, [selection("a", 10), selection("b", 12), selection("c", 20), *(main(n, 3) for n in "abcd")]
    )
    with caplog.at_level("INFO"):
        assert asked(root) == {"a": 16, "b": 15, "c": 11, "d": 14}
    assert "selection runs" in caplog.text


def test_without_selection_runs_main_runs_serve_and_it_says_so(root, caplog):
    add_task(root, [main("a", 10), main("b", 12), main("c", 20)], dev_languages=["a", "b"])
    with caplog.at_level("INFO"):
        assert asked(root) == {"a": 12, "b": 10, "c": 11}
    assert "main runs" in caplog.text


def test_seeds_are_averaged_within_a_language_first(root):
    add_task(
        root, [*(selection("a", 10 + seed, seed=seed) for seed in range(3)), selection("b", 21), main("c")]
    )
    assert asked(root) == {"c": 16}


@pytest.mark.parametrize(
    ("bests", "mean", "epoch"),
    [
        ([[10], [11]], 10.5, 11),
        ([[11], [12]], 11.5, 12),
        ([[10], [10], [11]], 31 / 3, 10),
        ([[1, 1, 2], [1, 3, 3], [2, 2, 3], [4, 4, 4]], 2.5, 3),
    ],
)
def test_means_round_half_up_and_show_unrounded(root, bests, mean, epoch):
    runs = [
        selection(f"l{at}", best, seed=seed)
        for at, seeds in enumerate(bests)
        for seed, best in enumerate(seeds)
    ]
    add_task(root, [*runs, main("target")])
    assert replay.pick("devlang", warehouse=root).select("asked_epoch", "epoch").row(0) == (
        pytest.approx(mean),
        epoch,
    )


@pytest.mark.parametrize(
    ("highs", "length", "epoch", "stopped_at"),
    [
        ({200: 0.5, 301: 0.9}, 500, 200, 300),  # Exactly 100 back: the rule ends.
        ({201: 0.5, 301: 0.9}, 500, 301, 500),
        ({201: 0.5, 401: 0.9}, 500, 201, 400),
        ({150: 0.5, 250: 0.5}, 400, 150, 300),  # Reaching the maximum again does not extend.
        ({250: 0.5}, 350, 250, None),
        ({50: 0.5, 324: 0.9}, 324, 50, 300),  # Trained on for DevLang, which DevSet must not see.
    ],
)
def test_the_morph_rule(root, highs, length, epoch, stopped_at):
    dev = [highs.get(at, 0.1) for at in range(1, length + 1)]
    add_task(root, [Run("a", dev, ramp(length))], rule=(300, 100))
    row = replay.pick("devset", warehouse=root).row(0, named=True)
    assert (row["epoch"], row["stopped_at"]) == (epoch, stopped_at)
    assert row["status"] == ("ok" if stopped_at else "censored")
    assert run_lengths.rule_has_fired(dev, 300, 100) == (stopped_at is not None)
    if stopped_at:
        assert not run_lengths.rule_has_fired(dev[: stopped_at - 1], 300, 100)


def test_a_development_language_obeys_the_rule_too(root):
    late_peak = Run("a", [0.1, 0.5, 0.1, 0.1, 0.1, 0.9], phase="selection")
    add_task(root, [late_peak, main("b")], rule=(5, None))
    assert asked(root) == {"b": 2}


def test_equal_scores_count_as_equal_whatever_their_epochs(root):
    add_task(root, [selection("a", 5), Run("b", peak(9, 10), [0.5] * 10)])
    row = replay.compare("devset", "devlang", warehouse=root).row(1, named=True)
    assert (row["better"], row["equal"], row["worse"]) == (0, 1, 0)


@pytest.mark.parametrize(
    ("third", "why"),
    [
        ([], "c has no selection run"),
        ([main("c")], "c has no selection run"),
        ([selection("c", 3, status="running")], "c is unfinished"),
        ([selection("c", 3), Run("c", seed=1, phase="selection", status="pending")], "c is unfinished"),
        ([Run("c", [float("nan")] * 3, phase="selection")], "finite dev score"),
        ([Run("c", phase="selection")], "finite dev score"),
    ],
)
def test_a_development_language_never_drops_out_silently(root, third, why):
    add_task(root, [selection("a", 10), selection("b", 20), *third, main("d")], dev_languages=["a", "b", "c"])
    picks = replay.pick("devlang", "devlang-curve", "devlang:k=1,draws=3", warehouse=root).tail(3)
    assert (
        picks.select("language", "status", "asked_epoch", "test").rows() == [("d", "no_data", None, None)] * 3
    )
    assert all(why in reason for reason in picks["reason"])
    assert run_lengths.devlang_epochs(root, "t", ["c", "d"]) == {("c", ""): 15}


def test_unfinished_development_runs_count_when_asked(root):
    add_task(root, [selection("a", 10), selection("b", 20, status="interrupted"), main("c")])
    assert asked(root, include_unfinished=True) == {"c": 15}


def test_planning_answers_for_runs_that_do_not_exist_yet(root):
    add_task(root, [selection("a", 10), selection("b", 21), Run("pending", status="pending")])
    add_task(root, [selection("a", 7)], task="alone")
    expected = {("a", ""): 21, ("pending", ""): 16, ("it's new", ""): 16}
    assert run_lengths.devlang_epochs(root, "t", ["a", "pending", "it's new"]) == expected
    assert run_lengths.devlang_epochs(root, "alone", ["a", "b"]) == {("b", ""): 7}


SCORES = st.sampled_from([0.0, 0.25, 0.5, 0.75, 1.0, float("nan")])
CURVES = st.lists(st.lists(SCORES, min_size=6, max_size=6), min_size=4, max_size=4)
HONEST = ("devset", "devlang", "devlang-curve", "smoothed:2", "patience:1", "gl:5", "fixed:3", "last")


@settings(max_examples=6)
@given(CURVES, CURVES, CURVES)
def test_test_scores_change_no_pick(tmp_path_factory, devs, tests, other_tests):
    root = tmp_path_factory.mktemp("property")
    for task, scores in (("one", tests), ("two", other_tests)):
        add_task(root, [Run(*run) for run in zip("abcd", devs, scores, strict=True)], task=task, rule=(3, 2))
    one, two = replay.pick(*HONEST, warehouse=root).partition_by("task")
    columns = ["language", "policy", "asked_epoch", "epoch", "stopped_at"]
    assert one.select(columns).rows() == two.select(columns).rows()


@settings(max_examples=6)
@given(CURVES, CURVES, st.sampled_from(["main", "selection"]))
def test_own_dev_scores_never_change_the_devlang_epoch(tmp_path_factory, devs, own, phase):
    root = tmp_path_factory.mktemp("property")
    for task, (in_main, in_selection) in (("one", own[:2]), ("two", own[2:])):
        runs = [Run(name, [0.1, *dev], phase=phase) for name, dev in zip("bcde", devs, strict=True)]
        runs += [Run("a", in_main, ramp(7))] + [Run("a", in_selection, phase=phase)] * (phase == "selection")
        add_task(root, runs, task=task)
    picks = replay.pick("devlang", "devlang:median", "devlang-curve", "devlang:k=2,draws=5", warehouse=root)
    one, two = picks.filter(language=pl.lit("a")).partition_by("task")
    assert one["asked_epoch"].null_count() == 0
    assert one["asked_epoch"].to_list() == two["asked_epoch"].to_list()
