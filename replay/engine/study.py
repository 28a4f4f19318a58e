"""What is replayed: a task, the scores that policies see, and the scores that are reported."""

import logging
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

from warehouse.errors import ReplayError
from warehouse.storage.task_record import TaskRecord

from ..policies.specs import Policy
from ..request import Request
from ..sql_text import literal

log = logging.getLogger(__name__)

Task = TypeVar("Task")
Result = TypeVar("Result")
Role = Literal["selected", "reported"]

ACCURACY = ("accuracy", "acc")
PARTLY_SCORED = (
    "the test scores of some epochs were deferred. The same sweep without --defer-test scores the rest, "
    "if their checkpoints are still there"
)


class NotInTask(ReplayError):
    """The task lacks what was asked for. Where other tasks have it, this one is passed over."""


class Series(NamedTuple):
    split: str
    metric: str

    def __str__(self) -> str:
        return f"{self.split}/{self.metric}"

    @property
    def is_accuracy(self) -> bool:
        return self.metric.lower() in ACCURACY

    @property
    def condition(self) -> str:
        """Chooses its rows of `score_values`."""
        return f"split = {literal(self.split)} AND metric = {literal(self.metric)}"


class Scoring(NamedTuple):
    """How some languages are scored. The fields are those of Study."""

    selected: Series
    reported: Series
    selection_problem: str | None


@dataclass(frozen=True)
class Study:
    """A request, as it applies to one task."""

    request: Request
    record: TaskRecord
    selected: Series
    reported: Series
    directions: dict[str, bool | None]  # metric -> whether higher is better
    # Why no policy can select on `selected`. Those that read no dev score still work.
    selection_problem: str | None = None
    # Every language's own scoring, where they differ. The fields above then hold that of the first.
    scorings: Mapping[str, Scoring] = field(default_factory=dict)
    lacks_test_set: bool = False  # and a dev set, so that its picks are models without a score
    can_borrow_config: bool = True  # whether each language has another whose dev scores can choose its config
    deferred_phases: frozenset[str] = frozenset()  # those in which some epochs lack their test scores so far

    def __post_init__(self) -> None:
        # Here, so that policies which are put in later get the task's default too.
        rule = "devlang" if self.can_borrow_config and not self.selection_problem else "none"
        if any(policy.rule_without_dev != rule for policy in self.request.policies):
            policies = tuple(replace(policy, rule_without_dev=rule) for policy in self.request.policies)
            object.__setattr__(self, "request", replace(self.request, policies=policies))

    @property
    def task(self) -> str:
        return self.record.task

    @property
    def unit(self) -> str:
        return self.record.unit

    @property
    def dev_only(self) -> bool:
        """Whether the reported scores are dev scores, and not those of a held-out set."""
        return self.reported.split in ("dev", self.selected.split)

    @property
    def defers(self) -> bool:
        """Whether a reported score may have to be worked out first."""
        return bool(self.deferred_phases) and self.reported.split == "test"

    @property
    def partly_scored(self) -> bool:
        """Whether the reported curves have gaps, so that nothing may be read off them as a whole."""
        return self.defers and "main" in self.deferred_phases

    @property
    def loss_metric(self) -> str:
        losses = [metric for metric in self.directions if "loss" in metric.lower()]
        return losses[0] if len(losses) == 1 else "loss"

    @property
    def higher_is_better(self) -> bool:
        """The direction of the reported metrics. Whatever averages over languages needs them to agree."""
        reported = [part.reported for part, _ in self.parts()]
        self.require_one_direction(reported)
        return self.direction(reported[0]) > 0

    def oppose(self, one: Series, other: Series) -> bool:
        return one != other and self.direction(one) != self.direction(other)

    def require_one_direction(self, series: Iterable[Series]) -> None:
        each = {self.direction(one): one.metric for one in series}
        if len(each) > 1:
            raise ReplayError(
                f"{self.task}: higher {each[1]} is better, but lower {each[-1]}, so a mean over languages "
                "would mean nothing. Keep to languages of one direction, or use `compare --by language` with "
                "policies that take no such mean."
            )

    def parts(self) -> list[tuple["Study", list[str] | None]]:
        """A study for each scoring, with the languages that it answers for. None stands for all."""
        languages: dict[Scoring, list[str]] = {}
        for language, scoring in self.scorings.items():
            if language in self.request.languages or not self.request.languages:
                languages.setdefault(scoring, []).append(language)
        return [(self.scored_by(scoring), own) for scoring, own in languages.items()] or [(self, None)]

    def scored_by(self, scoring: Scoring) -> "Study":
        return replace(self, **scoring._asdict())

    def of_language(self, language: str) -> "Study":
        return self.within([language])

    def within(self, languages: Iterable[str]) -> "Study":
        """As if the task had no other languages, and so none of their metrics."""
        scorings = {language: self.scorings[language] for language in sorted(languages) if self.scorings}
        return self.with_scorings(scorings) if scorings else self

    def with_scorings(self, scorings: Mapping[str, Scoring]) -> "Study":
        kinds = list(dict.fromkeys(scorings.values()))
        return replace(self.scored_by(kinds[0]), scorings=scorings if len(kinds) > 1 else {})

    def name(self, which: Role) -> Series:
        """That series, in all languages. A mixture reads as test/accuracy+mcc."""
        series = [getattr(part, which) for part, _ in self.parts()]
        return Series(*("+".join(sorted(set(names))) for names in zip(*series, strict=True)))

    def metrics(self, which: Role) -> list[str]:
        """The metrics in that name, one by one: a + may be part of one, as in chrf++."""
        return sorted({getattr(part, which).metric for part, _ in self.parts()})

    def condition(self, which: Role, tasks: Sequence[str] = ()) -> str:
        """Chooses that series' rows of `score_values`. `tasks` stand in for the study's own."""
        in_tasks = f"task IN ({', '.join(map(literal, tasks or [self.task]))})"
        each = (
            f"{getattr(part, which).condition} "
            f"AND run_id IN (SELECT run_id FROM run_index WHERE {in_tasks} AND {among(languages)})"
            for part, languages in self.parts()
        )
        return f"({' OR '.join(each)})"

    def with_policies(self, policies: Iterable[Policy]) -> "Study":
        return replace(self, request=replace(self.request, policies=tuple(policies)))

    def direction(self, series: Series) -> int:
        """1 where higher is better, else -1."""
        higher = self.directions.get(series.metric)
        if higher is None:
            task, metric = shlex.quote(self.task), shlex.quote(series.metric)
            raise ReplayError(
                f"{self.task}: it is not known whether higher or lower {series.metric} is better. Say so "
                f"once with `replay import --task {task} --higher-is-better {metric}` (or --lower-is-better)."
            )
        return 1 if higher else -1


def trainers_metrics(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """What our trainers measure in a task with these settings."""
    return ("accuracy", "edit_distance", *(("cer", "wer") if settings.get("error_rates") else ()))


def for_each(tasks: Iterable[Task], work: Callable[[Task], Result], every: bool = False) -> list[Result]:
    """The work done on each task that has what it needs. At least one must, or else `every` one."""
    results, lacking = [], []
    for task in tasks:
        try:
            results.append(work(task))
        except NotInTask as error:
            lacking.append(str(error))
    if not results or (every and lacking):
        raise ReplayError("\n".join(lacking))
    for message in lacking:
        log.warning("Left out: %s", message)
    return results


def among(*limits: Sequence[str] | None) -> str:
    """SQL for: the row's language is in each of these lists. An empty one sets no limit."""
    conditions = (f"list_contains({literal(list(names))}, language)" for names in limits if names)
    return " AND ".join(conditions) or "true"
