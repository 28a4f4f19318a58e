"""What the warehouse has for the sets whose members lie in several runs.

Each of those runs holds its own part of such a set, as journals/combination_log.py explains.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import duckdb

from warehouse.keys import KEY, RunKey, by_key
from warehouse.storage.journals.combination_log import WEIGHTS_FOLLOW

from ..sql_text import Expression, Value, table, with_steps
from . import combined
from .combination import Combination
from .compiler import Queries
from .study import Study

_PARTS = """
SELECT run_id, digest, corrected_at,
       any_value(value) FILTER ({selected}) AS dev, any_value(value) FILTER ({reported}) AS value
FROM combinations JOIN combination_scores USING (run_id, digest) JOIN run_index USING (run_id)
WHERE task = ? AND contains(digest, ?)
GROUP BY ALL ORDER BY ALL"""


class Scored(NamedTuple):
    run_id: int | None = None  # of the part that speaks for all
    digest: str | None = None
    dev: float | None = None
    value: float | None = None


class StoredSets:
    def __init__(self, db: duckdb.DuckDBPyConnection, study: Study) -> None:
        self._db, self._study = db, study
        runs = db.execute(f"SELECT {KEY}, run_id FROM run_index WHERE task = ?", [study.task]).fetchall()
        self.run_ids: dict[RunKey, int] = {key: run_id for key, (run_id,) in by_key(runs).items()}
        self.keys = {run_id: key for key, run_id in self.run_ids.items()}
        # The set's digest -> that with its weights -> run_id -> when it was corrected, and its scores.
        self._parts: dict[str, dict[str, dict[int, tuple[float, Scored]]]] = defaultdict(dict)
        query = _PARTS.format(selected=study.selected.condition, reported=study.reported.condition)
        withheld = set(study.request.withheld)
        for run_id, digest, corrected_at, *scores in db.execute(
            query, [study.task, WEIGHTS_FOLLOW]
        ).fetchall():
            if (run_id, digest) not in withheld:
                alike = self._parts[digest.partition(WEIGHTS_FOLLOW)[0]].setdefault(digest, {})
                alike[run_id] = corrected_at, Scored(run_id, digest, *scores)

    def scores(self, combination: Combination) -> Scored:
        """They count only while every run has its part. The latest correction wins."""
        run_ids = sorted({self.run_ids[run] for run in combination.runs})
        whole = (one for one in self._parts[combination.digest].values() if one.keys() >= set(run_ids))
        parts = [one[run_id] for one in whole for run_id in run_ids]
        return max(parts, key=lambda part: (part[0], -part[1].count(None)), default=(0, Scored()))[1]

    def lacking(self, sets: Mapping[Combination, bool]) -> dict[Combination, list[dict[str, Any]]]:
        """The rows of steps/scored_sets.sql for the parts that lack a score. True marks a soup's trial."""
        found: dict[Combination, list[dict[str, Any]]] = defaultdict(list)
        unsure = [one for one in sets if None in self.scores(one)]
        for method in {one.method for one in unsure}:
            rows: Iterable[list[Value]] = (
                [at, self.run_ids[run], Expression(list(part.epochs)), self._digest(one), sets[one]]
                for at, one in enumerate(unsure)
                if one.method == method
                for run, part in one.parts(one.runs[0]).items()
            )
            listed = table("listed", ["number", "run_id", "members", "digest", "undecided"], rows)
            steps = {"sets": f"SELECT *, 1 AS place {listed}"}
            query = combined.with_scores(Queries(self._study), steps, method, across_runs=True)
            query = with_steps([("parts", query)], f"FROM parts WHERE status IS NOT NULL ORDER BY {KEY}")
            columns = [column[0] for column in self._db.execute(query).description]
            for row in (dict(zip(columns, row, strict=True)) for row in self._db.fetchall()):
                found[unsure[row["number"]]].append(row)
        return found

    def _digest(self, combination: Combination) -> str:
        return self.scores(combination).digest or combination.digest
