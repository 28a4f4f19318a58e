"""Running policies as far as the epochs that they ask for. Needs DuckDB alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import duckdb

from warehouse.errors import ReplayError
from warehouse.keys import KEY, by_key

from ..policies.headers import Trait
from ..policies.specs import Policy
from ..sql_text import Expression, mentions
from . import combined
from .compiler import Queries
from .workload import Workload, rounds

# How a user's policy may be wrong: a query that finds the runs at fault, and what to say.
_FAULTS = (
    (
        "SELECT coalesce(run_id::VARCHAR, 'NULL') FROM answered ANTI JOIN task_runs USING (run_id)",
        "it returns run_id {}, which is not in `curves`",
    ),
    (
        """SELECT run_id FROM answered GROUP BY run_id HAVING count(*) > greatest(1, count(DISTINCT draw))""",
        "it returns more than one row for {}. Return one row per run; ties are the usual cause",
    ),
    (
        "SELECT run_id FROM answered WHERE stopped_at < asked_epoch",
        "for {} it picks an epoch after its own stopped_at",
    ),
    (
        """SELECT run_id FROM answered
           JOIN (SELECT run_id, max(epoch) AS last_epoch FROM score_values GROUP BY run_id) USING (run_id)
           WHERE stopped_at > greatest(asked_epoch, last_epoch) AND asked_epoch IS NOT NULL""",
        "for {} its stopped_at lies past the recording. Return NULL where the rule has not fired",
    ),
)
_SURVEY = """
SELECT list(DISTINCT language), list(DISTINCT config),
       min(run_id) FILTER (run_id >= 0), max(run_id), count(*) FILTER (run_id >= 0),
       avg(from_zero::INTEGER) > 0.5
FROM task_runs
"""
_UNFIRED = "SELECT 1 FROM asked WHERE can_stop AND stopped_at IS NULL AND wanted IS NOT NULL LIMIT 1"
# Grouping by run_id then indexes an array, for up to a quarter of a million runs.
_GROUP_IN_ARRAYS = "SET perfect_ht_threshold = 18"
# DuckDB reads such an array with one thread, which is slow where each group is a list to walk.
_GROUP_IN_HASH_TABLES = "SET perfect_ht_threshold = 0"
_TEMPORARY = ("task_runs", "asked", "dev_orders", "shortlist", "entries", "candidates", "config_scores")
_built_in_columns: dict[tuple[str, bool], list[str]] = {}


@contextmanager
def task_runs(db: duckdb.DuckDBPyConnection, queries: Queries) -> Iterator[Queries]:
    """Holds the temporary table `task_runs`, and gives the queries with what it says of the task."""
    db.execute(_GROUP_IN_ARRAYS)
    endings = queries.reads_endings
    _store_runs(db, queries, endings=endings)
    try:
        [(languages, configs, first, last, count, from_zero)] = db.execute(_SURVEY).fetchall()
        queries = replace(queries, first_epoch=0 if from_zero else 1)
        if endings and from_zero and queries.study.record.rule_epochs:  # The budget ends one epoch sooner.
            _store_runs(db, queries, endings=True)
        span = (first, last) if count and last - first + 1 == count else None
        yield replace(
            queries,
            languages=sorted(languages or []),
            configs=sorted(configs or []),
            runs=count,
            run_span=span,
        )
    finally:
        db.execute("; ".join(f"DROP TABLE IF EXISTS temp.{name}" for name in _TEMPORARY))


def _store_runs(db: duckdb.DuckDBPyConnection, queries: Queries, *, endings: bool) -> None:
    if endings and queries.study.record.rule_extend is None:
        queries = replace(queries, is_uneven=bool(db.execute(queries.step("uneven")).fetchall()))
    store(db, "task_runs", queries.task_runs(endings=endings))


def answers_sql(db: duckdb.DuckDBPyConnection, queries: Queries, policy: Policy) -> tuple[str, list[str]]:
    """The policy over its curves, and the columns that it returns."""
    if policy.file.method and policy.subsamples:
        raise ReplayError(
            f"{policy.label}: size= does not work where checkpoints are combined, since every draw would be "
            "another model to score."
        )
    answers = queries.answers(policy)
    return answers, _returned_columns(db, queries, policy, answers)


def asked_sql(db: duckdb.DuckDBPyConnection, queries: Queries, batch: dict[int, Policy]) -> str:
    (position, policy), *others = batch.items()
    answers, columns = answers_sql(db, queries, policy)
    if policy.file.method:
        with blamed(policy.label):
            answers, columns = combined.picked(db, queries, policy, answers, columns)
    if others:
        return queries.asked(Expression("member"), policy, queries.batch_answers(batch), columns)
    return queries.asked(position, policy, answers, columns)


def ask(db: duckdb.DuckDBPyConnection, queries: Queries) -> Iterator[Queries]:
    """Fills the temporary table `asked` with one round of policies after another, and gives their queries.

    Within a round they run a batch at a time, so that their memory does not add up.
    """
    plan = [(one, _batches(one.policies)) for one in rounds(queries)]
    workload = Workload(db, queries, [list(batch.values()) for _, batches in plan for batch in batches])
    shuffled, has_endings = None, queries.reads_endings
    with workload:
        for round, batches in plan:
            for number, batch in enumerate(batches):
                position, policy = next(iter(batch.items()))
                # Shuffling a large dev set takes longer than the policy, so a range of sizes does it once.
                if policy.subsamples and (orders := queries.dev_orders(policy)) != shuffled:
                    for draws in workload.shuffling(policy):
                        query = replace(queries, draws=draws).dev_orders(policy)
                        store(db, "dev_orders", query, append=draws.start > 0)
                    shuffled = orders
                if mentions(policy.file.sql, "list_reduce"):
                    db.execute(_GROUP_IN_HASH_TABLES)
                for draws in workload.asking(list(batch.values())):
                    query = asked_sql(db, replace(round, draws=draws), batch)
                    with blamed(policy.label):
                        store(db, "asked", query, append=number > 0 or draws.start > 0)
                db.execute(_GROUP_IN_ARRAYS)
                if not policy.file.built_in:
                    _refuse_faults(db, position, policy)
            if not has_endings and db.execute(_UNFIRED).fetchall():
                _store_runs(db, queries, endings=True)
                has_endings = True
            yield round


def store(db: duckdb.DuckDBPyConnection, table: str, query: str, *, append: bool = False) -> None:
    """Keeps the query's rows in a temporary table."""
    db.execute(
        f"INSERT INTO {table} {query}" if append else f"CREATE OR REPLACE TEMP TABLE {table} AS {query}"
    )


def _batches(policies: dict[int, Policy]) -> list[dict[int, Policy]]:
    """The policies by position, with those that can share a query together."""
    batches: dict[object, dict[int, Policy]] = {}
    for position, policy in policies.items():
        shares = Trait.BATCHED in policy.file.traits and not policy.subsamples
        batches.setdefault((policy.file.name, *policy.given) if shares else position, {})[position] = policy
    return list(batches.values())


def _returned_columns(
    db: duckdb.DuckDBPyConnection, queries: Queries, policy: Policy, answers: str
) -> list[str]:
    shape = (policy.file.name, policy.subsamples and len(queries.configs) > 1)
    if policy.file.built_in and shape in _built_in_columns:
        return _built_in_columns[shape]
    with blamed(policy.label):
        columns = [name.lower() for name in db.sql(answers).columns]
    if not {"run_id", "epoch"} <= set(columns):
        raise ReplayError(
            f"{policy.label} is refused: it must return columns named run_id and epoch, "
            f"but returns {', '.join(columns)}."
        )
    if policy.file.built_in:
        _built_in_columns[shape] = columns
    return columns


def _refuse_faults(db: duckdb.DuckDBPyConnection, position: int, policy: Policy) -> None:
    answered = f"WITH answered AS (FROM asked WHERE position = {position})"
    for query, complaint in _FAULTS:
        for (run,) in db.execute(f"{answered} {query} ORDER BY 1 LIMIT 1").fetchall():
            if isinstance(run, int):
                [key] = by_key(db.execute(f"SELECT {KEY} FROM task_runs WHERE run_id = {run}").fetchall())
                run = str(key).removeprefix(f"{key.task}/")
            raise ReplayError(f"{policy.label} is refused: {complaint.format(run)}.")


@contextmanager
def blamed(label: str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        # The line that DuckDB quotes is numbered within our query, not the user's file.
        cause = str(error).partition("\nLINE ")[0].strip()
        raise ReplayError(f"{label} failed: {cause}") from None
