"""`score(..., again=True)`: what a user's function has stored is worked out anew.

An old score goes only once its successor is stored, so one whose weights are gone is never lost.
"""

import logging
import time
from collections.abc import Iterator

import duckdb

from warehouse.database.opening import reading
from warehouse.keys import KEY, RunKey
from warehouse.wording import counted

from ...engine.combination import AVERAGE, Combination
from ...engine.study import Study, among, studies
from ...request import Request
from .dispatch import Dispatcher
from .scoring import Job
from .sources import saved_names

log = logging.getLogger(__name__)


def score_again(request: Request, dispatcher: Dispatcher) -> dict[tuple[RunKey, tuple[int, ...]], str]:
    """Every stored average of the request's tasks and languages. Returns those left, with the reason."""
    now = time.time()
    with reading(request.warehouse) as db:
        jobs = [job for study in studies(db, request) for job in _jobs(db, study, now)]
    if not jobs:
        return {}
    left = {(key, one.epochs): problem for key, (one, problem) in dispatcher.run(jobs) if problem}
    if left:
        log.warning(
            "%s cannot be scored again without weights, and stay as stored.", counted(len(left), "average")
        )
    return left


def _jobs(db: duckdb.DuckDBPyConnection, study: Study, now: float) -> Iterator[Job]:
    names = saved_names(db, study.task)
    for part, languages in study.parts():
        query = f"""
            SELECT {KEY}, list((epochs, weights, splits) ORDER BY digest)
            FROM (SELECT run_id, digest, list(split) AS splits FROM combination_scores GROUP BY ALL)
            JOIN combinations USING (run_id, digest) JOIN run_index USING (run_id)
            WHERE task = ? AND origin <> 'sweep' AND method = ?
              AND {among(languages, study.request.languages)}
            GROUP BY ALL ORDER BY ALL"""
        for *labels, stored in db.execute(query, [study.task, AVERAGE]).fetchall():
            key = RunKey(*labels)
            job = Job(study.request.warehouse, key, AVERAGE, False, names[key], now)
            for epochs, weights, splits in stored:
                asked = [series for series in (part.selected, part.reported) if series.split in splits]
                for series in asked or [part.reported]:
                    job.add(Combination(AVERAGE, tuple(epochs), tuple(weights)), *series)
            yield job
