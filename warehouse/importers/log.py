"""The values that pass from one stage to the next."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..batching import grouped
from ..keys import RunKey
from ..run_facts import Ending
from .points import FINAL, Points, Series, can_lead
from .precedence import Labels, Proposal

Notices = defaultdict[str, list[str]]  # what happened -> where. Each stage collects and returns its own.


@dataclass(frozen=True)
class Position:
    """Numbered as the log's evaluations are."""

    epoch: int | None = None
    step: int | None = None


@dataclass(frozen=True)
class Facts:
    """What is particular to the library that wrote a log. Later stages go by these, never by its name."""

    zero_is_untrained: bool = False  # It counts finished updates, so an evaluation at 0 precedes them.
    single_precision: bool = False  # A copy in another format has more digits.
    file_per_call: bool = False  # Each call of fit(), evaluate() and their like opens a file.
    purges_from: int | None = None  # the step from which the run's earlier files were abandoned
    opened_at: int = 0  # when the file was begun, which puts dated folders in order
    host_in_folder: bool = False  # A launch's folder is named after the time, and then the machine.
    tracker_name: str = ""  # a tracker's name for the run, which says nothing of its labels
    tracker_time: int = 0  # when the run started. A tracker's runs lie in folders with random names.
    ending: Ending | None = None  # None where the log does not say
    budget: Position = Position()  # where training was to end
    kept_by: str | None = None  # the dev metric that the library kept its best checkpoint by
    rate_is_scheduled: bool = False  # Its settings make the learning rate fall, whether or not it was logged.
    started: float | None = None  # in seconds since 1970
    resumes_as_new_run: bool = False  # To the tracker, a script that is started again is another run.
    resume_advice: str = (  # where it is not clear which run a log resumes
        "Import each run by itself: name its folders or files, and give it a --language and a --seed."
    )


class Origin(NamedTuple):
    """What a log's path says, besides its labels."""

    seed: int | None = None  # from `seed3`
    trial: str = ""  # such as `trial_3`, which the labels take for a seed
    seed_below: bool = False  # whether either stands in or below the language's folder
    fold: int | None = None  # from `fold3`, or a column of folds


@dataclass(frozen=True, eq=False)
class Log:
    """What one file says about one run."""

    path: Path
    format: str
    row_name: str
    facts: Facts
    home: Path  # the run's own folder
    origin: Origin
    labels: Labels  # as this file alone gives them
    series: Mapping[Series, Points]
    checkpoints: tuple[tuple[float, float, str], ...]  # epoch, step, name
    is_long: bool  # whether each score has a row to itself
    rate_falls: bool
    order: int = 0  # among the import's logs, as they were written
    hyperparameters: dict[str, Any] | None = None
    saved_seed: int | None = None  # the seed among the hyperparameters
    draws: tuple[tuple[str, str], ...] = ()  # every seed, repeat and fold among them, by name
    withdrawn: tuple[tuple[Series, Points], ...] = ()  # what was taken out of `series`

    def place(self, line: int) -> str:
        return f"{self.path}, {self.row_name} {line}"

    @property
    def lead(self) -> Series | None:
        """The series that best shows how far the run has come."""

        def rank(series: Series) -> tuple[object, ...]:
            return series[0] != "dev", series[0] == "train", -len(self.series[series].line), series

        return min(filter(can_lead, self.series), key=rank, default=None)


@dataclass(frozen=True, eq=False)
class Run:
    """The logs of one training."""

    logs: tuple[Log, ...]
    named_by: Log  # Its folder and its facts are the run's.
    labels: Labels
    hyperparameters: dict[str, Any] | None
    saved_seed: int | None
    family: tuple[str, str] | None = None  # its task and language, less a logger's `version_N` or time
    joins: tuple[str, ...] = ()  # why these logs are one run
    is_fold: bool = False

    @staticmethod
    def of(logs: list[Log]) -> "Run":
        described = next((log for log in logs if log.hyperparameters), logs[0])
        return Run(tuple(logs), logs[0], logs[0].labels, described.hyperparameters, described.saved_seed)

    @property
    def key(self) -> RunKey:
        return self.labels.key

    @property
    def stated(self) -> frozenset[str]:
        """The roles that no folder's name may change. A tracker's folders never name a language."""
        return self.labels.stated | {"language"} if self.tracker_name else self.labels.stated

    @property
    def path(self) -> Path:
        return self.logs[0].path

    @property
    def home(self) -> Path:
        return self.named_by.home

    @property
    def origin(self) -> Origin:
        return self.named_by.origin

    @property
    def draws(self) -> tuple[tuple[str, str], ...]:
        return next((log.draws for log in self.logs if log.draws), ())

    @property
    def tracker_name(self) -> str:
        return self.named_by.facts.tracker_name

    @property
    def ending(self) -> Ending | None:
        """That of its last launch to state one."""
        return next((log.facts.ending for log in reversed(self.logs) if log.facts.ending), None)

    def given(self, *proposals: Proposal) -> "Run":
        return replace(self, labels=self.labels.given(*proposals))

    def with_logs(self, logs: Iterable[Log], *joins: str) -> "Run":
        in_order = sorted(logs, key=lambda log: log.order)
        return replace(self, logs=tuple(in_order), joins=(*self.joins, *joins))

    def divided(self, parts: Iterable[tuple[Proposal | None, Log]]) -> list["Run"]:
        """A run for each label that is proposed for some of its logs."""
        return [
            (self.given(proposal) if proposal else self).with_logs(log for _, log in own)
            for proposal, own in grouped(parts, lambda part: part[0]).items()
        ]


def set_aside(log: Log, series: Series, final: np.ndarray) -> Log:
    """A score taken after training may be of the best weights or the last, whatever epoch it claims."""
    if not final.any():
        return log
    rest, points = without(log, series, final), log.series[series].where(final)
    return replace(rest, series={**rest.series, (FINAL + series[0], series[1]): points})


def without(log: Log, series: Series, chosen: np.ndarray) -> Log:
    points = log.series[series]
    kept = {**log.series, series: points.where(~chosen)}
    if chosen.all():
        del kept[series]
    return replace(log, series=kept, withdrawn=(*log.withdrawn, (series, points.where(chosen))))
