"""From what a log says, in the order it said it, to one value an epoch."""

import hashlib
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..errors import ReplayError
from ..storage.saved_files import SavedFile
from .names import Series
from .points import Points
from .runs import LoggedRun

# Scores of weights that the log ties to no epoch are kept under a split with this prefix.
FINAL = "final_"
RESTART_ADVICE = (
    "Pass --restarts runs to make each a seed, or --restarts stages to number each on from the one before."
)
_LARGEST_POSITION = 2**53

Notices = defaultdict[str, list[str]]  # what happened -> where


class Curve(NamedTuple):
    at: np.ndarray  # whole numbers, rising
    value: np.ndarray


@dataclass
class History:
    """A run as it is stored."""

    curves: dict[Series, Curve]
    checkpoints: dict[int, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    was_resumed: bool = False
    hyperparameters: dict[str, Any] | None = None
    untrained_epoch: int | None = None  # of an evaluation made before any training
    # Points that are no part of the curves, though an earlier import may have stored them there.
    withdrawn: list[tuple[Series, Curve]] = field(default_factory=list)
    saved: dict[int, SavedFile] = field(default_factory=dict)  # what each checkpoint's name led to

    def digest(self) -> str:
        digest = hashlib.sha256(repr(sorted(self.checkpoints.items())).encode())
        for series, curve in sorted(self.curves.items()):
            digest.update(repr(series).encode() + curve.at.tobytes() + curve.value.tobytes())
        return digest.hexdigest()[:16]


def is_evaluation(series: Series) -> bool:
    return series[0] != "train" and not series[0].startswith(FINAL)


def can_lead(series: Series) -> bool:
    return series[0] != "test" and not series[0].startswith(FINAL)


def lead_of(run: LoggedRun) -> Series | None:
    """The series that best shows how far the run has come."""

    def rank(series: Series) -> tuple[object, ...]:
        return series[0] != "dev", series[0] == "train", -len(run.series[series].line), series

    return min(filter(can_lead, run.series), key=rank, default=None)


def possible_units(run: LoggedRun) -> list[str]:
    """What can tell the run's evaluations apart, the better first."""
    evaluations = [points for series, points in run.series.items() if is_evaluation(series)]
    timed = evaluations or [points for series, points in run.series.items() if series[0] == "train"]
    # The series of a wide table share their arrays, which need looking at only once.
    timed = list({id(points.epoch): points for points in timed}.values())
    units = []
    if all(_whole(points.epoch).all() and (not evaluations or once_an_epoch(points)) for points in timed):
        units.append("epoch")
    if all(math.isfinite(points.step[0]) and _whole(points.step).all() for points in timed):
        units.append("step")
    if not units:
        raise _no_unit(run, timed)
    return units


def _whole(numbers: np.ndarray) -> np.ndarray:
    return (numbers == np.floor(numbers)) & (np.abs(numbers) < _LARGEST_POSITION)


def once_an_epoch(points: Points) -> bool:
    if math.isnan(points.step[0]) or np.isnan(points.step).any():
        return True
    order = np.argsort(points.epoch, kind="stable")
    return not ((np.diff(points.epoch[order]) == 0) & (np.diff(points.step[order]) != 0)).any()


def _no_unit(run: LoggedRun, timed: list[Points]) -> ReplayError:
    clock = "step" if all(np.isnan(points.epoch).all() for points in timed) else "epoch"
    for points in timed:
        unfit = points.where(~_whole(getattr(points, clock)))
        if len(unfit.line):
            at = getattr(unfit, clock)[0]
            problem = f"has scores but no {clock}" if np.isnan(at) else f"has {clock} {at:g}"
            return ReplayError(
                f"{run.table.place(unfit.line[0])} {problem}. Give every evaluation a whole epoch, or every "
                "one a whole step."
            )
    return ReplayError(f"{run.table.path} has several evaluations an epoch, and not all have a whole step.")


def settle(run: LoggedRun, unit: str, notices: Notices, *, replace: bool) -> History:
    """One value an epoch. Where a resumed run repeats epochs, the later lines stand."""
    path = str(run.table.path)
    placed = {}
    for series, points in run.series.items():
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
            _refuse_interleaving(run, placed[series])
    if resumed:
        start = min(order[series][0] for series in placed if is_evaluation(series))
        lead = placed[max(resumed, key=lambda series: len(order[series]))]
        _announce_return(run, lead, unit, start, notices, replace=replace)
        for series in placed.keys() - unsorted:
            alive = ~_abandoned(placed[series], lead, unit)
            placed[series], order[series] = placed[series].where(alive), order[series][alive]
    elif repeating:
        notices[f"Where training scores repeat their {unit}, the last stands"].append(path)

    history = History({}, files=[path], was_resumed=bool(resumed), hyperparameters=run.hyperparameters)
    for series, points in placed.items():
        if series in unsorted:
            kept = surviving(order[series]) if resumed or series in repeating else _distinct(order[series])
            points = Points(*(column[kept] for column in points))
        if len(points.line):
            history.curves[series] = _curve(series, points, unit, path, notices)
    starts = {curve.at[0] for series, curve in history.curves.items() if is_evaluation(series)}
    if run.table.zero_is_untrained and 0 in starts:
        history.untrained_epoch = 0
    end = max((curve.at[-1] for curve in history.curves.values()), default=0.0)
    for series, points in run.series.items():
        if series[0].startswith(FINAL):
            at = getattr(points, unit)[-1:]
            history.curves[series] = Curve(np.where(_whole(at), at, end), points.value[-1:])
    for epoch, step, name in run.checkpoints:
        if (position := float(epoch if unit == "epoch" else step)).is_integer():
            history.checkpoints[int(position)] = name
    return history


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


def _refuse_interleaving(run: LoggedRun, points: Points) -> None:
    """Two runs need not share a step. Steps out of order are one run's only if that is plain to see."""
    steps = points.step[np.sort(_distinct(points.step))]
    moves, gaps = np.diff(steps), np.diff(np.sort(steps))
    if (moves > 0).all() or (moves < 0).all() or ((gaps[:-1] == gaps[0]).all() and gaps[-1] <= gaps[0]):
        return
    back = np.argmax(np.diff(points.step) < 0) + 1
    raise ReplayError(
        f"{run.table.place(points.line[back])}: {run.key} goes back from step {points.step[back - 1]:.0f} to "
        f"{points.step[back]:.0f}, and its steps are unevenly spaced, so the file may hold two runs or more. "
        "Split the file, or tell them apart with a seed or language column (--map NAME=seed). If it is one "
        "run, sort its rows by step, less any that a resume abandoned."
    )


def _distinct(order: np.ndarray) -> np.ndarray:
    return np.unique(order, return_index=True)[1]


def surviving(order: np.ndarray) -> np.ndarray:
    """The points that no later line went back to, or back before."""
    earliest_later = np.minimum.accumulate(np.append(order[1:], np.inf)[::-1])[::-1]
    return np.flatnonzero(order < earliest_later)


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
    run: LoggedRun, lead: Points, unit: str, start: float, notices: Notices, *, replace: bool
) -> None:
    at = getattr(lead, unit)
    for back in _returns(at):
        place = run.table.place(lead.line[back])
        if at[back] <= start and not replace:
            raise ReplayError(
                f"{place}: {run.key} starts again at {unit} {at[back]:.0f} with other scores, so the file "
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
