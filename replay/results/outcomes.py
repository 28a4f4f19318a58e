"""Which examples each pick got right. That speaks only of accuracy."""

from dataclasses import replace

import duckdb
import polars as pl

from ..engine.combination import SINGLE
from ..engine.study import Study
from ..sql_text import literal
from .replayed import replay

_KEYS = ("language", "seed", "policy")


def added(db: duckdb.DuckDBPyConnection, picks: pl.DataFrame, study: Study) -> pl.DataFrame:
    """Adds `outcomes`: text of 0 and 1. A mean over configs that tie has each one's, with spaces between."""
    if "outcomes" in picks.columns:
        return picks
    parts = []
    for part, languages in study.parts():
        own = picks if languages is None else picks.filter(pl.col("language").is_in(languages))
        if part.reported.is_accuracy:
            own = own.filter(pl.col("draws").is_null(), pl.col("other_half").is_null())
            parts += [_stored(db, own, part), *_of_ties(db, own, part)]
    if not parts:
        return picks.with_columns(outcomes=pl.lit(None, pl.String))
    found = pl.concat(part.select(*_KEYS, "outcomes") for part in parts).drop_nulls("outcomes")
    return picks.join(found, on=_KEYS, how="left", maintain_order="left")


def _stored(db: duckdb.DuckDBPyConnection, picks: pl.DataFrame, study: Study) -> pl.DataFrame:
    # One checkpoint goes by its epoch, and a combination by its digest.
    picks = picks.with_columns(
        scored=pl.coalesce("digest", pl.col("epoch").cast(pl.String)),
        run_id=pl.coalesce("scored_in", "run_id"),
    )
    wanted = picks.select("run_id", "scored").drop_nulls().unique()
    if wanted.is_empty():
        return picks.with_columns(outcomes=pl.lit(None, pl.String))
    found = db.sql(
        f"""SELECT run_id::BIGINT AS run_id, scored, arg_min(correct, choice)::VARCHAR AS outcomes
            FROM (SELECT run_id, epoch::VARCHAR AS scored, split, correct, 1 AS choice FROM outcome_bits
                  UNION ALL
                  SELECT run_id, digest, split, correct, 1 FROM combination_outcomes
                  UNION ALL  -- What a scoring function said of one checkpoint.
                  SELECT run_id, epochs[1]::VARCHAR, split, correct, 2
                  FROM combination_outcomes JOIN combinations USING (run_id, digest)
                  WHERE method = '{SINGLE}')
            SEMI JOIN (
                SELECT unnest('{wanted["run_id"].to_list()}'::BIGINT[]) AS run_id,
                       unnest(string_split({literal(",".join(wanted["scored"]))}, ',')) AS scored
            ) USING (run_id, scored)
            WHERE split = {literal(study.reported.split)}
            GROUP BY run_id, scored"""
    )
    return picks.join(pl.DataFrame(found), on=["run_id", "scored"], how="left")


def _of_ties(db: duckdb.DuckDBPyConnection, picks: pl.DataFrame, study: Study) -> list[pl.DataFrame]:
    """On a small dev set, configs often tie. The pick then has their dev score and their epoch."""
    is_mean = pl.coalesce("scored_in", "run_id").is_null() & pl.col("value").is_not_null()
    means = picks.filter(is_mean, ~pl.col("seedless"), pl.col("tune") == "dev")
    labels = set(means["policy"])
    if not (policies := [policy for policy in study.request.policies if policy.label in labels]):
        return []
    study = study.with_policies(policies)
    each = replay(db, replace(study, request=replace(study.request, each_config=True))).picks
    tied = _stored(db, each, study).join(means.select(*_KEYS, "dev", "asked_epoch", "value"), on=_KEYS)

    def same(own: pl.Expr, name: str) -> pl.Expr:
        return own.cast(pl.Float64).is_close(pl.col(f"{name}_right").first().over(_KEYS))

    tied = tied.filter(same(pl.col("dev"), "dev"), same(pl.col("asked_epoch"), "asked_epoch"))
    whole = pl.col("outcomes").is_not_null().all().over(_KEYS) & same(pl.mean("value").over(_KEYS), "value")
    return [tied.filter(whole).group_by(_KEYS).agg(pl.col("outcomes").sort().str.join(" "))]
