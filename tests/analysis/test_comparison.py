"""`compare` and its statistics."""

import math

import pytest

import replay
from analysis import statistics
from warehouse.errors import ReplayError

from ..replay.build import Run, add_task


def two_epochs(language, first, second, **options):
    return Run(language, [0.5, 0.5], [first, second], **options)


def second_row(root, **options):
    return replay.compare("fixed:1", "fixed:2", warehouse=root, **options).row(1, named=True)


@pytest.mark.parametrize("higher", [True, False])
def test_languages_weigh_the_same_and_direction_is_respected(root, higher):
    runs = [two_epochs("a", 0.1, second, seed=seed) for seed, second in enumerate([0.2, 0.3, 0.4])]
    runs += [two_epochs("b", 0.9, 0.4), two_epochs("c", 0.5, 0.6)]
    runs += [
        two_epochs("d", 0.1, 0.3),
        two_epochs("d", 0.2, 0.0, seed=1),
    ]  # Equal, but not in floating point.
    add_task(root, runs, higher=higher)
    row = second_row(root)
    assert (row["runs"], row["languages"], row["epochs"]) == (7, 4, 2)
    assert (row["test"], row["delta"], row["max_delta"]) == pytest.approx((1.45 / 4, -0.05, -0.5))
    assert (row["better"], row["equal"], row["worse"]) == ((2, 1, 1) if higher else (1, 1, 2))
    assert row["regret"] == pytest.approx(0.6 / 4 if higher else 0.4 / 4)


def test_only_runs_that_both_scored_are_paired(root, caplog):
    add_task(
        root, [two_epochs("a", 0.2, 0.3), Run("a", [0.5], [0.9], seed=1), two_epochs("b", math.nan, 0.8)]
    )
    row = second_row(root, remaining_runs=True)
    assert (row["runs"], row["left_out"], row["baseline_score"], row["test"]) == (1, 2, 0.2, 0.3)
    assert "2 of 3 runs are left out for fixed:2" in caplog.text


def test_a_row_on_fewer_runs_shows_what_its_difference_is_from(root, cli):
    add_task(root, [two_epochs("a", 0.2, 0.3), Run("a", [0.5], [0.9], seed=1)])
    result = cli("compare", "fixed:1", "fixed:2", "--remaining-runs", "--format", "markdown")
    header, _, own, other = ([cell.strip() for cell in row.split("|")] for row in result.out.splitlines())
    at = header.index("baseline_score")
    assert (own[at - 1 : at + 1], other[at - 1 : at + 2]) == (["0.5500", ""], ["0.3000", "0.2000", "0.1000"])
    assert "for fixed:2, on 1 of 2 runs" in result.err
    by_language = cli("compare", "fixed:1", "fixed:2", "--remaining-runs", "--by", "language", "--wide").out
    assert "fixed:1 has 0.2 on the runs of fixed:2" in by_language
    whole = cli("compare", "fixed:1", "oracle", "--remaining-runs")
    assert "baseline_score" not in whole.out and "of 2 runs" not in whole.err


def test_a_warning_about_several_policies_counts_each(root, caplog):
    add_task(root, [two_epochs("a", 0.2, 0.3), Run("b", [0.5], [0.9])])
    replay.compare("last", "fixed:2", "fixed:3", warehouse=root)
    assert "censored: fixed:3 in 2, fixed:2 in 1, 2 runs in all (a, b)" in caplog.text


@pytest.mark.parametrize("extend", [None, 1])
def test_last_is_the_budgets_end_even_where_the_dev_set_extended_the_run(root, extend):
    add_task(root, [two_epochs("a", 0.2, 0.3)], rule=(1, extend))
    assert replay.pick("last", warehouse=root).select("epoch", "uses_dev").rows() == [(1, False)]


def test_a_policy_that_scores_nothing_still_has_its_row(root, cli):
    add_task(root, [two_epochs("a", 0.2, 0.3)])
    rows = cli("compare", "fixed:9", "devset", "--format", "json", ok=False).json()
    assert [(row["runs"], row["test"], row["delta"]) for row in rows] == [(0, None, None), (1, 0.2, None)]
    assert "no score" in cli("compare", "fixed:9", "devset", "--by", "language", ok=False).out


def test_epochs_are_those_trained_and_not_those_picked(root):
    add_task(root, [Run("a", [0.9, 0.1, 0.1, 0.1, 0.1], [0.5] * 5)], rule=(4, None))
    table = replay.compare("devset", "patience:2", "patience:9", "fixed:2", warehouse=root)
    assert table.select("epochs", "exhausted").rows() == [(4, 0), (3, 0), (5, 1), (2, 0)]


def test_seeds_are_never_counted_as_languages(root, caplog):
    add_task(root, [two_epochs(name, 0.1, 0.2 + seed / 99, seed=seed) for name in "abc" for seed in range(4)])
    with caplog.at_level("INFO"):
        row = second_row(root)
    assert (row["ci_low"], row["ci_high"], row["p_value"]) == (None, None, None)
    assert "too few languages" in row["note"]
    assert "too few languages" in caplog.text


def test_intervals_and_corrected_tests_are_repeatable(root):
    runs = [Run(f"l{at}", [0.5] * 3, [0.1, 0.2 + at / 100, 0.1 + (-1) ** at / 100]) for at in range(8)]
    add_task(root, runs)
    table = replay.compare("fixed:1..3", warehouse=root)
    assert table["p_uncorrected"].to_list() == [None, 2 / 2**8, 1]
    assert table["p_value"].to_list() == [None, 4 / 2**8, 1]
    assert 0.1 < table["ci_low"][1] < 0.135 < table["ci_high"][1] < 0.17
    assert table["ci_low"][2] < 0 < table["ci_high"][2]
    with_bound = replay.compare("fixed:1..3", "oracle", warehouse=root)
    assert table.equals(with_bound.head(3)) and with_bound["p_value"][3] is None


def test_by_language_has_the_spread_over_seeds_and_mcnemar(root, cli):
    outcomes = {"test": ["1100000000", "1011111110"]}
    runs = [two_epochs("a", 0.2, 0.8, outcomes=outcomes)]
    runs += [two_epochs("b", 0.2, 0.8, seed=seed, outcomes=outcomes) for seed in range(3)]
    runs += [two_epochs("c", 0.2, 0.3), two_epochs("c", 0.2, 0.5, seed=1)]
    add_task(root, runs)
    _, a, _, b, _, c = replay.compare("fixed:1", "fixed:2", warehouse=root, by="language").iter_rows(
        named=True
    )
    # Seven gained and one lost. Three seeds that agree are no more evidence about the test set than one.
    for row in (a, b):
        assert (row["gained"], row["lost"], row["mcnemar_p"]) == (7, 1, pytest.approx(2 * 9 / 256))
    assert (c["test"], c["seed_sd"], c["mcnemar_p"]) == (0.4, pytest.approx(0.02**0.5), None)
    assert "0.4000 ± 0.1414 (2)" in cli("compare", "fixed:1", "fixed:2", "--by", "language").out


def test_holm():
    assert statistics.holm([0.01, None, 0.04, 0.03, 0.9]) == pytest.approx([0.04, None, 0.09, 0.09, 0.9])


def test_each_of_a_list_of_tasks_must_exist(root):
    add_task(root, [two_epochs("a", 0.2, 0.3)])
    with pytest.raises(ReplayError, match="There is no task 'u'"):
        replay.compare("devset", warehouse=root, task=["t", "u"])
