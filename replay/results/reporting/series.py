"""How a task's series reads in the report."""

from collections.abc import Sequence

import duckdb

from ...engine.study import Role, Study
from ...own import report
from .shares import is_share


def measure(
    db: duckdb.DuckDBPyConnection, study: Study, which: Role, tasks: Sequence[str] = ()
) -> report.Measure:
    [(low, high)] = db.execute(
        f"""SELECT min(value), max(value) FROM score_values
            WHERE {study.condition(which, tasks)} AND isfinite(value)"""
    ).fetchall()
    return report.Measure.of(*study.name(which), low, high, is_share(db, study, which, tasks))
