"""What is replayed: a task, the scores that policies see, and the scores that are reported."""

import logging
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import duckdb

from warehouse.database.records import read_tasks, require_task
from warehouse.errors import ReplayError
from warehouse.run_facts import kept_metrics, read_deferred
from warehouse.storage.task_record import TaskRecord
from warehouse.wording import some

from ..policies.specs import Policy
from ..request import Request
from ..sql_text import literal

log = logging.getLogger(__name__)

Task = TypeVar("Task")
Result = TypeVar("Result")
Splits = tuple[str, ...]
Role = Literal["selected", "reported"]

_ACCURACY = ("accuracy", "acc")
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
        return self.metric.lower() in _ACCURACY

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


def studies(db: duckdb.DuckDBPyConnection, request: Request, every: bool = False) -> list[Study]:
    """The named tasks, or else all, as far as they have the metrics. With `every`, each must have them."""
    records = [require_task(db, task) for task in request.tasks] or list(read_tasks(db).values())
    if not records:
        raise ReplayError("The warehouse has no tasks yet. Add runs with `replay import` or `replay sweep`.")
    named = (*request.languages, *request.excluded)
    languages = _languages(db, records) if request.metric_for or named else {}
    known = sorted(set().union(*languages.values()))
    if unknown := [language for language in named if language not in known]:
        whose = f"{records[0].task} has" if len(records) == 1 else "The tasks have"
        raise ReplayError(f"{whose} no language {unknown[0]!r}. The languages are: {some(known, 20)}.")
    if unknown := [language for language in request.metric_for if language not in known]:
        raise ReplayError(f"--metric-for names {unknown[0]!r}, but the languages are: {some(known, 20)}.")
    return for_each(
        records, lambda record: _study(db, record, request, languages.get(record.task, [])), every
    )


def deferred_phases(db: duckdb.DuckDBPyConnection, task: str) -> frozenset[str]:
    return frozenset(key.phase for key in read_deferred(db, task))


def _languages(db: duckdb.DuckDBPyConnection, records: list[TaskRecord]) -> dict[str, list[str]]:
    tasks = literal([record.task for record in records])
    return dict(
        db.execute(
            f"""SELECT task, list(DISTINCT language ORDER BY language) FROM run_index
                WHERE list_contains({tasks}, task) GROUP BY task"""
        ).fetchall()
    )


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


class _Recorded:
    """Which series a task or language has. Asking for one is quick; listing them reads every score."""

    def __init__(
        self, db: duckdb.DuckDBPyConnection, task: str, deferred: list[Series], language: str | None = None
    ) -> None:
        """The `deferred` series count, although no score of theirs may be stored yet."""
        self.db, self.task = db, task if language is None else f"{task}/{language}"
        runs = f"task = {literal(task)}" + f" AND language = {literal(language)}" * (language is not None)
        self.scores = f"FROM score_values WHERE run_id IN (SELECT run_id FROM run_index WHERE {runs})"
        self._found = dict.fromkeys(deferred, True)

    def __contains__(self, series: Series) -> bool:
        if series not in self._found:
            query = f"SELECT 1 {self.scores} AND {series.condition} LIMIT 1"
            self._found[series] = bool(self.db.execute(query).fetchall())
        return self._found[series]

    @cached_property
    def only_trained(self) -> bool:
        """Whether it has scores, and all come from the training file, or from `rescore` after a sweep."""
        ours = "SELECT run_id FROM run_index WHERE starts_with(phase, 'fold') OR origin = 'sweep'"
        is_other = f"split IN ('dev', 'test') OR split != 'train' AND run_id NOT IN ({ours})"
        others = f"SELECT 1 {self.scores} AND ({is_other}) LIMIT 1"
        anything = f"SELECT 1 {self.scores} LIMIT 1"
        return not self.db.execute(others).fetchall() and bool(self.db.execute(anything).fetchall())

    def lacks(self, what: str) -> str:
        """A message that goes on to say what the task has."""
        rows = self.db.execute(f"SELECT DISTINCT split, metric {self.scores} ORDER BY ALL").fetchall()
        listing = ", ".join(str(Series(*row)) for row in rows)
        return f"{self.task} has no {what}. It has: {listing}." if rows else f"{self.task} has no scores yet."

    def find(self, name: str, splits: Splits) -> Series:
        """`name` as a metric of the first of these splits that has it, or else as SPLIT/METRIC."""
        candidates = [Series(split, name) for split in splits]
        candidates += [Series(name[: cut.start()], name[cut.end() :]) for cut in re.finditer("/", name)]
        # Importers store names in lower case, where the user's log says rougeL, and acc as accuracy.
        candidates += [Series(split.lower(), metric.lower()) for split, metric in candidates]
        candidates += [Series(split, "accuracy") for split, metric in candidates if metric == "acc"]
        for series in dict.fromkeys(candidates):
            if series not in self:
                continue
            if series.split.startswith("final_"):
                raise ReplayError(
                    f"{self.task}: {series} was scored once after training, at no known epoch, so no policy "
                    "can be replayed on it. Read it with `replay sql`."
                )
            return series
        raise NotInTask(self.lacks(f"{' or '.join(splits)} metric {name!r}"))


def _study(
    db: duckdb.DuckDBPyConnection, record: TaskRecord, request: Request, languages: list[str]
) -> Study:
    task, phases = record.task, deferred_phases(db, record.task)
    deferred = [Series("test", metric) for metric in trainers_metrics(record.settings) if phases]
    recorded = _Recorded(db, task, deferred)
    if request.excluded or request.excludes_dev_languages:
        request = replace(request, languages=_not_excluded(db, record, request))
    directions = dict(
        db.execute(f"SELECT metric, higher_is_better FROM metrics WHERE task = {literal(task)}").fetchall()
    )
    directions = {series.metric: series.is_accuracy for series in deferred} | directions
    selected = None if request.select_on is None else recorded.find(request.select_on, ("dev",))
    if selected and "test" in re.findall("[a-z]+", selected.split.lower()):
        raise ReplayError(
            f"Policies cannot select on {selected}: picking by test scores gives an upper bound. "
            "The policy `oracle` gives that bound, marked as one."
        )
    splits = ("test", selected.split if selected else "dev")
    metric = request.metric
    if metric is None:
        if not selected and not request.metric_for and (kept := kept_metrics(db).get(task)):
            selected = Series("dev", kept)
            log.info("%s: selecting on %s, by which training kept its best checkpoint.", task, selected)
        metric = _default_metric(recorded, list(directions), selected, splits)
    usual = _scoring(recorded, metric, splits, selected)
    study = Study(request, record, usual.selected, usual.reported, directions, usual.selection_problem)
    study = replace(study, can_borrow_config=_each_has_a_teacher(db, record), deferred_phases=phases)
    study = replace(study, lacks_test_set=usual.reported not in recorded)
    scorings = {
        language: _scoring(_Recorded(db, task, deferred, language), own, (usual.reported.split,), selected)
        if (own := request.metric_for.get(language))
        else usual
        for language in languages
    }
    for language, scoring in scorings.items():
        if study.scored_by(scoring).dev_only != study.dev_only:
            raise ReplayError(
                f"{task}: {scoring.reported} for {language} and {usual.reported} for the rest would mix dev "
                "scores with test scores."
            )
    return study.with_scorings(scorings) if scorings else study


def _by_phase(db: duckdb.DuckDBPyConnection, task: str) -> dict[str, list[str]]:
    query = f"SELECT phase, list(DISTINCT language) FROM run_index WHERE task = {literal(task)} GROUP BY 1"
    return dict(db.execute(query).fetchall())


def _not_excluded(db: duckdb.DuckDBPyConnection, record: TaskRecord, request: Request) -> tuple[str, ...]:
    languages = _by_phase(db, record.task)
    kept = set(request.languages or languages.get("main", [])) - set(request.excluded)
    if request.excludes_dev_languages:
        kept -= set(record.dev_languages or languages.get("selection", []))
    if not kept:
        raise NotInTask(f"{record.task} has no language but those that are excluded.")
    return tuple(sorted(kept))


def _each_has_a_teacher(db: duckdb.DuckDBPyConnection, record: TaskRecord) -> bool:
    """Whether every language with main runs has a development language other than itself."""
    languages = _by_phase(db, record.task)
    targets = languages.get("main", [])
    development = set(record.dev_languages or languages.get("selection") or targets)
    return len(development) > 1 or (len(development) == 1 and development.isdisjoint(targets))


def _scoring(recorded: _Recorded, metric: str, splits: Splits, selected: Series | None) -> Scoring:
    # Without a dev or test set there are still models to pick. They have no score.
    is_unscored = metric == _ACCURACY[0] and splits == ("test", "dev") and recorded.only_trained
    reported = Series("test", metric) if is_unscored else recorded.find(metric, splits)
    problem = None
    if selected is None:
        selected = Series("dev", reported.metric)
        if selected not in recorded:
            advice = "Name another with --select-on, or use a policy that needs no dev scores"
            problem = recorded.lacks(f"{selected} to select on. {advice}")
    return Scoring(selected, reported, problem)


def _default_metric(recorded: _Recorded, names: list[str], selected: Series | None, splits: Splits) -> str:
    for name in sorted((name for name in names if name.lower() in _ACCURACY), key=len, reverse=True):
        if any(Series(split, name) in recorded for split in splits):
            return name
    if selected:
        return selected.metric
    for split in ("dev", "test"):
        found = [name for name in names if Series(split, name) in recorded]
        if len(found) == 1:
            return found[0]
        if found:
            raise ReplayError(
                f"{recorded.task} has several {split} metrics and no accuracy: {', '.join(sorted(found))}. "
                "Choose one with --metric (and the task with --task)."
            )
    if recorded.only_trained:
        return _ACCURACY[0]
    advice = "Choose what to select on with --select-on SPLIT/METRIC, and what to report with --metric"
    raise NotInTask(recorded.lacks(f"dev or test scores. {advice}"))
