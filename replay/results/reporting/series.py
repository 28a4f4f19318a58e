"""Finding a task's rows of `score_values`, where each language may have its own metric."""

from collections.abc import Sequence

import duckdb

from ...engine.study import Role, Study
from ...own import report
from ...sql_text import literal
from .shares import is_share


def condition(study: Study, which: Role, tasks: Sequence[str] = ()) -> str:
    """`tasks` stand in for the study's own."""
    each = []
    for part, languages in study.parts():
        runs = f"task IN ({', '.join(map(literal, tasks or [study.task]))})"
        if languages is not None:
            runs += f" AND list_contains({literal(languages)}, language)"
        each.append(
            f"{getattr(part, which).condition} AND run_id IN (SELECT run_id FROM run_index WHERE {runs})"
        )
    return f"({' OR '.join(each)})"


def measure(
    db: duckdb.DuckDBPyConnection, study: Study, which: Role, tasks: Sequence[str] = ()
) -> report.Measure:
    [(low, high)] = db.execute(
        f"""SELECT min(value), max(value) FROM score_values
            WHERE {condition(study, which, tasks)} AND isfinite(value)"""
    ).fetchall()
    return report.Measure.of(*study.name(which), low, high, is_share(db, study, which, tasks))
