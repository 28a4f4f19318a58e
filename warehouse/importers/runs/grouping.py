"""Logs -> runs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ...batching import grouped
from ..log import Log, Notices, Run
from .copies import join_copies
from .event_files import only_training
from .outside_training import without_validate_calls
from .resumes import join_resumes


class Grouping(NamedTuple):
    runs: list[Run]
    parts: list[Log]  # those that were left out, or took another log's labels
    notices: Notices


def group(logs: list[Log]) -> Grouping:
    notices: Notices = defaultdict(list)
    # A score from before or after training would hide where a launch starts and ends.
    tidied = (without_validate_calls(log, notices) for log in logs)
    launches = [Run.of(only_training(own, notices)) for own in grouped(tidied, _launch).values()]
    # Resumes come first: one format may hold the whole run, and another each launch of it.
    runs = _in_order(join_copies(_in_order(join_resumes(launches, notices)), notices))
    keys = {log.order: run.key for run in runs for log in run.logs}
    parts = [log for log in logs if keys.get(log.order) != log.labels.key]
    by_key = grouped(runs, lambda run: run.key).values()
    return Grouping([run for alike in by_key for run in _without_empty_logs(alike)], parts, notices)


def _launch(log: Log) -> object:
    """What the files of one start of training have in common."""
    return log if log.facts.tracker_name else (log.home, log.labels.key, log.format)


def _in_order(runs: list[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: run.logs[0].order)


def _without_empty_logs(runs: list[Run]) -> Iterator[Run]:
    """What was withdrawn from them still has to leave the stored run."""
    withdrawn = tuple(one for run in runs for log in run.logs if not log.series for one in log.withdrawn)
    for run in runs:
        if logs := [log for log in run.logs if log.series]:
            yield run.with_logs([replace(logs[0], withdrawn=logs[0].withdrawn + withdrawn), *logs[1:]])
            withdrawn = ()
