"""How a task's series reads: tables, the report and figures must agree on what is in percent."""

from collections.abc import Sequence

import duckdb

from warehouse.database.records import read_tasks

from ...engine.study import Role, Study
from ...own import report, tables
from ...sql_text import literal


def measure(
    db: duckdb.DuckDBPyConnection, study: Study, which: Role, tasks: Sequence[str] = ()
) -> report.Measure:
    [(low, high)] = db.execute(
        f"""SELECT min(value), max(value) FROM score_values
            WHERE {study.condition(which, tasks)} AND isfinite(value)"""
    ).fetchall()
    return report.Measure.of(*study.name(which), low, high, is_share(db, study, which, tasks))


def is_share(db: duckdb.DuckDBPyConnection, study: Study, which: Role, tasks: Sequence[str] = ()) -> bool:
    """Judged on all its curves: the best error rates may lie below 1 even where they are percentages."""
    metric = study.name(which).metric
    if not tables.is_share(metric, 0, 1):
        return False
    records = [one for one in read_tasks(db).values() if one.task in tasks] if tasks else [study.record]
    # Our trainers record fractions, though an error rate may pass 1.
    if not (logged := [record.task for record in records if not record.settings]):
        return True
    [(low, high)] = db.execute(
        f"""SELECT min(value), max(value) FROM score_values JOIN run_index USING (run_id)
            WHERE task IN ({", ".join(map(literal, logged))})
              AND metric IN ({", ".join(map(literal, study.metrics(which)))}) AND isfinite(value)"""
    ).fetchall()
    return low is not None and tables.is_share(metric, low, high)
