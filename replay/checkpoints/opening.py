"""Opening the warehouse for a request, with every score that it needs in place."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

import duckdb

from warehouse.database.opening import reading
from warehouse.database.records import read_overwritten

from ..engine.finding import deferred_phases, studies
from ..engine.study import Study
from ..request import Request
from ..sql_text import literal

if TYPE_CHECKING:
    from .combining.dispatch import Dispatcher

# The tables by which steps/scored_sets.sql and deferred.sql take a member to be at hand.
_WEIGHTS_OR_PREDICTIONS = """
SELECT 1 FROM (SELECT run_id FROM checkpoint_files UNION ALL SELECT run_id FROM checkpoint_names
               UNION ALL SELECT run_id FROM examples) JOIN run_index USING (run_id)
WHERE task = ? LIMIT 1"""


def withholding(db: duckdb.DuckDBPyConnection, request: Request) -> Request:
    """The same request, blind to the scores of users' files that have been written over since."""
    if not request.combines:
        return request
    tasks = f"list_contains({literal(list(request.tasks))}, task)" if request.tasks else "true"
    return replace(request, withheld=tuple(read_overwritten(db, tasks)))


@contextmanager
def opened(
    request: Request,
    every: bool = False,
    dispatcher: "Dispatcher | None" = None,
    defaults: Callable[[duckdb.DuckDBPyConnection, Study], Study] | None = None,
) -> Iterator[tuple[duckdb.DuckDBPyConnection, list[Study]]]:
    """A connection, and the request's `studies`.

    Without a `dispatcher`, our own runs' combinations are scored on every core, and users' not at all.
    `defaults` fills in the policies whose deferred scores are needed, where the request names none.
    """
    with reading(request.warehouse) as db:
        request = withholding(db, request)
        found = studies(db, request, every)
        needing = found
        if defaults and not request.policies:
            needing = [defaults(db, study) for study in found if study.defers]
        needing = [study for study in needing if _may_need_scoring(db, study)]
        if not needing:
            yield db, found
            return
    from .combining import first_use  # It loads NumPy and safetensors, which other requests do without.
    from .combining.dispatch import Dispatcher

    # Scoring may take hours, and an open database would keep writers out.
    with nullcontext(dispatcher) if dispatcher else Dispatcher(None) as scorer:
        unscorable = first_use.score(needing, scorer)
    with reading(request.warehouse) as db:
        found = [replace(study, deferred_phases=deferred_phases(db, study.task)) for study in found]
        yield db, [replace(study, request=replace(study.request, unscorable=unscorable)) for study in found]


def _may_need_scoring(db: duckdb.DuckDBPyConnection, study: Study) -> bool:
    """To find out for sure takes as long as the replay. An export has nothing to score from."""
    if not (study.request.combines or (study.defers and study.request.policies)):
        return False
    return bool(db.execute(_WEIGHTS_OR_PREDICTIONS, [study.task]).fetchall())
