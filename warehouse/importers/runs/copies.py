"""One run that was logged in several formats at once, such as CSV and TensorBoard."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import get_args

import numpy as np

from ...batching import grouped
from ...run_facts import Ending
from ..curves import PRINTED, Curve, agree, is_telling, relate
from ..log import Log, Notices, Position, Run
from ..points import Points, Series, is_evaluation, surviving

# A folder with more logs than this holds many runs, and only copies that are exact are looked for.
_FEW = 20
# How file managers and browsers name a copy: `log - Copy`, `log copy 2`, `Copy of log`, `log (1)`.
_COPY_MARK = re.compile(r"(?i)^copy of |([ _-]+\(?copy\)?( \d+)?)?( ?\(\d+\))?$")


class _Copy:
    """A run as one format has it."""

    def __init__(self, run: Run) -> None:
        self.run, self.format = run, run.named_by.format
        self.logs = [log for log in run.logs if log.series]
        self.copies = [self]
        self.original = run.path.parent / _COPY_MARK.sub("", run.path.stem), run.path.suffix

    @cached_property
    def curves(self) -> dict[Series, Points]:
        parts = grouped((item for log in self.logs for item in log.series.items()), lambda item: item[0])
        curves = {series: Points.joined([points for _, points in own]) for series, own in parts.items()}
        return {
            series: points.at(surviving(points.clock)) if len(self.logs) > 1 else points
            for series, points in curves.items()
            if is_evaluation(series)
        }


def join_copies(runs: list[Run], notices: Notices) -> list[Run]:
    """Logs that agree are one run's. The fullest stands, and the others add only what it lacks."""
    every = [_Copy(run) for run in runs]
    untracked = [copy for copy in every if copy.logs and not copy.run.tracker_name]
    for first, *others in grouped(untracked, lambda copy: copy.original).values():
        for other in others:
            if other.run.path != first.run.path:
                _unite_if_alike(first, other, same_format=True)
    if len({copy.format for copy in untracked}) > 1:
        for one, other in _nested(untracked):
            _unite_if_alike(one, other)
        for one, other in _starting_alike(untracked):
            _unite_if_alike(one, other)
    return [
        _merged(copy.copies, notices) if len(copy.copies) > 1 else copy.run
        for copy in every
        if copy is copy.copies[0]
    ]


def _nested(copies: list[_Copy]) -> Iterator[tuple[_Copy, _Copy]]:
    by_home = grouped(copies, lambda copy: copy.run.home.parts)
    for copy in copies:
        for end in (None, -1, -2, -3):
            if len(above := by_home.get(copy.run.home.parts[:end], [])) <= _FEW:
                yield from ((other, copy) for other in above)


def _starting_alike(copies: list[_Copy]) -> Iterator[tuple[_Copy, _Copy]]:
    """Each of a trainer's loggers may have a tree of its own."""
    by_start = defaultdict(list)
    for copy in copies:
        for series, points in copy.curves.items():
            if len(points.value) > 1:
                by_start[series, points.value[:2].astype(np.float32).tobytes()].append(copy)
    for alike in by_start.values():
        runs = {id(copy.copies): copy.copies for copy in alike}.values()
        formats = [copy.format for copies in runs for copy in copies]
        if len(set(formats)) == len(formats):
            yield from ((alike[0], other) for other in alike[1:])


def _unite_if_alike(one: _Copy, other: _Copy, *, same_format: bool = False) -> None:
    if (one.format == other.format) != same_format or one.copies is other.copies:
        return
    if any(_told_apart(ours.run, theirs.run) for ours in one.copies for theirs in other.copies):
        return
    agreed: list[float] = []
    for series in one.curves.keys() & other.curves.keys():
        if (pair := _overlap(one.curves[series], other.curves[series])) is None:
            return
        agreed += pair[0].value.tolist()
    is_beside = (one.run.home, one.run.key) == (other.run.home, other.run.key)
    if agreed and (is_beside or is_telling(np.array(agreed))):
        one.copies += other.copies
        for copy in other.copies:
            copy.copies = one.copies


def _told_apart(one: Run, other: Run) -> bool:
    roles = set(one.stated & other.stated)
    if all(run.origin.seed is not None or run.origin.trial or "seed" in run.stated for run in (one, other)):
        roles.add("seed")
    return any(getattr(one.key, role) != getattr(other.key, role) for role in roles)


def _overlap(one: Points, other: Points) -> tuple[Points, Points] | None:
    """The points that both have, if all agree. Formats may count differently, so first go by their order."""
    relation = relate(Curve.in_order(one.value), Curve.in_order(other.value), PRINTED)
    if relation.departs_at is not None:
        relation = relate(Curve(one.clock, one.value), Curve(other.clock, other.value), PRINTED)
    if relation.departs_at is not None or not len(relation.in_earlier):
        return None
    return one.at(relation.in_earlier), other.at(relation.in_later)


def _merged(copies: list[_Copy], notices: Notices) -> Run:
    def fullness(copy: _Copy) -> tuple[int, bool]:
        longest = max(len(points.line) for points in copy.curves.values())
        return longest, not copy.run.named_by.facts.single_precision

    def plainness(run: Run) -> tuple[int, ...]:
        return -len(run.stated), len(run.home.parts), len(run.key.language)

    fullest, runs = max(copies, key=fullness), [copy.run for copy in copies]
    last, joins = fullest.logs[-1], [reason for run in runs for reason in run.joins]
    logs: list[Log] = [log for log in fullest.run.logs if log is not last]
    held, checkpoints = {series for log in fullest.logs for series in log.series}, last.checkpoints
    for copy in (copy for copy in copies if copy is not fullest):
        fits = _same_positions(fullest, copy)
        for log in copy.run.logs:
            lacking = {series: points for series, points in log.series.items() if series not in held}
            facts = replace(log.facts, ending=None, budget=Position())
            logs.append(replace(log, series=lacking if fits else {}, checkpoints=(), facts=facts))
            checkpoints += log.checkpoints if fits else ()
            if lacking and not fits:
                what = "A copy counts its epochs in another way, so scores that only it has are left out"
                notices[what] += map(" ".join, lacking)
        held |= {series for log in logs for series in log.series}
        path = copy.logs[0].path
        notices["A run that is logged more than once counts once"].append(f"{path} (as {last.path.name})")
        joins.append(f"{path} is a copy of {last.path}: their evaluations agree")
    as_long = [copy.run for copy in copies if fullness(copy)[0] == fullness(fullest)[0]]
    last = _with_facts_of(last, runs, as_long)
    named = min(runs, key=plainness)
    described = next((run for run in runs if run.hyperparameters), named)
    return replace(
        named.with_logs([*logs, replace(last, checkpoints=checkpoints)]),
        hyperparameters=described.hyperparameters,
        saved_seed=described.saved_seed,
        family=next((run.family for run in (named, *runs) if run.family), None),
        joins=tuple(joins),
    )


def _with_facts_of(log: Log, runs: list[Run], as_long: list[Run]) -> Log:
    """Each format knows other things. Only a copy that goes to the end can tell how the run ended."""
    logs = [log, *(one for run in runs for one in reversed(run.logs))]
    endings = {run.ending for run in as_long}
    facts = replace(
        log.facts,
        ending=next((ending for ending in get_args(Ending) if ending in endings), None),
        budget=Position(
            next(filter(None, (one.facts.budget.epoch for one in logs)), None),
            next(filter(None, (one.facts.budget.step for one in logs)), None),
        ),
        kept_by=next(filter(None, (one.facts.kept_by for one in logs)), None),
        rate_is_scheduled=any(one.rate_falls or one.facts.rate_is_scheduled for one in logs),
        started=min(filter(None, (one.facts.started for one in logs)), default=None),
    )
    return replace(log, facts=facts)


def _same_positions(fullest: _Copy, copy: _Copy) -> bool:
    series = min(fullest.curves.keys() & copy.curves.keys(), default=None)
    if series is None or (pair := _overlap(fullest.curves[series], copy.curves[series])) is None:
        return False
    clocks = (pair[0].epoch, pair[1].epoch), (pair[0].step, pair[1].step)
    return all(
        np.isnan(ours).all() or (agree(ours, theirs, PRINTED).all() and not np.isnan(theirs).any())
        for ours, theirs in clocks
    )
