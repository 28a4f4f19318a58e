"""Scoring the combined models and deferred checkpoints that a request needs, before it is replayed.

The policies say which scores they lack, the database is closed, and those are worked out. A search may then
lack others, such as its winner's test score, so this goes round until nothing new is asked for.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from warehouse.database.opening import reading
from warehouse.errors import NoWeights
from warehouse.keys import KEY, RunKey, by_key
from warehouse.run_facts import read_deferred
from warehouse.storage.journals.run_log import is_busy
from warehouse.storage.saved_files import weight_files
from warehouse.wording import install_advice

from ...engine import combined, executor, picks
from ...engine.combination import DEFERRED, VOTE, Combination
from ...engine.compiler import Queries
from ...engine.pooling import Unscored
from ...engine.soup import Soup
from ...engine.study import NotInTask, Series, Study, among, trainers_metrics
from ...sql_text import literal, nested
from .dispatch import Dispatcher
from .scoring import BUSY, Done, Job
from .sources import SavedNames, saved_names

# Each run's splits with examples, and whether the warehouse holds weights of it.
_HOLDINGS = f"""
SELECT {KEY}, splits, run_id IN (SELECT run_id FROM checkpoint_files)
FROM run_index
LEFT JOIN (SELECT run_id, list(DISTINCT split ORDER BY split) AS splits FROM examples GROUP BY run_id)
    USING (run_id)
WHERE task = ?"""

_Problems = dict[tuple[RunKey, str], tuple[str, str]]  # run and digest -> status and reason
# The members of a vote whose test predictions were deferred, and whether their weights are here.
_Voters = dict[tuple[RunKey, int], bool]


class _MissingScore(NamedTuple):
    key: RunKey
    combination: Combination
    series: Series
    swept: bool
    soup: Soup | None  # the search that goes on from this combination
    names: dict[RunKey, SavedNames]  # of the checkpoints that its runs' own loops saved
    obstacle: tuple[str, str] | None  # the status and the reason, where it is plain that it cannot be scored


def score(found: Sequence[Study], dispatcher: Dispatcher) -> tuple[tuple[RunKey, str, str, str], ...]:
    """Returns what could not be scored, as `Request.unscorable` holds it."""
    root = found[0].request.warehouse
    problems: _Problems = {}
    tried: set[tuple[RunKey, Combination, Series, bool]] = set()
    decoded: set[tuple[RunKey, int]] = set()
    while True:
        with reading(root) as db:
            missing = [one for study in found for one in _missing_scores(db, study)]
            picked = {one for study in found for one in _deferred_picks(db, study)}
            tasks = [study.task for study in found if study.defers and missing]
            deferred = {key: own for task in tasks for key, own in read_deferred(db, task).items()}
        # A vote needs its members' predictions first.
        voters = [_deferred_voters(one, deferred) for one in missing]
        picked.update(*(own for own in voters if all(own.values())))
        if picked := picked - decoded:
            decoded |= picked
            problems |= _score_deferred(root, picked, dispatcher)
            continue
        missing = [_held_up(one, own, problems) for one, own in zip(missing, voters, strict=True)]
        missing = [one for one in missing if (*one[:3], bool(one.soup)) not in tried]
        jobs: dict[tuple[RunKey, str], Job] = {}
        for key, combination, series, swept, soup, names, obstacle in missing:
            tried.add((key, combination, series, bool(soup)))
            if obstacle:
                problems |= {(run, combination.digest): obstacle for run in combination.parts(key)}
            elif swept or dispatcher.function or combination.method == VOTE:
                job = jobs.setdefault(
                    (key, combination.method), Job(root, key, combination.method, swept, {})
                )
                job.names |= names
                job.add(soup or combination, *series)
        if not jobs:
            return tuple((*whose, *why) for whose, why in problems.items())
        for key, (combination, problem) in dispatcher.run(list(jobs.values())):
            if problem:
                runs = combination.parts(key)
                problems |= {(run, combination.digest): ("no_weights", problem) for run in runs}


def _deferred_picks(db: duckdb.DuckDBPyConnection, study: Study) -> list[tuple[RunKey, int]]:
    try:
        return list(picks.deferred(db, study))
    except NotInTask:
        return []  # The replay will say so.


def _deferred_voters(one: _MissingScore, deferred: Mapping[RunKey, Mapping[int, bool]]) -> _Voters:
    if one.combination.method != VOTE or one.series.split != "test":
        return {}
    members = ((run, at) for run, part in one.combination.parts(one.key).items() for at in part.epochs)
    return {(run, at): deferred[run][at] for run, at in members if at in deferred.get(run, ())}


def _held_up(one: _MissingScore, voters: _Voters, problems: _Problems) -> _MissingScore:
    """With the reason why these members of a vote still have no predictions."""
    if not all(voters.values()):
        why = "the test predictions of its members were deferred, and weights that it needs were pruned"
        return one._replace(obstacle=("no_weights", why))
    reasons = (problems[run, str(at)] for run, at in voters if (run, str(at)) in problems)
    return one._replace(obstacle=next(reasons, one.obstacle))


def _score_deferred(root: Path, picked: Iterable[tuple[RunKey, int]], dispatcher: Dispatcher) -> _Problems:
    jobs: dict[RunKey, Job] = {}
    for key, epoch in sorted(picked):
        job = jobs.setdefault(key, Job(root, key, DEFERRED, True, {}))
        job.add(Combination(DEFERRED, (epoch,), (1.0,)), "test", "accuracy")
    obstacles = {key: why for key in jobs if (why := _lacks_trainers() or (is_busy(root, key) and BUSY))}
    done: list[tuple[RunKey, Done]] = [
        (key, (one, why)) for key, why in obstacles.items() for one in jobs.pop(key).wanted
    ]
    done += dispatcher.run(list(jobs.values())) if jobs else ()
    return {(key, str(one.epochs[0])): ("unscored", why) for key, (one, why) in done if why}


def _missing_scores(db: duckdb.DuckDBPyConnection, study: Study) -> Iterator[_MissingScore]:
    if not study.request.combines:
        return
    try:
        lacking = [(part, one.combination.runs[0], one) for part, one in picks.unscored_pools(db, study)]
        lacking += [
            (part, *one) for part, languages in study.parts() for one in _lacking(db, part, languages)
        ]
    except NotInTask:
        return  # The replay will say so.
    if not lacking:
        return
    saved, holdings = saved_names(db, study.task), by_key(db.execute(_HOLDINGS, [study.task]).fetchall())
    for part, key, (combination, soup, swept, lacks_dev, lacks_value) in lacking:
        parts = combination.parts(key)
        names = {run: saved[run] for run in (*parts, *(one.runs[0] for one in (soup.picks if soup else ())))}
        in_files = {run: own for run, own in parts.items() if not holdings[run][1]}
        unreadable = None if swept or combination.method == VOTE else _cannot_read(names, in_files)
        splits = [
            one for one in holdings[key][0] or [] if all(one in (holdings[run][0] or []) for run in parts)
        ]
        for series in {*[part.selected] * lacks_dev, *[part.reported] * lacks_value}:
            obstacle = _cannot_measure(study, combination.method, series, splits) if swept else unreadable
            yield _MissingScore(key, combination, series, swept, soup, names, obstacle)


def _lacking(
    db: duckdb.DuckDBPyConnection, study: Study, languages: list[str] | None
) -> list[tuple[RunKey, Unscored]]:
    """The sets within one run that lack a score, and have their members at hand."""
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
    return [(RunKey._make(row[name] for name in RunKey._fields), _unscored(study, row)) for row in rows]


def _unscored(study: Study, row: dict[str, Any]) -> Unscored:
    """From a row of steps/scored_sets.sql."""
    combination = Combination(row["method"], tuple(row["members"]), tuple(row["weights"]))
    soup = row["soup"] and Soup(study.direction(study.selected), **row["soup"])
    return Unscored(combination, soup, row["origin"] == "sweep", row["lacks_dev"], row["lacks_value"])


def _cannot_measure(study: Study, method: str, series: Series, splits: list[str]) -> tuple[str, str] | None:
    metrics = trainers_metrics(study.record.settings)
    if series.split not in splits or series.metric not in metrics:
        has = f"{' and '.join(metrics)} on {', '.join(splits)}"
        return "unscored", f"a combined model has {has}, and no {series}"
    needs_trainers = method != VOTE or series.metric != "accuracy"
    return ("unscored", why) if needs_trainers and (why := _lacks_trainers()) else None


def _lacks_trainers() -> str | None:
    has_them = find_spec("torch") and find_spec("rapidfuzz")
    return None if has_them else f"scoring it needs the trainers: {install_advice('train')}"


def _cannot_read(
    names: Mapping[RunKey, SavedNames], parts: Mapping[RunKey, Combination]
) -> tuple[str, str] | None:
    try:
        for key, part in parts.items():
            for epoch in part.epochs:
                weight_files(names[key][epoch])
    except NoWeights as problem:
        return "no_weights", str(problem)
    return None
