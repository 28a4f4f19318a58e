"""Intervals and tests where the languages share a model."""

import numpy as np
import pytest
from scipy import stats

from analysis import statistics
from benchmarks import coverage

RNG = np.random.default_rng(0)
OURS, THEIRS = RNG.normal(0.5, 1, (6, 4)), RNG.normal(0, 3, (9, 4))


def test_they_are_scipys_t_tests_on_each_models_mean():
    ours, theirs = OURS.mean(axis=1), THEIRS.mean(axis=1)
    for found, expected in (
        (statistics.over_models(ours.mean(), OURS), stats.ttest_1samp(ours, 0)),
        (
            statistics.over_models(ours.mean() - theirs.mean(), OURS, THEIRS),
            stats.ttest_ind(ours, theirs, equal_var=False),
        ),
    ):
        assert found[:3] == pytest.approx((*expected.confidence_interval(), expected.pvalue))


def test_a_gap_does_not_pass_a_languages_level_off_as_spread():
    gappy = OURS.copy()
    gappy[0, 0] = np.nan
    assert statistics.over_models(1, gappy + np.array([100, 0, 0, 0]))[:3] == pytest.approx(
        statistics.over_models(1, gappy)[:3]
    )
    gappy[1, 0] = np.nan
    assert "too few seeds for an interval or a test (4; it takes 5" in statistics.over_models(1, gappy).note


def test_models_that_agree_exactly_are_not_infinitely_sure():
    assert statistics.over_models(0.1, np.full((5, 3), 0.1))[:3] == (None, None, None)
    assert statistics.over_models(0.1, np.full((6, 3), 0.1))[:3] == (0.1, 0.1, 1 / 32)
    assert statistics.over_models(0, np.zeros((5, 3)))[:3] == (0, 0, 1)


@pytest.mark.parametrize("test", [coverage.as_policies, coverage.as_systems])
def test_noise_is_seldom_significant_and_an_effect_is(test):
    assert coverage.significant(test, 200, seeds=5, effect=0) <= coverage.MOST_FALSE_ALARMS
    assert coverage.significant(test, 20, seeds=10, effect=2 * coverage.MODEL_NOISE) >= 0.9
