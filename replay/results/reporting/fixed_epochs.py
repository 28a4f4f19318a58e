"""The `fixed` policy at every recorded epoch: what the slider and the heat map show."""

import duckdb
import polars as pl

from ...engine.compiler import TOO_EARLY
from ...engine.study import NotInTask
from ...own import comparison, report, withholding
from ...policies import specs
from ...sql_text import literal
from .. import evidence
from ..replayed import Replayed

MAX_EPOCHS = 1500
MIN_EPOCHS = 10
# Runs times epochs.
MAX_PICKS = 500_000
MAX_LANGUAGES = 150
MAX_SEED_ROWS = 150

_ENDED = pl.col("status") == "censored"
_EARLY = pl.col("reason").str.contains(TOO_EARLY, literal=True).fill_null(False)
_MOVED = pl.col("value").is_not_null() & (pl.col("epoch") != pl.col("at"))
_COUNTS = {
    "ended": _ENDED.sum(),
    "early": _EARLY.sum(),
    "unscored": (pl.col("value").is_null() & ~_ENDED & ~_EARLY).sum(),
    "moved": _MOVED.sum(),
}


def gather(
    db: duckdb.DuckDBPyConnection, replayed: Replayed, task: report.TaskResults
) -> report.FixedEpochs | None:
    """`replayed` has the oracle's scores. Adds to `task.thinned` what it leaves out."""
    if replayed.study.partly_scored:
        return None
    counted = evidence.comparable(replayed).filter(task.is_counted)
    runs = counted.select("language", "seed", "oracle").unique()
    # In a search, every config is replayed at every epoch.
    run_ids = _every_config(db, replayed).join(runs, on=["language", "seed"], how="semi")["run_id"].to_list()
    recorded = _recorded_epochs(db, replayed, run_ids)
    if not recorded:
        return None
    epochs = report.spread(recorded, max(MIN_EPOCHS, min(MAX_EPOCHS, MAX_PICKS // len(run_ids))))
    stops = replayed.study.with_policies(specs.parse(f"fixed:{epoch}" for epoch in epochs))
    try:
        # A policy that trains one config may be finished where a stop, which chooses among all, is not.
        stopped = evidence.comparable(evidence.replay_to_compare(db, stops)).filter(task.is_counted)
    except NotInTask:  # A search without dev scores to choose by.
        return None
    runs = runs.join(stopped, on=["language", "seed"], how="semi")
    if runs.is_empty():
        return None
    if len(epochs) < len(recorded):
        share = f"{len(epochs):,} of {len(recorded):,} {task.unit}s"
        task.thinned.append(f"The slider and the heat map have {share}.")
    # Labelled apart from the report's own policies, of which one may be a fixed one.
    labels = pl.DataFrame({"at": epochs}).with_columns(policy=pl.format("at {}", "at"))
    picks = (
        stopped.select(
            "language", "seed", "run_id", "asked_epoch", "epoch", "status", "reason", "value", "trained",
            "gap", "own_work", "scale", "model",
            at=pl.col("policy").str.strip_prefix("fixed:").cast(pl.Int64),
        )
        .join(runs, on=["language", "seed"])
        .join(labels, on="at")
    )  # fmt: skip

    shown = runs["language"].unique().to_list()
    if len(shown) > MAX_LANGUAGES:
        task.thinned.append(
            f"The slider's bars and the heat map show {MAX_LANGUAGES} of {len(shown):,} languages. "
            "The slider's means and counts cover them all."
        )
        shown = task.telling_languages(MAX_LANGUAGES)
    is_shown = pl.col("language").is_in(shown)

    summaries, differences = {}, {}
    for baseline in task.comparisons:
        both = pl.concat([counted.filter(policy=pl.lit(baseline)), picks], how="diagonal_relaxed")
        compared = [baseline, *labels["policy"]]
        summary = comparison.summarize(both, compared, task.higher_is_better, infer=False)
        summary = summary.with_columns(withholding.beside_others("value"))
        summaries[baseline] = labels.join(summary, on="policy", maintain_order="left")
        means = comparison.language_means(both.filter(is_shown), compared, task.higher_is_better)
        differences[baseline] = means.join(labels, on="policy").select("language", "at", "delta")

    cells = _cells(task, picks.filter(is_shown), "language")
    seed_cells = _cells(task, picks.filter(pl.col("language").is_in(_divided(cells))), "language", "seed")
    counts = picks.group_by("at").agg(**_COUNTS).sort("at")
    schedules = stopped["schedule"].drop_nulls().unique().sort().to_list()
    return report.FixedEpochs(
        epochs, runs.height, counts, summaries, differences, cells, seed_cells, schedules
    )


def _cells(task: report.TaskResults, picks: pl.DataFrame, *keys: str) -> pl.DataFrame:
    regret = (pl.col("oracle") - pl.col("value")) * task.direction
    regrets = withholding.standing(picks, "policy", keys).group_by(*keys, "at").agg(regret=regret.mean())
    return (
        picks.group_by(*keys, "at")
        .agg(runs=pl.len(), evaluated=pl.when(_MOVED).then("epoch").min(), **_COUNTS)
        .join(regrets, on=[*keys, "at"], how="left")
    )


def _divided(cells: pl.DataFrame) -> list[str]:
    """The languages in which one seed without a finite score would hide the others, as many as fit."""
    partly = cells.filter(pl.col("unscored").is_between(0, pl.col("runs"), closed="none"))
    seeds = partly.group_by("language").agg(pl.col("runs").max()).sort("language")
    return seeds.filter(pl.col("runs").cum_sum() <= MAX_SEED_ROWS)["language"].to_list()


def _every_config(db: duckdb.DuckDBPyConnection, replayed: Replayed) -> pl.DataFrame:
    main = f"task = {literal(replayed.study.task)} AND phase = 'main'"
    return pl.DataFrame(db.sql(f"SELECT run_id, language, seed FROM run_index WHERE {main}"))


def _recorded_epochs(db: duckdb.DuckDBPyConnection, replayed: Replayed, run_ids: list[int]) -> list[int]:
    rows = db.execute(
        f"""SELECT DISTINCT epoch FROM score_values
            WHERE {replayed.study.condition("reported")} AND epoch >= 0
              AND run_id IN (SELECT unnest('{run_ids}'::BIGINT[]))
            ORDER BY epoch"""
    )
    return [epoch for (epoch,) in rows.fetchall()]
