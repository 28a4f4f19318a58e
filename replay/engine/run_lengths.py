"""What a sweep needs to know from the policies: how far to train. Loads neither Polars nor SciPy."""

from collections.abc import Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

import duckdb

from warehouse.database.opening import reading
from warehouse.database.records import require_task

from ..policies import specs
from ..request import Request
from ..sql_text import fill
from . import executor
from .compiler import Queries
from .study import Series, Study


def devlang_epochs(root: Path, task: str, languages: Sequence[str]) -> dict[tuple[str, str], int]:
    """DevLang's epoch on dev accuracy for each language and config that has one, even without main runs."""
    request, accuracy = Request.parse(["devlang"], warehouse=root, task=task), Series("dev", "accuracy")
    with reading(root) as db:
        study = Study(request, require_task(db, task), accuracy, accuracy, {"accuracy": True})
        with executor.task_runs(db, Queries(study, targets=languages)) as queries:
            next(executor.ask(db, queries))
            rows = db.sql(
                "SELECT language, config, wanted FROM asked JOIN task_runs USING (run_id)"
            ).fetchall()
    return {(name, config): epoch for name, config, epoch in rows if name in languages and epoch is not None}


def rule_has_fired(dev_accuracy: Sequence[float], rule_epochs: int, rule_extend: int | None) -> bool:
    """Whether the task's original rule has ended within this curve, whose epochs count from 1."""
    [devset] = specs.parse(["devset"])
    query = fill(devset.file.sql, devset.values({"rule_epochs": rule_epochs, "rule_extend": rule_extend}))
    with closing(_scratch_database().cursor()) as db:
        db.execute(
            """CREATE TEMP TABLE curves AS
               SELECT 1 AS run_id, epoch, CASE WHEN isfinite(dev) THEN dev END AS score
               FROM unnest(?::VARCHAR::DOUBLE[]) WITH ORDINALITY AS curve(dev, epoch)""",
            [str([float(value) for value in dev_accuracy])],
        )
        return bool(db.execute(f"SELECT 1 FROM ({query}) WHERE stopped_at IS NOT NULL").fetchall())


@cache  # Starting one takes longer than the question.
def _scratch_database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1})
