"""Finding out from the warehouse what a request means in each task: its languages, metrics and splits."""

import logging
import re
from dataclasses import replace
from functools import cached_property

import duckdb

from warehouse.database.records import read_tasks, require_task
from warehouse.errors import ReplayError
from warehouse.run_facts import kept_metrics, read_deferred
from warehouse.storage.task_record import TaskRecord
from warehouse.wording import some

from ..request import Request
from ..sql_text import literal
from .study import ACCURACY, NotInTask, Scoring, Series, Study, for_each, trainers_metrics

log = logging.getLogger(__name__)

Splits = tuple[str, ...]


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
    tested, is_default = Series("test", metric), metric == ACCURACY[0] and splits == ("test", "dev")
    is_unscored = is_default and tested not in recorded and recorded.only_trained
    reported = tested if is_unscored else recorded.find(metric, splits)
    problem = None
    if selected is None:
        selected = Series("dev", reported.metric)
        if selected not in recorded:
            advice = "Name another with --select-on, or use a policy that needs no dev scores"
            problem = recorded.lacks(f"{selected} to select on. {advice}")
    return Scoring(selected, reported, problem)


def _default_metric(recorded: _Recorded, names: list[str], selected: Series | None, splits: Splits) -> str:
    for name in sorted((name for name in names if name.lower() in ACCURACY), key=len, reverse=True):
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
        return ACCURACY[0]
    advice = "Choose what to select on with --select-on SPLIT/METRIC, and what to report with --metric"
    raise NotInTask(recorded.lacks(f"dev or test scores. {advice}"))
