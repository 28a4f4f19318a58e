"""The rhythm of a run's evaluations, across its files."""

from collections.abc import Sequence

import numpy as np

from ..log import Log
from ..points import FINAL, Points, is_evaluation


def is_one_evaluation(log: Log) -> bool:
    timed = [points for (split, _), points in log.series.items() if not split.startswith(FINAL)]
    if not timed or any(split == "train" for split, _ in log.series):
        return False
    return all((points.clock == timed[0].clock[0]).all() for points in timed)


def curve_of(logs: Sequence[Log]) -> Points | None:
    """The run's main series over all its files."""
    leads = [series for log in logs if (series := log.lead)]
    if not leads:
        return None
    series = max(leads, key=is_evaluation)
    return Points.joined([log.series[series] for log in logs if series in log.series])


def interval_of(curve: Points) -> float:
    """Between evaluations. A run's first comes one interval in, on a count from 0 or from 1."""
    gaps = np.diff(np.unique(curve.clock))
    return float(gaps.max()) if len(gaps) else float(curve.clock[0]) + 1


def is_due(point: Points, curve: Points) -> bool:
    """Whether training would have evaluated next just there."""
    gap, interval = point.clock[0] - curve.clock.max(), interval_of(curve)
    return bool(gap == interval or 1 < gap < interval)


def follows_the_end(earlier: Sequence[Log], evaluation: Sequence[Log]) -> bool:
    """Whether training was over by then. A launch that trains on says how it ended."""
    ending = next((log.facts.ending for log in reversed(earlier) if log.facts.ending), "unfinished")
    return ending != "unfinished" and not any(log.facts.ending for log in evaluation)
