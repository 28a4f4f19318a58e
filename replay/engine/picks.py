"""Replaying policies on one open connection."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import duckdb

from warehouse.wording import some

from ..sql_text import nested, with_steps
from . import executor, tuning
from .compiler import Queries
from .study import NotInTask, Study, among, for_each

if TYPE_CHECKING:
    import polars as pl

_FOR_TUNING = "position, wanted, from_zero, cut_short, asked_stop, selected"
_FOR_NOTICES = "run_id, trained, last_epoch, needs_epoch, note, weights, digest"
_UNION = "\nUNION ALL\n"


def run(
    db: duckdb.DuckDBPyConnection, study: Study, after_tuning: Callable[[Queries, str], None]
) -> "pl.DataFrame":
    """`after_tuning` may read the tables of `tuning.judge`. It gets the condition for the wanted rows."""
    pieces, keys = [], _row_key(study)
    for part, languages in study.parts():
        with executor.task_runs(db, Queries(part)) as queries:
            tunes, wanted = tuning.is_needed(queries), _wanted(queries, languages)
            for round in executor.ask(db, queries):
                if tunes:
                    tuning.judge(db, round)
                    after_tuning(round, wanted)
                from . import frames  # Only now, so that the command line can load Polars while DuckDB works.

                pieces.append(
                    frames.of_rows(db.sql(_last_step(round, tunes, wanted, _FOR_TUNING)), part, keys)
                )
    return frames.joined(pieces, keys)


def _row_key(study: Study) -> list[str]:
    return ["language", "seed", "config"] if study.request.each_config else ["language", "seed"]


def _wanted(queries: Queries, languages: list[str] | None) -> str:
    """A condition for the rows that were asked for, among those of the `languages` that this study scores."""
    asked = list(queries.study.request.languages)
    if asked and not set(asked).intersection(queries.languages):
        known = some(queries.languages, 20)
        raise NotInTask(f"{queries.study.task} has no language {asked[0]!r}. It has: {known}.")
    return among(languages, asked)


def _last_step(queries: Queries, tunes: bool, wanted: str, hidden: str) -> str:
    rows = tuning.tuned(queries) if tunes else queries.run_picks()
    return (
        f"SELECT * EXCLUDE ({hidden}) FROM ({nested(rows)})\nWHERE {wanted}"
        f"\nORDER BY {', '.join(_row_key(queries.study))}, position, draw"
    )


def show_sql(db: duckdb.DuckDBPyConnection, studies: Iterable[Study]) -> str:
    """One query that gives these picks on the warehouse file. A policy that draws has a row per draw."""
    tasks = for_each(studies, lambda study: [_standalone_sql(db, *part) for part in study.parts()])
    each = [query for queries in tasks for query in queries]
    return (each[0] if len(each) == 1 else _UNION.join(f"({nested(query)})" for query in each)) + ";"


def _standalone_sql(db: duckdb.DuckDBPyConnection, study: Study, languages: list[str] | None) -> str:
    with executor.task_runs(db, Queries(study, shortcuts=False)) as queries:
        asked = [executor.asked_sql(db, queries, {at: one}) for at, one in enumerate(study.request.policies)]
    steps = {"task_runs": queries.task_runs(endings=True), "asked": _UNION.join(asked)}
    if tunes := tuning.is_needed(queries):
        steps |= tuning.steps(queries)
    shown = _last_step(queries, tunes, _wanted(queries, languages), f"{_FOR_TUNING}, {_FOR_NOTICES}")
    return with_steps(steps.items(), shown, once=steps)
