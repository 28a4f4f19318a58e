"""Which metrics read in percent. Tables, the report and figures must agree."""

from collections.abc import Sequence

import duckdb

from warehouse.records import read_tasks

from ..engine.study import Role, Study
from ..own import tables
from ..sql_text import literal


def is_share(db: duckdb.DuckDBPyConnection, study: Study, which: Role, tasks: Sequence[str] = ()) -> bool:
    """Judged on all its curves: the best error rates may lie below 1 even where they are percentages."""
    metric = study.name(which).metric
    if not tables.is_share(metric, 0, 1):
        return False
    records = [read_tasks(db)[task] for task in tasks] or [study.record]
    # Our trainers record fractions, though an error rate may pass 1.
    if not (logged := [record.task for record in records if not record.settings]):
        return True
    metrics = [getattr(part, which).metric for part, _ in study.parts()]
    [(low, high)] = db.execute(
        f"""SELECT min(value), max(value) FROM score_values JOIN run_index USING (run_id)
            WHERE task IN ({", ".join(map(literal, logged))})
              AND metric IN ({", ".join(map(literal, metrics))}) AND isfinite(value)"""
    ).fetchall()
    return low is not None and tables.is_share(metric, low, high)
