"""The engine's rows as Polars frames."""

from collections.abc import Sequence
from typing import Any

import duckdb
import polars as pl

from .study import Study
from .tuning import WORST_FIRST

_WORST_FIRST = pl.Enum(WORST_FIRST)
# These have no mean. They are kept where all draws agree.
_OF_ONE_PICK = (
    "run_id",
    "config",
    "epoch",
    "stopped_at",
    "checkpoint",
    "members",
    "weights",
    "digest",
    "tied",
)
# What pooling.py fills in.
_OF_POOLS: dict[str, Any] = {
    "seeds": pl.List(pl.Int64),
    "member_runs": pl.List(pl.Int64),
    "scored_in": pl.Int64,
    "combined_by": pl.String,
    "set_size": pl.Int64,
}


def of_rows(rows: duckdb.DuckDBPyRelation, study: Study, keys: list[str]) -> pl.DataFrame:
    """A row for each policy and value of `keys`, from a row for each draw."""
    value = pl.when(pl.col("status").is_in(["ok", "exhausted"])).then("dev" if study.dev_only else "test")
    picks = _mean_over_draws(pl.DataFrame(rows).with_columns(value=value), keys)
    unpooled = (pl.lit(None, kind).alias(name) for name, kind in _OF_POOLS.items())
    return with_notes(picks.with_columns(*unpooled, **legend(study)), study)


def with_notes(picks: pl.DataFrame, study: Study) -> pl.DataFrame:
    words = within_schedule(study.unit)
    note = pl.coalesce(pl.concat_str("note", words, separator="; "), "note", words)
    return picks.with_columns(method="note", note=note)


def within_schedule(unit: str) -> pl.Expr:
    """The words for a pick that stops while the learning rate is still falling. Null for any other."""
    position = pl.coalesce("epoch", pl.col("asked_epoch").round().cast(pl.Int64, strict=False))
    length = pl.col("schedule").cast(pl.String)
    # Eight, eleven and eighteen begin with a vowel, as do their thousands.
    article = pl.when(length.str.contains(r"^(8|1[18](\d{3})*$)")).then(pl.lit("an")).otherwise(pl.lit("a"))
    return pl.format("{} {} of {} {}-{} schedule", pl.lit(unit), position, article, length, pl.lit(unit))


def joined(pieces: Sequence[pl.DataFrame], keys: list[str]) -> pl.DataFrame:
    """One frame, sorted by `keys` as each piece is."""
    if len(pieces) == 1:
        return pieces[0]
    return pl.concat(pieces, how="diagonal_relaxed").sort(keys, maintain_order=True)


def legend(study: Study) -> dict[str, pl.Expr]:
    """The columns that say what a table's scores and epochs are."""
    return {
        "metric": pl.lit(str(study.reported)),
        "select_on": pl.lit(str(study.selected)),
        "dev_only": pl.lit(study.dev_only),
        "unit": pl.lit(study.unit),
    }


def _mean_over_draws(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Draws become their mean. One unscored draw leaves the run unscored: dropping it would bias the mean."""
    nothing: dict[str, Any] = {
        "draws": pl.Int64,
        "epoch_sd": pl.Float64,
        "score_sd": pl.Float64,
        "draw_values": pl.List(pl.Float64),
    }
    if rows["draw"].null_count() == rows.height:
        return rows.drop("draw").with_columns(
            pl.lit(None, kind).alias(name) for name, kind in nothing.items()
        )

    def agreed(name: str) -> pl.Expr:
        return pl.when(pl.col(name).n_unique() == 1).then(pl.col(name).first())

    def mean(name: str) -> pl.Expr:
        return pl.coalesce(agreed(name), pl.when(pl.col(name).null_count() == 0).then(pl.col(name).mean()))

    worst = pl.col("status").cast(_WORST_FIRST).to_physical().arg_min()
    drawn, scored = pl.col("draw").count() > 0, pl.col("value").null_count() == 0
    return rows.group_by(*keys, "policy", maintain_order=True).agg(
        pl.col("task", "language", "seed", "upper_bound", "tune").exclude(keys).first(),
        pl.col("finished").all(),
        *(
            mean(name).alias(name)
            for name in ("asked_epoch", "dev", "test", "value", "trained", "fold_epochs")
        ),
        *(agreed(name).alias(name) for name in _OF_ONE_PICK if name not in keys),
        pl.col("status", "reason").get(worst),
        pl.col("last_epoch", "needs_epoch", "note", "uses_dev", "schedule").max(),
        draws=pl.when(drawn).then(pl.len().cast(pl.Int64)),
        epoch_sd=pl.col("asked_epoch").std(),
        score_sd=pl.when(scored).then(pl.col("value").std()),
        draw_values=pl.col("value").filter(pl.col("draw").is_not_null()),
    )
