"""Replaying policies on one open connection."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import duckdb

from warehouse.keys import KEY, RunKey, by_key
from warehouse.wording import some

from ..sql_text import Expression, Value, literal, nested, table, with_steps
from . import executor, tuning
from .compiler import Queries
from .study import NotInTask, Study, among, for_each

if TYPE_CHECKING:
    import polars as pl

    from .pooling import Unscored

AfterTuning = Callable[[Queries, str], None]

_FOR_TUNING = "waits_for, position, wanted, from_zero, cut_short, asked_stop, selected"
_FOR_NOTICES = "run_id, trained, fold_epochs, last_epoch, needs_epoch, note, weights, digest, tied"
_OF_POOLS = (
    "task", "language", "seed", "policy", "asked_epoch", "epoch", "stopped_at", "dev", "test", "status",
    "reason", "finished", "upper_bound", "checkpoint", "config", "tune", "uses_dev", "members", "schedule",
)  # fmt: skip
_UNION = "\nUNION ALL\n"


def run(db: duckdb.DuckDBPyConnection, study: Study, after_tuning: AfterTuning) -> "pl.DataFrame":
    """`after_tuning` may read the tables of `tuning.judge`. It gets the condition for the wanted rows."""
    if not any(any(policy.pooling) for policy in study.request.policies):
        return _unpooled(db, study, after_tuning)
    import polars as pl

    from . import frames

    picks = frames.joined([rows for _, rows, _ in _pooled(db, study, after_tuning)], ["language"])
    in_order = pl.col("policy").cast(pl.Enum([policy.label for policy in study.request.policies]))
    return picks.sort(*_row_key(study), in_order, nulls_last=True)


def unscored_pools(db: duckdb.DuckDBPyConnection, study: Study) -> list[tuple[Study, "Unscored"]]:
    """The sets across runs that lack a score, each with the part of the study that wants it."""
    if not (policies := [policy for policy in study.request.policies if any(policy.pooling)]):
        return []
    parts = _pooled(db, study.with_policies(policies), lambda *_: None)
    return [(part, one) for part, _, unscored in parts for one in unscored]


def deferred(db: duckdb.DuckDBPyConnection, study: Study) -> Iterator[tuple[RunKey, int]]:
    """The picked checkpoints whose deferred test scores can be worked out: in every config, draw and fold."""
    policies = [policy for policy in study.request.policies if not policy.file.upper_bound]
    for part, languages in study.with_policies(policies).parts() if policies and study.defers else ():
        with executor.task_runs(db, Queries(part)) as queries:
            for round in executor.ask(db, queries):
                own_config = " OR ".join(
                    f"position = {position} AND config = coalesce({literal(policy.tuning.config)}, config)"
                    for position, policy in round.policies.items()
                )
                waiting = f"""SELECT DISTINCT waits_for.run_id, waits_for.epoch
                              FROM ({nested(round.run_picks())})
                              WHERE {_wanted(queries, languages)} AND ({own_config})"""
                query = (
                    f"SELECT {KEY}, list(epoch) FROM ({waiting}) JOIN run_index USING (run_id) GROUP BY ALL"
                )
                for key, (epochs,) in by_key(db.execute(query).fetchall()).items():
                    yield from ((key, epoch) for epoch in epochs)


def _pooled(
    db: duckdb.DuckDBPyConnection, study: Study, after_tuning: AfterTuning
) -> Iterator[tuple[Study, "pl.DataFrame", list["Unscored"]]]:
    import polars as pl

    from . import frames, pooling

    pooling.require_fit(db, study)
    picks = frames.joined([_unpooled(db, one, after_tuning) for one in _before_pooling(study)], ["language"])
    with_ties, each_config = set(picks.drop_nulls("tied")["policy"]), picks.clear()
    if policies := tuple(p for p in study.request.policies if p.pooling.seeds and p.label in with_ties):
        request = replace(study.request, policies=policies, each_config=True)
        each_config = _unpooled(db, replace(study, request=request), after_tuning)
    for part, languages in study.parts():
        own = picks.filter(pl.col("language").is_in(languages)) if languages else picks
        yield part, *pooling.pooled(db, part, own, each_config)


def _before_pooling(study: Study) -> Iterator[Study]:
    """The policies that choose a config, and then those that need the pick of each."""
    for each_config in (False, True):
        if policies := tuple(p for p in study.request.policies if bool(p.pooling.configs) == each_config):
            each_config |= study.request.each_config
            yield replace(study, request=replace(study.request, policies=policies, each_config=each_config))


def _unpooled(db: duckdb.DuckDBPyConnection, study: Study, after_tuning: AfterTuning) -> "pl.DataFrame":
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
    tasks = for_each(studies, lambda study: list(_queries_of(db, study)))
    each = [query for queries in tasks for query in queries]
    union = "\nUNION ALL BY NAME\n"
    return (each[0] if len(each) == 1 else union.join(f"({nested(query)})" for query in each)) + ";"


def _queries_of(db: duckdb.DuckDBPyConnection, study: Study) -> Iterator[str]:
    policies = study.request.policies
    if apart := [policy for policy in policies if not any(policy.pooling)]:
        yield from (_standalone_sql(db, *part) for part in study.with_policies(apart).parts())
    if pooled := [policy for policy in policies if any(policy.pooling)]:
        picks = run(db, study.with_policies(pooled), lambda *_: None).select(_OF_POOLS)
        rows = ([_as_value(cell) for cell in row] for row in picks.rows())
        if picks.height:
            comment = "-- Picks over several runs are listed as they now stand, with their stored scores."
            yield f"{comment}\n{table('pooled', picks.columns, rows)}"


def _as_value(cell: Value | list[int]) -> Value:
    if isinstance(cell, float):
        return Expression(f"'{cell}'::DOUBLE")  # It may be NaN.
    return Expression(cell) if isinstance(cell, list) else cell


def _standalone_sql(db: duckdb.DuckDBPyConnection, study: Study, languages: list[str] | None) -> str:
    with executor.task_runs(db, Queries(study, shortcuts=False)) as queries:
        asked = [executor.asked_sql(db, queries, {at: one}) for at, one in enumerate(study.request.policies)]
    steps = {"task_runs": queries.task_runs(endings=True), "asked": _UNION.join(asked)}
    if tunes := tuning.is_needed(queries):
        steps |= tuning.steps(queries)
    shown = _last_step(queries, tunes, _wanted(queries, languages), f"{_FOR_TUNING}, {_FOR_NOTICES}")
    return with_steps(steps.items(), shown, once=steps)
