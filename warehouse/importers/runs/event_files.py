"""A logger that opens a file for each call: which of a folder's files are training, and which are not."""

import numpy as np

from ..log import Log, Notices, set_aside
from ..points import Points, is_evaluation
from .outside_training import BEFORE_TRAINING, cut_at
from .rhythm import curve_of, follows_the_end, is_due, is_one_evaluation


def only_training(logs: list[Log], notices: Notices) -> list[Log]:
    """The logs of one folder, less what was purged, or evaluated outside training."""
    if len(logs) == 1 or not logs[0].facts.file_per_call:
        return logs
    logs = _purged(logs, notices)
    training = [log for log in logs if log.series and not is_one_evaluation(log)]
    lone = {index: log for index, log in enumerate(logs) if is_one_evaluation(log)}
    if (curve := curve_of(training)) is None:
        return logs
    is_evaluated = any(is_evaluation(series) for log in training for series in log.series)
    # A process that only evaluates may write a file each time, and those are the curve.
    if not is_evaluated and len({_only_point(log).clock[0] for log in lone.values()}) > 1:
        return logs
    for index, log in lone.items():
        point = _only_point(log)
        if point.clock[0] == 0 and log.order < training[0].order:
            logs[index] = cut_at(log, 0, "clock")
            notices[BEFORE_TRAINING].append(str(log.path))
        elif not is_evaluated or not is_due(point, curve) or follows_the_end(logs[:index], [log]):
            for series in filter(is_evaluation, log.series):
                logs[index] = set_aside(logs[index], series, np.ones(len(log.series[series].line), bool))
        elif log.lead:
            curve = curve_of([*training, log]) or curve
    return logs


def _purged(logs: list[Log], notices: Notices) -> list[Log]:
    kept: list[Log] = []
    for log in logs:
        if (step := log.facts.purges_from) is not None:
            for index, earlier in enumerate(kept):
                if earlier.path.parent == log.path.parent:
                    kept[index] = cut_at(earlier, step, "clock")
                if len(kept[index].withdrawn) > len(earlier.withdrawn):
                    what = "Steps that a resume purged (purge_step) are left out"
                    notices[what].append(f"{earlier.path} (from step {step})")
        kept.append(log)
    return kept


def _only_point(log: Log) -> Points:
    return next(points for series, points in log.series.items() if is_evaluation(series))
