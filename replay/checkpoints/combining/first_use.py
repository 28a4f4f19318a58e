"""Scoring the combined models that a request needs, before it is replayed.

The policies say which scores they lack, the database is closed, and those are worked out. A search may then
lack others, such as its winner's test score, so this goes round until nothing new is asked for.
"""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import duckdb

from warehouse.database.opening import reading
from warehouse.errors import NoWeights
from warehouse.keys import KEY, RunKey, by_key
from warehouse.storage.saved_files import weight_files

from ...engine import combined, executor
from ...engine.combination import VOTE, Combination
from ...engine.compiler import Queries
from ...engine.soup import Soup
from ...engine.study import NotInTask, Series, Study, among
from ...sql_text import literal, nested
from .dispatch import Dispatcher
from .scoring import Job, trainers_metrics
from .sources import SavedNames, saved_names

# Each run's splits with examples, and whether the warehouse holds weights of it.
_HOLDINGS = f"""
SELECT {KEY}, splits, run_id IN (SELECT run_id FROM checkpoint_files)
FROM run_index
LEFT JOIN (SELECT run_id, list(DISTINCT split ORDER BY split) AS splits FROM examples GROUP BY run_id)
    USING (run_id)
WHERE task = ?"""


class _MissingScore(NamedTuple):
    key: RunKey
    combination: Combination
    series: Series
    swept: bool
    soup: Soup | None  # the search that goes on from this combination
    names: SavedNames  # of the checkpoints that the run's own loop saved
    obstacle: tuple[str, str] | None  # the status and the reason, where it is plain that it cannot be scored


def score(found: Sequence[Study], dispatcher: Dispatcher) -> tuple[tuple[RunKey, str, str, str], ...]:
    """Returns what could not be scored, as `Request.unscorable` holds it."""
    root = found[0].request.warehouse
    problems: dict[tuple[RunKey, str], tuple[str, str]] = {}
    tried: set[tuple[RunKey, Combination, Series, bool]] = set()
    while True:
        with reading(root) as db:
            missing = [one for study in found for one in _missing_scores(db, study)]
        missing = [one for one in missing if (*one[:3], bool(one.soup)) not in tried]
        jobs: dict[tuple[RunKey, str], Job] = {}
        for key, combination, series, swept, soup, names, obstacle in missing:
            tried.add((key, combination, series, bool(soup)))
            if obstacle:
                problems[key, combination.digest] = obstacle
            elif swept or dispatcher.function or combination.method == VOTE:
                job = jobs.setdefault(
                    (key, combination.method), Job(root, key, combination.method, swept, names)
                )
                job.add(soup or combination, *series)
        if not jobs:
            return tuple((*whose, *why) for whose, why in problems.items())
        for key, (combination, problem) in dispatcher.run(list(jobs.values())):
            if problem:
                problems[key, combination.digest] = "no_weights", problem


def _missing_scores(db: duckdb.DuckDBPyConnection, study: Study) -> Iterator[_MissingScore]:
    try:
        lacking = [(part, row) for part, languages in study.parts() for row in _lacking(db, part, languages)]
    except NotInTask:
        return  # The replay will say so.
    if not lacking:
        return
    saved, holdings = saved_names(db, study.task), by_key(db.execute(_HOLDINGS, [study.task]).fetchall())
    for part, row in lacking:
        key, swept = RunKey._make(row[name] for name in RunKey._fields), row["origin"] == "sweep"
        combination = Combination(row["method"], tuple(row["members"]), tuple(row["weights"]))
        names, (splits, has_weights) = saved[key], holdings[key]
        reads_files = not (swept or has_weights or combination.method == VOTE)
        unreadable = _cannot_read(names, combination.epochs) if reads_files else None
        for series in {*[part.selected] * row["lacks_dev"], *[part.reported] * row["lacks_value"]}:
            soup = row["soup"] and Soup(part.direction(series), **row["soup"])
            obstacle = (
                _cannot_measure(study, combination.method, series, splits or []) if swept else unreadable
            )
            yield _MissingScore(key, combination, series, swept, soup, names, obstacle)


def _lacking(
    db: duckdb.DuckDBPyConnection, study: Study, languages: list[str] | None
) -> list[dict[str, Any]]:
    """The rows of steps/scored_sets.sql that lack a score, and have their members at hand."""
    rows: list[dict[str, Any]] = []
    with executor.task_runs(db, Queries(study)) as queries:
        for policy in (policy for policy in study.request.policies if policy.file.method):
            # A user's tuning rule may read the picks of every language.
            asked = study.request.languages if policy.tuning.rule.file.built_in else ()
            wanted = f"status = 'unscored' AND {among(languages, asked)}"
            if policy.tuning.config is not None:
                wanted += f" AND config = {literal(policy.tuning.config)}"
            with executor.blamed(policy.label):
                sets = combined.sets(db, queries, policy, *executor.answers_sql(db, queries, policy))
                query = f"FROM ({nested(sets)}) WHERE {wanted} ORDER BY {KEY}, members"
                columns = [column[0] for column in db.execute(query).description]
                rows += (dict(zip(columns, row, strict=True)) for row in db.fetchall())
    return rows


def _cannot_measure(study: Study, method: str, series: Series, splits: list[str]) -> tuple[str, str] | None:
    metrics = trainers_metrics(study.record.settings)
    if series.split not in splits or series.metric not in metrics:
        has = f"{' and '.join(metrics)} on {', '.join(splits)}"
        return "unscored", f"a combined model has {has}, and no {series}"
    needs_trainers = method != VOTE or series.metric != "accuracy"
    if needs_trainers and not (find_spec("torch") and find_spec("rapidfuzz")):
        return "unscored", 'scoring it needs the trainers: pip install "checkpoint-replay[train]"'
    return None


def _cannot_read(names: SavedNames, epochs: Sequence[int]) -> tuple[str, str] | None:
    try:
        for epoch in epochs:
            weight_files(names[epoch])
    except NoWeights as problem:
        return "no_weights", str(problem)
    return None
