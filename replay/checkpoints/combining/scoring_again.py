"""`score(..., again=True)`: what a user's function has stored is worked out anew.

An old score goes only once its successor is stored, so one whose weights are gone is never lost.
"""

import logging
import time
from collections.abc import Iterable

import duckdb

from warehouse.database.opening import reading
from warehouse.keys import KEY, RunKey
from warehouse.storage.journals.combination_log import WEIGHTS_FOLLOW
from warehouse.wording import counted

from ...engine.combination import AVERAGE, Combination
from ...engine.finding import studies
from ...engine.study import Study, among
from ...request import Request
from .dispatch import Dispatcher
from .scoring import Job
from .sources import saved_names

log = logging.getLogger(__name__)


def score_again(request: Request, dispatcher: Dispatcher) -> list[tuple[RunKey, Combination, str]]:
    """Every stored average of the request's tasks and languages. Returns those left, with the reason."""
    now = time.time()
    with reading(request.warehouse) as db:
        jobs = [job for study in studies(db, request) for job in _jobs(db, study, now)]
    if not jobs:
        return []
    left = [(key, one, problem) for key, (one, problem) in dispatcher.run(jobs) if problem]
    if left:
        log.warning(
            "%s cannot be scored again without weights, and stay as stored.", counted(len(left), "average")
        )
    return left


def _jobs(db: duckdb.DuckDBPyConnection, study: Study, now: float) -> Iterable[Job]:
    names = saved_names(db, study.task)
    jobs: dict[RunKey, Job] = {}
    for part, languages in study.parts():
        query = f"""
            SELECT digest, list((({KEY}), epochs, weights) ORDER BY {KEY}), flatten(list(splits))
            FROM (SELECT run_id, digest, list(split) AS splits FROM combination_scores GROUP BY ALL)
            JOIN combinations USING (run_id, digest) JOIN run_index USING (run_id)
            WHERE task = $task AND origin <> 'sweep' AND method = $method
              AND {among(languages, study.request.languages)}
            GROUP BY language, digest, CASE WHEN NOT contains(digest, $of_part) THEN run_id END
            ORDER BY min(({KEY})), digest"""
        values = {"task": study.task, "method": AVERAGE, "of_part": WEIGHTS_FOLLOW}
        for digest, parts, splits in db.execute(query, values).fetchall():
            members = [(RunKey(*key), *one) for key, *own in parts for one in zip(*own, strict=True)]
            runs, epochs, weights = zip(*members, strict=True)
            combination = Combination(AVERAGE, epochs, weights, runs if WEIGHTS_FOLLOW in digest else ())
            if combination.runs and not digest.startswith(combination.digest):
                continue  # One of its runs no longer has those weights.
            job = jobs.setdefault(runs[0], Job(study.request.warehouse, runs[0], AVERAGE, False, {}, now))
            job.names |= {run: names[run] for run in runs}
            asked = [series for series in (part.selected, part.reported) if series.split in splits]
            for series in asked or [part.reported]:
                job.add(combination, *series)
    return jobs.values()
