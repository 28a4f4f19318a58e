"""Joining a later log of a run to its earlier history."""

import numpy as np

from ..errors import ReplayError
from ..layout import RunKey
from .curves import Curve, History, Notices, is_evaluation

# A log saved again by a spreadsheet, or in single precision, is still the same log.
_SAME_WITHIN = 1e-6


def join(
    key: RunKey, earlier: History, later: History, unit: str, notices: Notices, *, replace: bool
) -> History:
    """`earlier` up to where `later` departs from it, then `later`. Agreeing logs only add to each other."""
    departure = _departure(earlier, later)
    if departure is not None:
        if _is_another_run(earlier, later, departure):
            if replace:
                return later
            raise ReplayError(
                f"{later.files[0]} gives {key} other scores from {unit} {departure:.0f} on than "
                f"{earlier.files[-1]} does, so it seems to be another run. Give it its own task, language or "
                "seed (--task, --language, --seed, --layout), or pass --replace to discard the earlier run."
            )
        # What a resumed log repeats before it departs is sound, and so is all that came before.
        end = max(curve.at[-1] for curve in earlier.curves.values())
        what = f"A run was resumed, and its repeated {unit}s replace the abandoned ones"
        notices[what].append(f"{later.files[0]} ({key}, back from {unit} {end:.0f} to {departure:.0f})")
        earlier = _before(earlier, departure)
    curves = dict(earlier.curves)
    for series, curve in later.curves.items():
        curves[series] = _overlaid(curves[series], curve) if series in curves else curve
    files = list(dict.fromkeys(earlier.files + later.files))
    return History(
        curves, earlier.checkpoints | later.checkpoints, files, earlier.was_resumed or later.was_resumed
    )


def _differences(earlier: Curve, later: Curve) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the epochs that both have: where they stand in each, and whether the values differ."""
    _, old, new = np.intersect1d(earlier.at, later.at, assume_unique=True, return_indices=True)
    same = np.isclose(earlier.value[old], later.value[new], rtol=_SAME_WITHIN, atol=0, equal_nan=True)
    return old, new, ~same


def _departure(earlier: History, later: History) -> float | None:
    # Training scores do not count: the mean of an epoch that was under way changes as its log grows.
    firsts = []
    for series in filter(is_evaluation, earlier.curves.keys() & later.curves.keys()):
        _, new, differs = _differences(earlier.curves[series], later.curves[series])
        firsts += list(later.curves[series].at[new[differs][:1]])
    return min(firsts, default=None)


def _is_another_run(earlier: History, later: History, departure: float) -> bool:
    start = min(curve.at[0] for series, curve in earlier.curves.items() if is_evaluation(series))
    curves = [curve for series, curve in later.curves.items() if is_evaluation(series)]
    if min(curve.at[0] for curve in curves) > start or (later.was_resumed and departure > start):
        return False
    # Two runs may well share a flat start, such as an accuracy of 0.
    return all(len(np.unique(curve.value[curve.at < departure])) < 2 for curve in curves)


def _before(history: History, end: float) -> History:
    curves = {
        series: Curve(curve.at[curve.at < end], curve.value[curve.at < end])
        for series, curve in history.curves.items()
        if curve.at[0] < end
    }
    return History(curves, {at: name for at, name in history.checkpoints.items() if at < end}, history.files)


def _overlaid(earlier: Curve, later: Curve) -> Curve:
    old, new, differs = _differences(earlier, later)
    value = later.value.copy()
    value[new[~differs]] = earlier.value[old[~differs]]
    at, first = np.unique(np.concatenate([later.at, earlier.at]), return_index=True)
    return Curve(at, np.concatenate([value, earlier.value])[first])
