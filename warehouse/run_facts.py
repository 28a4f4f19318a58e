"""What is known of how a run was trained. It lies in its provenance, and travels with that."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

import duckdb

from .keys import KEY, RunKey, by_key

# A run may be known to have `finished`, and not why.
Ending = Literal["budget", "dev rule", "finished", "unfinished"]


class RunFacts(NamedTuple):
    """None is "not known". A run that has not ended yet says so by its status."""

    ended_by: Literal["budget", "dev rule"] | None = None
    budget: int | None = None  # the position at which it was to end, numbered as its evaluations are
    schedule: int | None = None  # the length that its falling learning rate was planned for
    kept_by: str | None = None  # the dev metric that its library kept the best checkpoint by
    started: str | None = None  # ISO 8601, in UTC. It gives the real order of a search's trials.
    is_fold: bool | None = None  # Its seeds are folds: other test rows, and overlapping training data.
    folds: int | None = (
        None  # of a run in phase fold1 and on: how many parts the training file was dealt into
    )
    lacks_dev: bool | None = None  # It was swept without a dev file.
    defers_test: bool | None = None  # Some of its evaluations may not be scored on the test set yet.

    @classmethod
    def of(cls, provenance: Mapping[str, Any]) -> Self:
        return cls(*map(provenance.get, cls._fields))

    def as_provenance(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}


# A struct of the same fields, from the column `provenance`.
FACTS = """from_json(provenance, '{"ended_by": "VARCHAR", "budget": "BIGINT", "schedule": "BIGINT",
    "kept_by": "VARCHAR", "started": "VARCHAR", "is_fold": "BOOLEAN",
    "folds": "BIGINT", "lacks_dev": "BOOLEAN", "defers_test": "BOOLEAN"}')"""
# The evaluations that still lack their deferred test scores, and whether their weights are here.
DEFERRED = f"""
SELECT run_id, epoch, file IS NOT NULL AS at_hand
FROM (SELECT run_id, epoch FROM main.score_values
      WHERE run_id IN (SELECT run_id FROM run_index WHERE task = $task AND {FACTS}.defers_test)
      GROUP BY run_id, epoch HAVING NOT bool_or(split = 'test'))
LEFT JOIN checkpoint_files USING (run_id, epoch)"""


def read_deferred(db: duckdb.DuckDBPyConnection, task: str) -> dict[RunKey, dict[int, bool]]:
    """The rows of DEFERRED, run by run."""
    # Most tasks defer nothing, which this tells without reading a score or parsing JSON.
    hint = "SELECT 1 FROM run_index WHERE contains(provenance, 'defers_test') LIMIT 1"
    if not db.execute(hint).fetchall():
        return {}
    query = f"""SELECT {KEY}, map(list(epoch), list(at_hand))
                FROM ({DEFERRED}) JOIN run_index USING (run_id) GROUP BY ALL"""
    return {key: epochs for key, (epochs,) in by_key(db.execute(query, {"task": task}).fetchall()).items()}


def kept_metrics(db: duckdb.DuckDBPyConnection) -> dict[str, str]:
    """Task -> what its checkpoints were kept by, if the runs that say so agree, and all can select on it."""
    agreed = f"""SELECT task, min({FACTS}.kept_by) AS kept FROM run_index
                 WHERE contains(provenance, 'kept_by') GROUP BY task HAVING kept = max({FACTS}.kept_by)"""
    if not db.execute(agreed).fetchall():  # As for sweeps, whose scores need not be read.
        return {}
    usable = f"""SELECT task, kept FROM ({agreed}) JOIN run_index USING (task)
                 JOIN score_values USING (run_id) JOIN metrics USING (task, metric) WHERE split = 'dev'
                 GROUP BY task, kept HAVING count(DISTINCT run_id)
                     = count(DISTINCT run_id) FILTER (metric = kept AND higher_is_better IS NOT NULL)"""
    return dict(db.execute(usable).fetchall())
