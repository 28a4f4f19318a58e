"""A comparison with its verdict, which analysis/verdict.py words."""

import shlex
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from warehouse.keys import HELDOUT

from ..checkpoints.opening import opened
from ..engine.study import Study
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
    if study.lacks_test_set:
        advice = _ways_to_a_score(db, study)
        return verdict.without_test_set(study.task, replayed.picks, comparisons.summary(replayed), advice)
    measure, readings = series.measure(db, study, "reported"), dict(evidence.readings(replayed).rows())

    def pair(baseline: str, policy: str, confidence: float) -> dict[str, Any]:
        row = comparisons.summary(replayed, [baseline, policy], confidence).row(1, named=True)
        untested = (row["note"] or "").rpartition(f"{readings.get(policy)}; ")[2]
        return {"untested": untested} | row

    contest = verdict.Contest(
        picks=evidence.comparable(replayed).with_columns(
            pl.col("uses_dev").fill_null(False),
            set_size=pl.coalesce("set_size", pl.col("members").list.len()),
        ),
        deeds={policy.label: captions.deed(policy, study.unit) for policy in policies},
        voters=[policy.label for policy in policies if "vote" in (policy.file.method, *policy.pooling)],
        readings=readings,
        measure=measure,
        unit=study.unit,
        higher_is_better=study.higher_is_better,
        dev_only=study.dev_only,
        remaining_runs=study.request.remaining_runs,
        compare=pair,
        has_dev_set=not study.selection_problem,
    )
    return verdict.answer(study.task, contest, comparisons.summary(replayed))


def _ways_to_a_score(db: duckdb.DuckDBPyConnection, study: Study) -> list[str]:
    command, task, ways = study.record.command, f"--task {shlex.quote(study.task)}", []
    if not command:
        return ["Record test scores beside the training loss."]
    if any(Path(word).parent.name == "fit-data" for word in command):
        ways.append(
            "The estimate of its accuracy is in README.md, in the model's folder that replay fit wrote."
        )
    [(split,)] = db.execute(
        """SELECT min(split) FROM score_values JOIN run_index USING (run_id)
           WHERE task = ? AND split NOT IN ('train', ?)""",
        [study.task, HELDOUT],
    ).fetchall()
    metric = f"--metric {shlex.quote(split or 'new')}/accuracy"
    if split:
        return [*ways, f"To compare them on the rows that were scored as {split}, add {metric}."]
    return [
        *ways,
        f"To compare policies, label some rows that training never saw, and run `replay rescore FILE "
        f"--split new {task}`. Then add {metric} to compare or report.",
    ]
