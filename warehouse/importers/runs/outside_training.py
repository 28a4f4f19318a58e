"""Keeping out of the curves what was scored before or after training, or on a path that was abandoned."""

from dataclasses import replace

import numpy as np

from ..log import Log, Notices, set_aside, without
from ..points import FINAL, Points, is_evaluation, once_an_epoch

BEFORE_TRAINING = "Scores taken before training, as by validate(), are left out"


def cut_at(log: Log, start: float, unit: str) -> Log:
    """Without all from `start` on, by `epoch`, `step` or each series' `clock`."""
    checkpoints = tuple(
        (epoch, step, name)
        for epoch, step, name in log.checkpoints
        if (epoch if unit == "epoch" or np.isnan(step) else step) < start
    )
    for series, points in log.series.items():
        if (gone := getattr(points, unit) >= start).any():
            log = without(log, series, gone)
    return replace(log, checkpoints=checkpoints)


def without_validate_calls(log: Log, notices: Notices) -> Log:
    """Lightning logs `validate()` under the names that `fit` uses, and only the steps tell them apart."""
    if log.facts.zero_is_untrained:
        return log
    for series, points in log.series.items():
        if not is_evaluation(series) or len(points.step) < 2 or np.isnan(points.step[-1] + points.epoch[-1]):
            continue
        if points.step[0] == 0 and _precedes_fit(points):
            log = without(log, series, points.step == 0)
            notices[BEFORE_TRAINING].append(str(log.path))
        log = set_aside(log, series, _follows_fit(log.series[series]))
    return log


def _precedes_fit(points: Points) -> bool:
    """Validation within `fit` has the number of the last step, counted from 0: 19, 39 and so on."""
    rest = points.where(points.step > 0)
    if not len(rest.step) or points.epoch[0] != 0 or rest.step[0] < 2:
        return False
    if rest.epoch[0] == 0 and once_an_epoch(rest):
        return True
    # A resumed `fit` starts later, in the same rhythm.
    interval = rest.step[1] - rest.step[0] if len(rest.step) > 1 else 0
    return bool(interval > 2 and (rest.step[0] + 1) % interval == 0)


def _follows_fit(points: Points) -> np.ndarray:
    """What follows `fit` is logged one step on, in an epoch that is not yet trained."""
    gaps = np.diff(points.step, prepend=-1)
    if points.epoch[0] != 0:
        gaps[0] = 0  # The log starts late, so its first interval is not known.
    follows = (gaps[1:] == 1) & (gaps[:-1] > 1) & (np.diff(points.epoch) > 0)
    if not follows.any():
        return np.zeros(len(gaps), bool)
    final = np.isin(points.step, points.step[1:][follows])
    # Where `fit` was called again, such a step is in the middle, as it may be in a log that goes by steps.
    if once_an_epoch(points.where(~final)) and not once_an_epoch(points):
        return final
    return final & (points.step == points.step[-1])


def without_lone_tests(log: Log, notices: Notices) -> Log:
    dev = [points for (split, _), points in log.series.items() if split == "dev"]
    for series, points in log.series.items():
        if series[0].partition("_dataloader_idx_")[0] == "test":
            final = np.isnan(points.epoch) & np.isnan(points.step)
            log = set_aside(log, series, final | _is_lone(points, dev, log.is_long))
    for split in {split for split, _ in log.series if split.startswith(FINAL)}:
        what = f"Scores taken after training belong to no known epoch, and are kept apart as split {split}"
        notices[what].append(str(log.path))
    return log


def _is_lone(test: Points, dev: list[Points], is_long: bool) -> bool:
    """Whether a test set was scored just once, and not together with the dev set."""
    clock = "epoch" if np.isnan(test.step[0]) else "step"
    at = getattr(test, clock)
    if at[0] != at[-1] or (at != at[0]).any():
        return False
    for points in dev:
        beside = getattr(points, clock) == at[0]
        # In a long table every score has a row of its own, so the epoch is all there is to go by.
        if beside.all() or (beside.any() and is_long and clock == "epoch") or test.line[-1] in points.line:
            return False
    return True
