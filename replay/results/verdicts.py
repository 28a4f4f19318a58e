"""A comparison with its verdict, which analysis/verdict.py words."""

from typing import Any

import duckdb
import polars as pl

from ..checkpoints.opening import opened
from ..own import verdict
from ..request import Request
from . import comparisons, defaults, evidence, notices
from .replayed import Replayed
from .reporting import captions, series


def compare(request: Request) -> list[verdict.Answer]:
    """As `comparisons.compare`, task by task."""
    with opened(request, defaults=defaults.uncombined) as (db, found):
        replayed = comparisons.replay_all(db, found)
        answers = [answer(db, one) for one in replayed]
    notices.announce_all(request, replayed, summary=pl.concat(one.summary for one in answers))
    return answers


def answer(db: duckdb.DuckDBPyConnection, replayed: Replayed) -> verdict.Answer:
    study, policies = replayed.study, replayed.study.request.policies
    measure, readings = series.measure(db, study, "reported"), dict(evidence.readings(replayed).rows())

    def pair(baseline: str, policy: str, confidence: float) -> dict[str, Any]:
        row = comparisons.summary(replayed, [baseline, policy], confidence).row(1, named=True)
        untested = (row["note"] or "").rpartition(f"{readings.get(policy)}; ")[2]
        return {"untested": untested} | row

    contest = verdict.Contest(
        picks=evidence.comparable(replayed).with_columns(pl.col("uses_dev").fill_null(False)),
        deeds={policy.label: captions.deed(policy, study.unit) for policy in policies},
        voters=[policy.label for policy in policies if "vote" in (policy.file.method, *policy.pooling)],
        readings=readings,
        measure=measure,
        unit=study.unit,
        higher_is_better=study.higher_is_better,
        dev_only=study.dev_only,
        remaining_runs=study.request.remaining_runs,
        compare=pair,
    )
    return verdict.answer(study.task, contest, comparisons.summary(replayed))
