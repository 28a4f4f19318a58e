"""Running policies as far as the epochs that they ask for. Needs DuckDB alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import duckdb

from warehouse.errors import ReplayError

from .queries import Queries, returned_columns
from .specs import Policy

# A user's policy may be wrong in these ways: a query that finds an example, and what to say.
_FAULTS = (
    (
        "SELECT coalesce(run_id::VARCHAR, 'NULL') FROM answered ANTI JOIN task_runs USING (run_id)",
        "it returns run_id {}, which is not in `curves`",
    ),
    (
        "SELECT run_id FROM answered GROUP BY run_id, draw HAVING count(*) > 1",
        "it returns more than one row for {}. Return one row per run; ties are the usual cause",
    ),
    (
        "SELECT run_id FROM answered WHERE stopped_at < asked_epoch",
        "for {} it picks an epoch after its own stopped_at",
    ),
    (
        """SELECT run_id FROM answered JOIN task_runs USING (run_id)
           WHERE stopped_at > greatest(asked_epoch, last_dev_epoch) AND NOT $sees_more OR NOT isfinite(stopped_at)""",
        "for {} its stopped_at lies past the recording. Return NULL where the rule has not fired",
    ),
)


@contextmanager
def task_runs(db: duckdb.DuckDBPyConnection, queries: Queries) -> Iterator[list[str]]:
    """Holds the temporary table `task_runs`, and gives the task's languages."""
    db.execute(f"CREATE OR REPLACE TEMP TABLE task_runs AS {queries.task_runs()}")
    try:
        [(languages,)] = db.execute("SELECT list(DISTINCT language) FROM task_runs").fetchall()
        yield sorted(languages or [])
    finally:
        db.execute("DROP TABLE task_runs; DROP TABLE IF EXISTS asked")


def asked_sql(
    db: duckdb.DuckDBPyConnection, queries: Queries, position: int, policy: Policy, languages: Sequence[str]
) -> str:
    answers = queries.answers(policy, languages)
    with _blamed(policy):
        return queries.asked(position, policy, answers, returned_columns(db, policy, answers))


def ask(
    db: duckdb.DuckDBPyConnection, queries: Queries, policies: Sequence[Policy], languages: Sequence[str]
) -> None:
    """Fills the temporary table `asked`, one policy at a time so that memory does not grow with their number."""
    for position, policy in enumerate(policies):
        query = asked_sql(db, queries, position, policy, languages)
        with _blamed(policy):
            db.execute(f"INSERT INTO asked {query}" if position else f"CREATE TEMP TABLE asked AS {query}")
        if not policy.file.built_in:
            _refuse_faults(db, position, policy)


def _refuse_faults(db: duckdb.DuckDBPyConnection, position: int, policy: Policy) -> None:
    answered = f"WITH answered AS (FROM asked WHERE position = {position})"
    for query, complaint in _FAULTS:
        query = query.replace("$sees_more", str(policy.file.reads("train_loss")))
        for (run,) in db.execute(f"{answered} {query} ORDER BY 1 LIMIT 1").fetchall():
            if isinstance(run, int):
                named = f"SELECT language || ' (seed ' || seed || ', ' || phase || ')' FROM task_runs WHERE run_id = {run}"
                [(run,)] = db.execute(named).fetchall()
            raise ReplayError(f"{policy.label} is refused: {complaint.format(run)}.")


@contextmanager
def _blamed(policy: Policy) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        # The line that DuckDB quotes is numbered within our query, not the user's file.
        raise ReplayError(
            f"{policy.label} failed: {str(error).partition(chr(10) + 'LINE ')[0].strip()}"
        ) from None
