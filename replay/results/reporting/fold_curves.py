"""The curve that `cv` reads: the mean of a run's folds on the rows that they held out."""

import duckdb
import polars as pl

from warehouse.run_facts import FACTS

from ...engine import executor
from ...engine.compiler import Queries
from ...engine.study import Study, among
from ...sql_text import Expression, nested


def gather(db: duckdb.DuckDBPyConnection, study: Study) -> pl.DataFrame:
    """run_id, epoch and `heldout`, in the metric that policies select on."""
    parts = []
    for part, languages in study.parts():
        with executor.task_runs(db, Queries(part.within(languages or []).with_policies([]))) as queries:
            curves = queries.step("fold_curves", direction=1, facts=Expression(FACTS))
            means = db.sql(
                f"""SELECT run_id::BIGINT AS run_id, epoch,
                           if(count(score) = any_value(folds), avg(score), 'NaN') AS heldout
                    FROM ({nested(curves)}) JOIN task_runs USING (run_id)
                    WHERE epoch IS NOT NULL AND {among(languages)}
                    GROUP BY run_id, epoch"""
            )
            parts.append(pl.DataFrame(means))
    return pl.concat(parts)
