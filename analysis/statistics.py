"""Intervals and tests, over what was replicated: languages, trained models or examples.

The resampling is written out, because importing `scipy.stats` takes longer than a whole comparison.
Tests hold it against SciPy's.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95
# With five languages, even the range of the differences misses their median one time in 16, and no
# sign-flip test can reach p < 0.05. So no resampling gives an honest 95% interval.
MIN_LANGUAGES = 6
# Student's t trusts the bell curve. Differences of one size and random sign fool it whenever all signs
# agree: one time in 4 with three models, in 8 with four, and in 16 with five.
MIN_MODELS = 5
# With fewer examples in a language, their mean is too far from a bell curve.
MIN_EXAMPLES = 20
# So many differences, the largest, have their signs flipped in every possible way. The rest flip at random.
EXACT = 15
# A smaller p-value rests on too few of those patterns, and is estimated again.
_RARE, _RARE_DRAWS = 0.005, 4000
SEED = 0
_NUMBERS_AT_ONCE = 4_000_000


class Inference(NamedTuple):
    """An interval and a test of a mean difference, or else the reason that there is none."""

    ci_low: float | None = None
    ci_high: float | None = None
    p_uncorrected: float | None = None
    note: str | None = None
    over: str | None = None  # what the interval takes to be drawn at random


SEEDS_COMBINED = Inference(note="no interval or test, because the seeds are combined into one model")
OVER_FOLDS = Inference(
    note="no interval or test, because the seeds are folds or share some, and so are not independent"
)


def over_languages(
    differences: Sequence[float] | np.ndarray,
    models: Sequence[str] | None = None,
    confidence: float = CONFIDENCE,
) -> Inference:
    """For one difference per language. Languages with the same name in `models` count as one."""
    _, model = np.unique(np.arange(len(differences)) if models is None else models, return_inverse=True)
    sizes = np.bincount(model)
    if len(sizes) < MIN_LANGUAGES:
        units = "languages" if len(sizes) == len(differences) else "separately trained models"
        return Inference(
            note=f"too few {units} for an interval or a test ({len(sizes)}; it takes {MIN_LANGUAGES})"
        )
    return _sign_flips(np.bincount(model, differences), sizes, confidence)._replace(over="languages")


def over_models(difference: float, *samples: np.ndarray, confidence: float = CONFIDENCE) -> Inference:
    """Student's t for one sample of paired differences, or Welch's for the scores of two systems.

    Each sample is [models, languages], with NaN where a model lacks a language. `difference` is the mean
    over languages of the means over models.
    """
    counts = [int(np.isfinite(sample).sum(axis=0).min()) if sample.size else 0 for sample in samples]
    if (fewest := min(counts)) < MIN_MODELS:
        return Inference(
            note=f"too few seeds for an interval or a test ({fewest}; it takes {MIN_MODELS}, "
            "because the languages of a seed share one model)"
        )
    from scipy import special

    variances = np.array([_variance_of_mean(sample) for sample in samples])
    error = float(np.sqrt(variances.sum()))
    if error <= 1e-9 * max(np.nanmax(np.abs(sample)) for sample in samples):
        # Without spread t is undefined. What remains is the chance that every model falls on one side.
        p_value = 2.0 ** (1 - fewest) if difference else 1.0
        if difference and p_value >= 1 - CONFIDENCE:
            return Inference(note=f"too few seeds for an interval or a test ({fewest}, all exactly alike)")
        return Inference(difference, difference, p_value, over="seeds")
    freedom = 1 / ((variances / variances.sum()) ** 2 / (np.array(counts) - 1)).sum()
    reach = error * float(special.stdtrit(freedom, (1 + confidence) / 2))
    p_value = 2 * float(special.stdtr(freedom, -abs(difference) / error))
    return Inference(difference - reach, difference + reach, p_value, over="seeds")


def over_examples(differences: Sequence[np.ndarray], confidence: float = CONFIDENCE) -> Inference:
    """For each language, each example's change in the share of models that get it right: -1 to 1.

    This is Bonett and Price's interval for paired proportions, which adds one example gained and one lost.
    Without those, models that happen to agree on a few examples would seem sure to agree on all.
    """
    if (fewest := min(map(len, differences))) < MIN_EXAMPLES:
        return Inference(
            note=f"too few examples for an interval or a test ({fewest}; it takes {MIN_EXAMPLES})"
        )
    from scipy import special

    if len(set(map(len, differences))) == 1:  # They may be translations, and then err together.
        differences = [np.mean(differences, axis=0)]
    samples = [np.append(own, [1, -1]) for own in differences]
    middle = float(np.mean([sample.mean() for sample in samples]))
    error = float(np.sqrt(sum(sample.var() / len(sample) for sample in samples))) / len(samples)
    reach, p_value = error * special.ndtri((1 + confidence) / 2), 2 * special.ndtr(-abs(middle) / error)
    return Inference(max(middle - reach, -1.0), min(middle + reach, 1.0), float(p_value), over="examples")


def _variance_of_mean(sample: np.ndarray) -> float:
    """Each model is one cluster. Without gaps, this is the variance of the models' means over their count."""
    models = np.isfinite(sample).sum(axis=0)  # [languages]
    residuals = (sample - np.nanmean(sample, axis=0)) / np.sqrt(models * (models - 1))
    return float(((np.nansum(residuals, axis=1) / sample.shape[1]) ** 2).sum())


def _sign_flips(sums: np.ndarray, sizes: np.ndarray, confidence: float) -> Inference:
    """A two-sided permutation test of the mean, and the interval of all means that it does not reject.

    A pattern of signs parts the differences in two. Measured from some supposed mean, its sum is as extreme
    as the observed one just where that mean lies between the means of the two parts.
    """
    if not (largest := np.abs(sums).max()):
        return Inference(0.0, 0.0, 1.0)
    # In an order that depends neither on the languages' names nor on which side is the baseline.
    shares = (sums / largest).round(9)
    order = np.lexsort((sizes, shares * np.sign(shares.sum()), -np.abs(shares)))
    columns = np.column_stack([sums, sizes])[order]
    flipped = np.concatenate([pattern @ columns for pattern in _patterns(len(sums))])[1:]
    parts = np.stack([flipped, columns.sum(axis=0) - flipped])  # [2, patterns, sum and size]
    means = np.where(np.abs(parts[..., 0]) < 1e-9 * largest, 0, parts[..., 0] / parts[..., 1])
    # The first pattern flips nothing, and so is as extreme whatever the mean.
    lows, highs = np.append(means.min(axis=0), -np.inf), np.append(means.max(axis=0), np.inf)
    p_value = float(np.mean((lows <= 0) & (highs >= 0)))
    if p_value < _RARE and np.count_nonzero(shares) > EXACT:
        p_value = _rare_p_value(shares[order])
    rejected = int((1 - confidence) * len(lows))
    return Inference(float(np.sort(lows)[rejected]), float(np.sort(highs)[-1 - rejected]), p_value)


def _patterns(size: int) -> Iterator[np.ndarray]:
    """Batches of [patterns, size]: whether each flips. The first never does, since mirror images tie."""
    rng, listed = np.random.default_rng(SEED), min(size, EXACT)
    for numbers in _batches(2 ** (listed - 1), size):
        drawn = rng.integers(2, size=(len(numbers), size - listed), dtype=bool)
        yield np.hstack([(2 * numbers[:, None] >> np.arange(listed) & 1).astype(bool), drawn])


def _rare_p_value(differences: np.ndarray) -> float:
    """By importance sampling: patterns are drawn near the observed sum, and weighed back to even odds."""
    sizes = np.abs(differences[differences != 0])
    # A pattern is as extreme if no more than this lies on its lighter side.
    against = (sizes.sum() - abs(differences.sum())) / 2

    def chances(tilt: float) -> np.ndarray:
        return np.exp(-np.logaddexp(0, tilt * sizes))

    low, high = 1e-6, 1e12
    for _ in range(20):
        tilt = (low * high) ** 0.5
        low, high = (tilt, high) if chances(tilt) @ sizes > max(against, 1e-9) else (low, tilt)
    rng = np.random.default_rng(SEED)
    drawn = (
        rng.random((len(rows), len(sizes))) < chances(tilt) for rows in _batches(_RARE_DRAWS, len(sizes))
    )
    sums = np.concatenate([pattern @ sizes for pattern in drawn])
    weights = tilt * sums[sums <= against + 1e-7] + (np.logaddexp(0, -tilt * sizes) - np.log(2)).sum()
    return float(2 * np.exp(weights).sum() / _RARE_DRAWS)


def _batches(rows: int, size: int) -> Iterator[np.ndarray]:
    step = max(1, _NUMBERS_AT_ONCE // size)
    return (np.arange(first, min(rows, first + step)) for first in range(0, rows, step))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down correction over the tests that were made."""
    made = sorted((p, position) for position, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, position) in enumerate(made):
        highest = max(highest, min(1.0, (len(made) - rank) * p))
        corrected[position] = highest
    return corrected


def mcnemar(gained: int, lost: int) -> float:
    """The exact two-sided p-value, from the examples that only one of two models got right."""
    from scipy import special

    if gained == lost:
        return 1.0
    # The binomial distribution's lower tail.
    return min(1.0, 2 * float(special.betainc(max(gained, lost), min(gained, lost) + 1, 0.5)))
