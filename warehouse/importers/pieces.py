"""The files of one run, and the rhythm of its evaluations across them."""

import numpy as np

from .curves import FINAL, is_evaluation, lead_of
from .points import Points
from .runs import LoggedRun

Pieces = list[LoggedRun]  # the files of one run, in the order of their writing


def is_one_evaluation(run: LoggedRun) -> bool:
    timed = [points for (split, _), points in run.series.items() if not split.startswith(FINAL)]
    if not timed or any(split == "train" for split, _ in run.series):
        return False
    return all((points.clock == timed[0].clock[0]).all() for points in timed)


def curve_of(pieces: Pieces) -> Points | None:
    """The run's main series over all its files."""
    leads = [series for series in map(lead_of, pieces) if series]
    if not leads:
        return None
    series = max(leads, key=is_evaluation)
    return Points.joined([piece.series[series] for piece in pieces if series in piece.series])


def interval_of(curve: Points) -> float:
    """Between evaluations. A run's first comes one interval in, on a count from 0 or from 1."""
    gaps = np.diff(np.unique(curve.clock))
    return float(gaps.max()) if len(gaps) else float(curve.clock[0]) + 1


def is_due(point: Points, curve: Points) -> bool:
    """Whether training would have evaluated next just there."""
    gap, interval = point.clock[0] - curve.clock.max(), interval_of(curve)
    return bool(gap == interval or 1 < gap < interval)
