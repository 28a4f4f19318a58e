"""From how strongly a model's members support a prediction to the chance that it is right."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

_EDGE = 1e-4
_NEW_TAGS = 1.5  # in log-odds; 1 and 2 ranked errors as well on the development languages
# A hundred labels leave the slope unsure, and it must stay positive where nearly all are right, or wrong.
_USUAL_SLOPE, _SLOPE_SPREAD, _INTERCEPT_SPREAD = 0.65, 0.25, 3.0


class Calibration(NamedTuple):
    """A logistic curve over the support's log-odds (Platt, 1999)."""

    slope: float
    intercept: float

    @classmethod
    def fitted(cls, support: np.ndarray, right: np.ndarray) -> Self:
        from scipy.optimize import minimize

        def cost(line: np.ndarray) -> float:
            odds = line[0] * log_odds(support) + line[1]
            prior = ((line[0] - _USUAL_SLOPE) / _SLOPE_SPREAD) ** 2 + (line[1] / _INTERCEPT_SPREAD) ** 2
            return float((np.logaddexp(0, odds) - right * odds).sum() + prior / 2)

        line = minimize(cost, [_USUAL_SLOPE, 0], bounds=[(0.05, None), (None, None)]).x
        return cls(*(round(float(value), 4) for value in line))

    def of(self, support: np.ndarray) -> np.ndarray:
        return chance(self.slope * log_odds(support) + self.intercept)

    def raised(self, by: float) -> Self:
        return self._replace(intercept=round(self.intercept + by, 4))


def discounted(support: np.ndarray, has_new_tags: Sequence[bool]) -> np.ndarray:
    """A model is too sure of itself where it has never seen a row's tags together."""
    return chance(log_odds(support) - _NEW_TAGS * np.array(has_new_tags))


def log_odds(share: np.ndarray) -> np.ndarray:
    share = np.clip(share, _EDGE, 1 - _EDGE)
    return np.log(share / (1 - share))


def chance(odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-odds))
