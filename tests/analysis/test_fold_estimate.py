import numpy as np
import polars as pl
import pytest
from scipy import stats

from analysis.confidence import Calibration, chance, log_odds
from analysis.fold_estimate import CONFIDENCE_DRIFT, DRIFT, UNSEEN_DRIFT, estimate


def rows(right, support=0.5, sources=None):
    sources = pl.Series(range(len(right)) if sources is None else sources)
    table = pl.DataFrame({"source": sources, "right": pl.Series(right, dtype=pl.Boolean), "support": support})
    return table.with_columns(unseen=sources.is_unique())


@pytest.mark.parametrize("right", [0, 3, 50, 100])
def test_with_nothing_to_gain_the_interval_is_wilsons(right):
    found = estimate(rows([True] * right + [False] * (100 - right)), folds=10**9, seeds=1).overall
    wilson = stats.binomtest(right, 100).proportion_ci(method="wilson")
    assert found[:3] == pytest.approx((right / 100, wilson.low, wilson.high), abs=1e-4)


def test_the_allowance_grows_with_what_the_folds_lacked_and_spares_settled_rows():
    half = [True, False] * 50

    def gain(table, folds, seeds):
        return estimate(table, folds, seeds).overall.accuracy - 0.5

    assert (
        0 < gain(rows(half), 10, 1) < gain(rows(half), 5, 1) < gain(rows(half), 5, 3) < gain(rows(half), 5, 5)
    )
    assert gain(rows(half, np.array([0.999, 0.001] * 50)), 5, 5) < gain(rows(half), 5, 5) / 5
    found = estimate(rows(half), 5, 5).overall
    assert (
        found.held_out == 0.5 and found.ci_low < found.accuracy - 0.1 < found.accuracy + 0.1 < found.ci_high
    )


def test_repeats_of_a_word_count_for_less_than_new_words(monkeypatch):
    monkeypatch.setattr("analysis.fold_estimate.DRIFT", DRIFT._replace(mean=0, spread=0))
    right = [True] * 50 + [True, False] * 25
    apart, repeated = (estimate(rows(right, sources=one), 5, 5) for one in (None, [0] * 50 + [*range(1, 51)]))
    assert apart.unseen is None and repeated.unseen.held_out == 0.5
    assert repeated.overall.ci_low < apart.overall.ci_low - 0.05


def test_running_text_allows_for_the_rest_of_the_corpus():
    right = [True, True, True, False] * 25_000
    listed, text = (estimate(rows(right, sources=one), 10**9, 1) for one in (None, [0, *range(99_999)]))
    assert (listed.is_running_text, text.is_running_text) == (False, True)
    assert listed.overall.accuracy == text.overall.without_drift == pytest.approx(0.75)
    # With so many rows, all doubt is that about the drift.
    for found, (mean, spread) in ((text.overall, DRIFT), (text.unseen, UNSEEN_DRIFT)):
        expected = chance(np.log(3) - mean + 1.96 * spread * np.array([0, -1, 1]))
        assert found[:3] == pytest.approx(expected, abs=0.001)
    assert text.calibration.intercept == pytest.approx(listed.calibration.intercept - CONFIDENCE_DRIFT)


def test_calibration_finds_the_true_curve_and_never_turns_it_round():
    draw = np.random.default_rng(0)
    support = draw.uniform(size=20_000)
    right = draw.uniform(size=20_000) < chance(1.3 * log_odds(support) - 1)
    assert Calibration.fitted(support, right) == pytest.approx((1.3, -1), abs=0.06)
    assert Calibration.fitted(support[:100], support[:100] < 0.5).slope > 0
    assert Calibration.fitted(support[:100], np.ones(100)).of(support).mean() > 0.95
