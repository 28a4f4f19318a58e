"""A model's accuracy, from its folds' held-out rows. docs/fit.md has the method."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from .confidence import Calibration, chance, log_odds
from .statistics import CONFIDENCE, MIN_EXAMPLES

# What the final model gains over a fold's, in each row's log-odds of being right. See studies/labels.
_GAIN_PER_LOG_LABELS = 1.43
_GAIN_OF_MANY_SEEDS = 0.23
# Several seeds agree less than one run's checkpoints do, so the same support means more.
_DISAGREEMENT_OF_MANY_SEEDS = 0.1
# The gain's standard deviation between data sets, as a share of it.
_GAIN_SPREAD = 0.38


class Drift(NamedTuple):
    """What a model loses, in log-odds, from the labelled passages to the rest of a corpus."""

    mean: float
    spread: float  # the standard deviation between corpora


DRIFT, UNSEEN_DRIFT, CONFIDENCE_DRIFT = Drift(0.73, 0.48), Drift(0.48, 0.35), 0.87
_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


class Accuracy(NamedTuple):
    accuracy: float
    ci_low: float
    ci_high: float
    held_out: float  # what the folds' own models scored
    without_drift: float  # on rows just like the labelled ones


class Estimate(NamedTuple):
    overall: Accuracy
    unseen: Accuracy | None  # where sources repeat, and enough do not
    is_running_text: bool
    calibration: Calibration


def estimate(rows: pl.DataFrame, folds: int, seeds: int) -> Estimate:
    """`rows` are the held-out ones, with `source`, `right`, `support` and `unseen`."""
    support, right = rows["support"].to_numpy(), rows["right"].to_numpy()
    of_folds, of_seeds = Calibration.fitted(support, right), 1 - 1 / seeds
    of_final = of_folds.raised(
        _GAIN_PER_LOG_LABELS * math.log(folds / (folds - 1)) + _GAIN_OF_MANY_SEEDS * of_seeds
    )
    rows = rows.with_columns(gain=of_final.of(support) - of_folds.of(support))
    calibration, unseen = of_final.raised(_DISAGREEMENT_OF_MANY_SEEDS * of_seeds), rows.filter("unseen")
    if unseen.height == rows.height:
        return Estimate(_accuracy(rows), None, False, calibration)
    return Estimate(
        _drifted(_accuracy(rows), DRIFT),
        _drifted(_accuracy(unseen), UNSEEN_DRIFT) if unseen.height >= MIN_EXAMPLES else None,
        True,
        calibration.raised(-CONFIDENCE_DRIFT),
    )


def _accuracy(rows: pl.DataFrame) -> Accuracy:
    """Wilson's interval, moved by the gain and widened by the doubt about that."""
    held_out, gain = (float(rows[name].to_numpy().mean()) for name in ("right", "gain"))
    z, size = _Z, _independent_rows(rows, held_out)
    accuracy = min(held_out + gain, 1.0)
    middle = (accuracy + z**2 / size / 2) / (1 + z**2 / size)
    reach = z * math.sqrt(accuracy * (1 - accuracy) / size + (z / size / 2) ** 2) / (1 + z**2 / size)
    below, above = (math.hypot(reach + way * (middle - accuracy), z * _GAIN_SPREAD * gain) for way in (-1, 1))
    return Accuracy(accuracy, max(accuracy - below, 0.0), min(accuracy + above, 1.0), held_out, accuracy)


def _drifted(found: Accuracy, drift: Drift) -> Accuracy:
    """People label passages. Folds of those cannot show the other words and spellings of a corpus."""
    middle, *ends = log_odds(np.array([found.accuracy, found.ci_low, found.ci_high]))
    below, above = (math.hypot(end - middle, _Z * drift.spread) for end in ends)
    accuracy, low, high = map(float, chance(middle - drift.mean + np.array([0, -below, above])))
    return found._replace(accuracy=accuracy, ci_low=low, ci_high=high)


def _independent_rows(rows: pl.DataFrame, accuracy: float) -> float:
    """A word's repeats stand or fall together, and another text has other frequent words (Kish, 1965)."""
    errors = rows.group_by("source").agg(error=(pl.col("right") - accuracy).sum())["error"].to_numpy()
    if accuracy in (0, 1):
        return len(errors)
    return min(rows.height, rows.height**2 * accuracy * (1 - accuracy) / max(float(np.sum(errors**2)), 1e-9))
