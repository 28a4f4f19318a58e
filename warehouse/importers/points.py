"""A series as its log has it."""

import math
from typing import NamedTuple

import numpy as np

Series = tuple[str, str]  # split, metric
# Scores of weights that the log ties to no epoch are kept under a split with this prefix.
FINAL = "final_"


def is_evaluation(series: Series) -> bool:
    return series[0] != "train" and not series[0].startswith(FINAL)


def can_lead(series: Series) -> bool:
    return series[0] != "test" and not series[0].startswith(FINAL)


class Points(NamedTuple):
    """One series in the order of its log. An epoch or step that the log does not give is NaN."""

    line: np.ndarray
    epoch: np.ndarray
    step: np.ndarray
    value: np.ndarray

    def where(self, chosen: np.ndarray) -> "Points":
        return self if chosen.all() else Points(*(column[chosen] for column in self))

    def at(self, indices: np.ndarray) -> "Points":
        return Points(*(column[indices] for column in self))

    @staticmethod
    def joined(parts: list["Points"]) -> "Points":
        return parts[0] if len(parts) == 1 else Points(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def clock(self) -> np.ndarray:
        """The steps, or the epochs where there are none."""
        return self.epoch if math.isnan(self.step[0]) else self.step


def with_epochs(points: Points, stated: Points) -> Points:
    """Scores that were logged in a call of their own get the epoch of the call just before, or just after.

    That is done only if it gives each an epoch to itself, at that epoch's end, and in just one way.
    """
    if not len(stated.line) or not np.isnan(points.epoch).all():
        return points
    after = np.searchsorted(stated.line, points.line)
    padded = np.concatenate([[np.nan], stated.epoch, [np.nan]])
    previous, following = padded[after], padded[after + 1]
    fitting = [epochs for epochs in (previous, following) if epochs[0] >= 0 and (np.diff(epochs) > 0).all()]
    if len(fitting) == 2 and previous[0] == stated.epoch[0] and len(set(stated.epoch[after[-1] :])) == 1:
        del fitting[1]  # The last epoch is still to be scored.
    if len(fitting) != 1 or (previous == following).any():
        return points
    return points._replace(epoch=fitting[0])


def once_an_epoch(points: Points) -> bool:
    if math.isnan(points.step[0]) or np.isnan(points.step).any():
        return True
    order = np.argsort(points.epoch, kind="stable")
    return not ((np.diff(points.epoch[order]) == 0) & (np.diff(points.step[order]) != 0)).any()


def surviving(order: np.ndarray) -> np.ndarray:
    """The points that no later line went back to, or back before."""
    earliest_later = np.minimum.accumulate(np.append(order[1:], np.inf)[::-1])[::-1]
    return np.flatnonzero(order < earliest_later)
