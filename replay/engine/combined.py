"""The SQL that turns a combining policy's rows into one set of checkpoints for each run."""

from collections.abc import Mapping, Sequence
from functools import partial

import duckdb

from warehouse.errors import ReplayError
from warehouse.storage.journals.combination_log import WEIGHTS_FOLLOW

from ..policies.specs import Policy
from ..sql_text import Expression, Value, nested, table, with_steps
from . import soup
from .combination import Combination
from .compiler import Queries

# What such a policy may return beside run_id and epoch, with what stands in where it does not.
_OPTIONAL = {
    "weight": ("DOUBLE", "1"),
    "candidate": ("DOUBLE", "NULL"),
    "turn": ("DOUBLE", "NULL"),
    "asked_epoch": ("DOUBLE", "NULL"),
    "stopped_at": ("DOUBLE", "NULL"),
    "needs_epoch": ("BIGINT", "NULL"),
    "reason": ("VARCHAR", "NULL"),
    "note": ("VARCHAR", "NULL"),
}
# VALUES needs a row.
_NO_SOUP = (None, Expression("[0]"), None, None, None)
_PICKED = """
SELECT run_id, stopped_at, needs_epoch, reason, note,
       CASE WHEN NOT undecided THEN coalesce(epoch, if(reason IS NULL, asked_epoch, NULL)) END AS epoch,
       {members: if(undecided, NULL, members), weights: weights, digest: digest, dev: dev, value: value,
        status: status, why: why, asked_epoch: asked_epoch} AS combination
FROM scored_sets
WHERE place = 1"""


def picked(
    db: duckdb.DuckDBPyConnection, queries: Queries, policy: Policy, answers: str, columns: Sequence[str]
) -> tuple[str, list[str]]:
    """One row for each run, as any policy gives, and its columns."""
    own = ["run_id", "epoch", "needs_epoch", "reason", "note", *["stopped_at"] * ("stopped_at" in columns)]
    return with_steps([("scored_sets", sets(db, queries, policy, answers, columns))], _PICKED), own


def sets(
    db: duckdb.DuckDBPyConnection, queries: Queries, policy: Policy, answers: str, columns: Sequence[str]
) -> str:
    """The rows of steps/scored_sets.sql."""
    method, searches = policy.file.method, bool({"candidate", "turn"} & set(columns))
    _refuse_mixtures(policy, columns)
    optional = (
        f"{name if name in columns else usual}::{kind} AS {name}" for name, (kind, usual) in _OPTIONAL.items()
    )
    steps = {
        "returned": f"SELECT run_id::BIGINT AS run_id, epoch::DOUBLE AS epoch, {', '.join(optional)}\n"
        f"FROM ({nested(answers)})",
        "proposed_sets": queries.step("proposed_sets"),
    }
    if withheld := queries.study.request.withheld:
        listed = table("listed", ["run_id", "digest"], withheld)
        steps["combination_scores"] = f"FROM combination_scores ANTI JOIN ({listed}) USING (run_id, digest)"
    digest = Expression(nested(queries.step("digest", method=method)))
    direction = queries.study.direction(queries.study.selected) if searches else 1
    if "turn" in columns:
        steps["sets"] = queries.step(
            "greedy_set", digest=digest, walked=_soups(db, queries, steps, direction)
        )
    else:
        steps["sets"] = queries.step("best_set", digest=digest, direction=direction)
    return with_scores(queries, steps, method)


def with_scores(
    queries: Queries, steps: Mapping[str, str], method: str | None, *, across_runs: bool = False
) -> str:
    """steps/scored_sets.sql, after these `steps`, which end in `sets`."""
    scored = queries.step(
        "scored_sets",
        method=method,
        unscorable=queries.unscorable,
        deferred=queries.deferred,
        across_runs=across_runs,
        end_of_set=WEIGHTS_FOLLOW,
    )
    return with_steps(steps.items(), f"FROM ({nested(scored)})", once=steps)


def _soups(
    db: duckdb.DuckDBPyConnection, queries: Queries, steps: Mapping[str, str], direction: int
) -> Expression:
    """A table of how far each run's soup gets on stored scores."""
    rows: list[Sequence[Value]] = []
    query = with_steps(steps.items(), f"FROM ({nested(queries.step('soup_turns'))})", once=steps)
    for run_id, turns, first, stored in db.execute(query).fetchall():
        reached = soup.walk(direction, turns, first, partial(_by_digest, dict(stored or ())))
        members = reached.trial.epochs if reached.waiting else reached.kept
        lists = (Expression(f"{list(epochs)}::BIGINT[]") for epochs in (members, reached.kept))
        rows.append(
            [run_id, *lists, Expression(f"'{reached.score}'::DOUBLE"), len(turns) - len(reached.waiting)]
        )
    return Expression(table("walked", ["run_id", "members", "kept", "score", "tried"], rows or [_NO_SOUP]))


def _by_digest(scores: Mapping[str, float], combination: Combination) -> float | None:
    return scores.get(combination.digest)


def _refuse_mixtures(policy: Policy, columns: Sequence[str]) -> None:
    if "draw" in columns:
        raise ReplayError(
            f"{policy.label} is refused: a policy that combines checkpoints cannot return draws."
        )
    if "turn" in columns and (policy.file.method == "vote" or {"weight", "candidate"} & set(columns)):
        raise ReplayError(
            f"{policy.label} is refused: `turn` makes a plain mean, with no weight, candidate or vote."
        )
