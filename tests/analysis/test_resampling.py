"""The resampling and the tails that are written out in `statistics`, against `scipy.stats`."""

import numpy as np
import pytest
from scipy import stats

from analysis import statistics


def differences(size):
    """With ties, as accuracies on a small test set have."""
    rng = np.random.default_rng(size)
    return (rng.integers(1, 6, size) * rng.choice([-1, 1], size, p=[0.45, 0.55])) / 100


def exact_p_value(whole):
    """From the distribution of the sum of whole numbers with random signs."""
    chances = np.ones(1)
    for size in np.abs(whole):
        chances = (np.pad(chances, (0, 2 * size)) + np.pad(chances, (2 * size, 0))) / 2
    return chances[np.abs(np.arange(len(chances)) - len(chances) // 2) >= abs(whole.sum())].sum()


@pytest.mark.parametrize("size", [6, 9, 12])
def test_the_test_is_scipys_and_the_interval_is_what_it_does_not_reject(size):
    def scipys(sample):
        return stats.permutation_test(
            (sample,), lambda flipped, axis: np.abs(flipped.sum(axis)).round(9),
            permutation_type="samples", alternative="greater",
        ).pvalue  # fmt: skip

    sample = differences(size)
    low, high, p_value, *_ = statistics.over_languages(sample)
    assert p_value == scipys(sample) == statistics.over_languages([*sample, *[0] * 90]).p_uncorrected
    assert min(scipys(sample - low), scipys(sample - high)) >= 0.05
    assert max(scipys(sample - low + 1e-6), scipys(sample - high - 1e-6)) < 0.05


@pytest.mark.parametrize(("size", "shift"), [(20, 1), (20, 5), (103, 0), (103, 1), (103, 3), (450, 1)])
def test_p_values_have_no_floor(size, shift):
    whole = np.random.default_rng(size).integers(-4, 5, size) + shift
    found = statistics.over_languages(whole / 100).p_uncorrected
    assert found == pytest.approx(exact_p_value(whole), rel=0.15, abs=0)


def test_the_interval_and_the_test_agree_in_any_order_and_from_either_side():
    assert statistics.over_languages([1, 2, 2, 3, *[0] * 6])[:3:2] == (0, 0.125)
    rng = np.random.default_rng(0)
    for size in rng.integers(6, 40, 100):
        sample = rng.integers(-2, 5, size) * (rng.random(size) < 0.6) / 100
        low, high, p_value, *_ = statistics.over_languages(sample)
        assert (p_value < 0.05) == (low > 0 or high < 0)
        if abs(sample.sum()) > 1e-9:
            assert statistics.over_languages(-sample[::-1])[:3] == pytest.approx((-high, -low, p_value))


@pytest.mark.parametrize("size", [statistics.MIN_LANGUAGES, 10, 20])
def test_the_interval_covers_the_true_mean(size):
    samples = np.random.default_rng(size).standard_t(4, size=(200, size)) + 0.3
    intervals = [statistics.over_languages(sample)[:2] for sample in samples]
    assert 0.92 <= np.mean([low <= 0.3 <= high for low, high in intervals]) <= 0.99


def test_languages_of_one_model_count_once():
    sample, models = differences(8), list("abcdefgh")
    assert statistics.over_languages([*sample] * 3, models * 3) == pytest.approx(
        statistics.over_languages(sample)
    )


@pytest.mark.parametrize(("gained", "lost"), [(0, 1), (3, 3), (4, 3), (12, 0), (2, 9), (5200, 4900)])
def test_mcnemar_is_the_exact_binomial_test(gained, lost):
    expected = stats.binomtest(gained, gained + lost).pvalue
    assert statistics.mcnemar(gained, lost) == pytest.approx(expected, rel=1e-10)
