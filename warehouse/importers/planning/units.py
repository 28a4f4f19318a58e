"""Whether a task is counted in epochs or in steps."""

import math
from pathlib import Path

import numpy as np

from ...compatibility import require_unit
from ...errors import ReplayError
from ..log import Log, Run
from ..points import Points, is_evaluation, once_an_epoch

_LARGEST_POSITION = 2**53


def unit_of(task: str, runs: list[Run], stored: str | None, asked: str | None) -> str:
    """Epochs where they tell every run's evaluations apart, else steps. A task has one unit."""
    require_unit(task, stored, asked, "Choose another with --task.")
    unfit: dict[str, Path] = {}
    for log in (log for run in runs for log in run.logs):
        for unit in {"epoch", "step"}.difference(_possible_units(log)):
            unfit.setdefault(unit, log.path)
    wanted = stored or asked
    for unit in [wanted] if wanted else ["epoch", "step"]:
        if unit not in unfit:
            return unit
    if wanted:
        other = "step" if wanted == "epoch" else "epoch"
        raise ReplayError(
            f"Task {task!r} counts {wanted}s, and {unfit[wanted]} can only be read by {other}. "
            f"Import it into another task, with --task NAME --unit {other}."
        )
    raise ReplayError(
        f"{unfit['step']} can only be read by epoch and {unfit['epoch']} only by step, so they cannot share "
        f"task {task!r}. Import them apart with --task, or put {{task}} in --layout."
    )


def _possible_units(log: Log) -> list[str]:
    """What can tell the run's evaluations apart, the better first."""
    evaluations = [points for series, points in log.series.items() if is_evaluation(series)]
    timed = evaluations or [points for series, points in log.series.items() if series[0] == "train"]
    # The series of a wide table share their arrays, which need looking at only once.
    timed = list({id(points.epoch): points for points in timed}.values())
    units = []
    if all(is_whole(points.epoch).all() and (not evaluations or once_an_epoch(points)) for points in timed):
        units.append("epoch")
    if all(math.isfinite(points.step[0]) and is_whole(points.step).all() for points in timed):
        units.append("step")
    if not units:
        raise _no_unit(log, timed)
    return units


def is_whole(numbers: np.ndarray) -> np.ndarray:
    return (numbers == np.floor(numbers)) & (np.abs(numbers) < _LARGEST_POSITION)


def _no_unit(log: Log, timed: list[Points]) -> ReplayError:
    clock = "step" if all(np.isnan(points.epoch).all() for points in timed) else "epoch"
    for points in timed:
        unfit = points.where(~is_whole(getattr(points, clock)))
        if len(unfit.line):
            at = getattr(unfit, clock)[0]
            problem = f"has scores but no {clock}" if np.isnan(at) else f"has {clock} {at:g}"
            return ReplayError(
                f"{log.place(unfit.line[0])} {problem}. Give every evaluation a whole epoch, or every "
                "one a whole step."
            )
    return ReplayError(f"{log.path} has several evaluations an epoch, and not all have a whole step.")
