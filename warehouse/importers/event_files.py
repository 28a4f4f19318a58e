"""Takes out of a TensorBoard run's curves what was purged, or evaluated outside training."""

import numpy as np

from .curves import Notices, is_evaluation, lead_of
from .outside import BEFORE_TRAINING, set_aside, withdraw
from .pieces import Pieces, curve_of, is_due, is_one_evaluation
from .points import Points
from .runs import LoggedRun
from .trials import grouped


def tidy_event_files(pieces: Pieces, notices: Notices) -> None:
    """Each call of fit(), evaluate() and their like opens a file of its own."""
    for writer in grouped(pieces, lambda run: run.table.path.parent).values():
        for index, piece in enumerate(writer):
            if (step := piece.table.purges_from) is not None:
                for earlier in writer[:index]:
                    if withdraw(earlier, step, "clock"):
                        what = "Steps that a resume purged (purge_step) are left out"
                        notices[what].append(f"{earlier.table.path} (from step {step})")
    training = [piece for piece in pieces if piece.series and not is_one_evaluation(piece)]
    lone = [(index, piece) for index, piece in enumerate(pieces) if is_one_evaluation(piece)]
    curve = curve_of(training)
    if curve is None:
        return
    is_evaluated = any(is_evaluation(series) for piece in training for series in piece.series)
    # A process that only evaluates may write a file each time, and those are the curve.
    if not is_evaluated and len({_only_point(piece).clock[0] for _, piece in lone}) > 1:
        return
    for index, piece in lone:
        point = _only_point(piece)
        if point.clock[0] == 0 and not any(other in training for other in pieces[:index]):
            withdraw(piece, 0, "clock")
            notices[BEFORE_TRAINING].append(str(piece.table.path))
        elif not is_evaluated or not is_due(point, curve):
            for series in list(filter(is_evaluation, piece.series)):
                set_aside(piece, series, np.ones(len(piece.series[series].line), bool))
        elif lead_of(piece):
            curve = curve_of([*training, piece]) or curve


def _only_point(run: LoggedRun) -> Points:
    return next(points for series, points in run.series.items() if is_evaluation(series))
