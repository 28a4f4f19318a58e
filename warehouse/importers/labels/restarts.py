"""Logs whose epochs start again, once the user has said what that means."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ...keys import RunKey
from ..curves import Curve, Kind, relate
from ..log import Log, Notices, Run
from ..points import Points, Series
from ..precedence import Proposal, Source
from .seeds import with_free_seed


@dataclass(frozen=True)
class _Attempt:
    """A stretch of training that began at the start."""

    number: int
    first: Points
    shift: tuple[float, float] = (0, 0)  # of epochs and of steps
    end: tuple[float, float] = (np.nan, np.nan)  # as logged


def with_restarts(runs: list[Run], meaning: str, notices: Notices) -> list[Run]:
    """Where a run's epochs start again, a further seed begins (`runs`), or the count goes on (`stages`)."""
    taken = {run.key for run in runs}
    seeds: dict[tuple[RunKey, int], RunKey] = {}
    # By series, since one file may hold a run's training scores and another its dev scores.
    attempts: defaultdict[RunKey, dict[Series, _Attempt]] = defaultdict(dict)
    divided = []
    for run in runs:
        parts: list[tuple[Proposal | None, Log]] = []
        own = attempts[run.key]
        for log in (part for whole in run.logs for part in _parts(whole)):
            attempt = max(own.values(), key=lambda attempt: attempt.number, default=None)
            if series := log.lead:
                attempt = own[series] = _attempt(log.series[series], own.get(series))
            if not attempt or not attempt.number:
                parts.append((None, log))
            elif meaning == "stages":
                parts.append((None, _shifted(log, *attempt.shift)))
                notices["A later stage is numbered on from the one before"].append(str(log.path))
            else:
                taken.add(key := seeds.setdefault((run.key, attempt.number), with_free_seed(run.key, taken)))
                reason = "the next that is free, as its epochs start again (--restarts runs)"
                parts.append((Proposal("seed", key.seed, Source.SEED_TAKEN, reason), log))
                notices["A restart is read as a further seed"].append(f"{log.path} ({key})")
        divided += run.divided(parts)
    return divided


def _shifted(log: Log, epochs: float, steps: float) -> Log:
    series = {
        name: points._replace(epoch=points.epoch + epochs, step=points.step + steps)
        for name, points in log.series.items()
    }
    checkpoints = tuple((epoch + epochs, step + steps, name) for epoch, step, name in log.checkpoints)
    return replace(log, series=series, checkpoints=checkpoints)


def _attempt(lead: Points, earlier: _Attempt | None) -> _Attempt:
    attempt = earlier or _Attempt(0, lead)
    is_again = earlier and _position(lead)[0] <= _position(earlier.first)[0]
    relation = relate(Curve.in_order(attempt.first.value), Curve.in_order(lead.value))
    if is_again and relation.kind not in (Kind.SAME, Kind.PREFIX):
        epochs, steps = (
            shift + (end + (start == 0) if start <= end else 0)
            for shift, end, start in zip(
                attempt.shift, attempt.end, (lead.epoch[0], lead.step[0]), strict=True
            )
        )
        attempt = _Attempt(attempt.number + 1, lead, (epochs, steps))
    return replace(attempt, end=(np.ceil(lead.epoch[-1]), lead.step[-1]))


def _parts(log: Log) -> Iterator[Log]:
    """The file, cut wherever it goes back to its start."""
    series = log.lead
    if series is None or not len(backs := _returns(log.series[series])):
        yield log
        return
    lead, cuts = log.series[series], []
    # A stage's training scores come before its first evaluation.
    lines = np.concatenate([points.line[_returns(points)] for points in log.series.values()])
    for back in backs:
        cuts.append(lines[lines > lead.line[back - 1]].min())
    for start, end in pairwise([0, *cuts, np.inf]):
        own = {name: one.where((one.line >= start) & (one.line < end)) for name, one in log.series.items()}
        # A checkpoint's name has no line, and one that was saved again holds the last stage's weights.
        checkpoints = log.checkpoints if end == np.inf else ()
        yield replace(
            log, series={name: one for name, one in own.items() if len(one.line)}, checkpoints=checkpoints
        )


def _returns(points: Points) -> np.ndarray:
    at = _position(points)
    goes_back = (at[1:] < at[:-1]) | (points.step[1:] < points.step[:-1])
    return np.flatnonzero((at[1:] <= at[0]) & goes_back) + 1


def _position(points: Points) -> np.ndarray:
    """Epochs where there are any, since a loop may count its steps on through a restart."""
    return points.step if np.isnan(points.epoch[0]) else points.epoch
