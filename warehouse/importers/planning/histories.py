"""From what a log says, in the order it said it, to one value an epoch."""

import numpy as np

from ...errors import ReplayError
from ...keys import RunKey
from ..curves import Curve, History
from ..log import Log, Notices, Run
from ..points import FINAL, Points, Series, is_evaluation, surviving
from .units import is_whole

RESTART_ADVICE = (
    "Pass --restarts runs to make each a seed, or --restarts stages to number each on from the one before."
)


def settle(log: Log, run: Run, unit: str, notices: Notices, *, replace: bool) -> History:
    """One value an epoch. Where a resumed run repeats epochs, the later lines stand."""
    path = str(log.path)
    placed = {}
    for series, points in log.series.items():
        if not series[0].startswith(FINAL):
            placed[series] = points
            # The unit was chosen so that every evaluation has one.
            if not is_evaluation(series) and not (known := np.isfinite(getattr(points, unit))).all():
                notices[f"Training scores with no {unit} are left out"].append(path)
                placed[series] = points.where(known)
    placed = {series: points for series, points in placed.items() if len(points.line)}
    order = {series: _order(series, points, unit) for series, points in placed.items()}
    unsorted = [series for series in placed if not (order[series][1:] > order[series][:-1]).all()]
    repeating = [series for series in unsorted if _contradicts_itself(order[series], placed[series].value)]
    resumed = [series for series in repeating if is_evaluation(series)]
    if unit == "step" and not resumed:
        for series in filter(is_evaluation, unsorted):
            _refuse_interleaving(log, run.key, placed[series])
    if resumed:
        start = min(order[series][0] for series in placed if is_evaluation(series))
        lead = placed[max(resumed, key=lambda series: len(order[series]))]
        _announce_return(log, run.key, lead, unit, start, notices, replace=replace)
        for series in placed.keys() - unsorted:
            alive = ~_abandoned(placed[series], lead, unit)
            placed[series], order[series] = placed[series].where(alive), order[series][alive]
    elif repeating:
        notices[f"Where training scores repeat their {unit}, the last stands"].append(path)

    curves = {}
    for series, points in placed.items():
        if series in unsorted:
            kept = surviving(order[series]) if resumed or series in repeating else _distinct(order[series])
            points = points.at(kept)
        if len(points.line):
            curves[series] = _curve(series, points, unit, path, notices)
    starts = {curve.at[0] for series, curve in curves.items() if is_evaluation(series)}
    untrained = 0 if log.facts.zero_is_untrained and 0 in starts else None
    end = max((curve.at[-1] for curve in curves.values()), default=0.0)
    for series, points in log.series.items():
        if series[0].startswith(FINAL):
            at = getattr(points, unit)[-1:]
            curves[series] = Curve(np.where(is_whole(at), at, end), points.value[-1:])
    named = ((float(epoch if unit == "epoch" else step), name) for epoch, step, name in log.checkpoints)
    checkpoints = {int(at): name for at, name in named if at.is_integer()}
    return History(curves, checkpoints, (path,), bool(resumed), run.hyperparameters or None, untrained)


def _order(series: Series, points: Points, unit: str) -> np.ndarray:
    """Numbers that rise as training goes on. Training scores may come many times an epoch."""
    if unit == "epoch" and not is_evaluation(series) and not np.isnan(points.step).any():
        # Steps may start again in each epoch.
        return np.ceil(points.epoch) * (points.step.max() + 1) + points.step
    return points.epoch if unit == "epoch" else points.step


def _contradicts_itself(order: np.ndarray, value: np.ndarray) -> bool:
    by_order = np.argsort(order, kind="stable")
    order, value = order[by_order], value[by_order]
    same = (value[1:] == value[:-1]) | (np.isnan(value[1:]) & np.isnan(value[:-1]))
    return bool(((order[1:] == order[:-1]) & ~same).any())


def _refuse_interleaving(log: Log, key: RunKey, points: Points) -> None:
    """Two runs need not share a step. Steps out of order are one run's only if that is plain to see."""
    steps = points.step[np.sort(_distinct(points.step))]
    moves, gaps = np.diff(steps), np.diff(np.sort(steps))
    if (moves > 0).all() or (moves < 0).all() or ((gaps[:-1] == gaps[0]).all() and gaps[-1] <= gaps[0]):
        return
    back = np.argmax(np.diff(points.step) < 0) + 1
    raise ReplayError(
        f"{log.place(points.line[back])}: {key} goes back from step {points.step[back - 1]:.0f} to "
        f"{points.step[back]:.0f}, and its steps are unevenly spaced, so the file may hold two runs or more. "
        "Split the file, or tell them apart with a seed or language column (--map NAME=seed). If it is one "
        "run, sort its rows by step, less any that a resume abandoned."
    )


def _distinct(order: np.ndarray) -> np.ndarray:
    return np.unique(order, return_index=True)[1]


def _returns(at: np.ndarray) -> np.ndarray:
    return np.flatnonzero(at[1:] <= at[:-1]) + 1


def _abandoned(points: Points, lead: Points, unit: str) -> np.ndarray:
    """Points of a sparser series that were logged during a stretch which `lead` shows to be abandoned."""
    at, abandoned = getattr(lead, unit), np.zeros(len(points.line), bool)
    for back in _returns(at):
        since = lead.line[np.argmax(at >= at[back])]
        during = (points.line >= since) & (points.line < lead.line[back])
        abandoned |= during & (getattr(points, unit) >= at[back])
    return abandoned


def _announce_return(
    log: Log, key: RunKey, lead: Points, unit: str, start: float, notices: Notices, *, replace: bool
) -> None:
    at = getattr(lead, unit)
    for back in _returns(at):
        place = log.place(lead.line[back])
        if at[back] <= start and not replace:
            raise ReplayError(
                f"{place}: {key} starts again at {unit} {at[back]:.0f} with other scores, so the file "
                f"holds two runs or more, or one run's stages. {RESTART_ADVICE} If a column tells the runs "
                "apart, pass --map NAME=seed."
            )
        what = f"A run was resumed, and its repeated {unit}s replace the abandoned ones"
        notices[what].append(f"{place} (back from {unit} {at[back - 1]:.0f} to {at[back]:.0f})")


def _curve(series: Series, points: Points, unit: str, path: str, notices: Notices) -> Curve:
    at = getattr(points, unit)
    if is_evaluation(series) or ((at == np.ceil(at)).all() and (at[1:] > at[:-1]).all()):
        return Curve(at, points.value)
    epochs, index, counts = np.unique(np.ceil(at), return_inverse=True, return_counts=True)
    if len(epochs) < len(at):
        notices[f"train {series[1]} is logged several times an epoch, and its mean is stored"].append(path)
    return Curve(epochs, np.bincount(index, points.value) / counts)
