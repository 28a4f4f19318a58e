"""A fair score without a test set: choose on one half of the dev examples, and score on the other."""

import hashlib
from dataclasses import replace

import duckdb
import polars as pl

from ..engine.study import Series, Study
from ..sql_text import literal
from .replayed import replay

NOTE = "each half of the dev examples chooses, and the other half is scored"

_KEYS = ["language", "seed", "policy"]
# The scores of the two scored halves have the whole set's score as their mean, even where one half is larger.
# A run whose outcomes are incomplete, or do not add up to its accuracy, has none.
_HALVES = """
CREATE OR REPLACE TEMP TABLE half_scores AS
WITH counted AS (
    SELECT run_id, metric, epoch, value, bit_length(correct) AS examples, bit_count(correct) AS hits, mask,
           bit_count(correct & mask) AS first_hits, bit_count(mask) AS first_examples,
           if(max(value) FILTER (isfinite(value)) OVER (PARTITION BY run_id) > 1, 100, 1) AS scale
    FROM (FROM score_values WHERE {series} AND run_id IN (SELECT run_id FROM run_index WHERE task = {task}))
    LEFT JOIN outcome_bits USING (run_id, split, epoch)
    LEFT JOIN (SELECT unnest({masks})::BIT AS mask) ON bit_length(mask) = bit_length(correct)
),
checked AS (
    SELECT *, bool_and(coalesce(mask IS NOT NULL AND abs(hits / examples - value / scale) < 0.006, false))
                  OVER (PARTITION BY run_id) AS usable
    FROM counted
)
SELECT run_id, unnest(['seen 0', 'seen 1', 'scored 0', 'scored 1']) AS split, metric, epoch,
       unnest(CASE WHEN usable THEN [
           scale * first_hits / first_examples, scale * (hits - first_hits) / (examples - first_examples),
           2 * value * (hits - first_hits) / greatest(hits, 1), 2 * value * first_hits / greatest(hits, 1)
       ] ELSE [value, value, 'NaN', 'NaN'] END) AS value
FROM checked
"""


def added(db: duckdb.DuckDBPyConnection, study: Study, picks: pl.DataFrame) -> pl.DataFrame:
    """Adds `other_half` for a policy that marks its `own_work`, if that gives each of its picks a score."""
    labels = set(picks.filter("own_work", ~pl.col("upper_bound"))["policy"])
    # A combination would have to be scored again, and size= draws from the whole dev set.
    policies = [
        one for one in study.request.policies if one.label in labels and not (one.combines or one.subsamples)
    ]
    fits = policies and study.selected == study.reported and study.reported.is_accuracy and not study.scorings
    if not fits or not (masks := _masks(db, study)):
        return picks.with_columns(other_half=pl.lit(None, pl.Float64))
    first, second = _cross_scored(db, study.with_policies(policies), masks)
    both = first.join(second, on=_KEYS).select(
        *_KEYS, other_half=(pl.col("value") + pl.col("value_right")) / 2
    )
    scored, other_half = pl.col("value").is_not_null(), pl.col("other_half")
    counts = pl.col("finished") | study.request.include_unfinished
    whole = (other_half.is_not_null() | ~scored | ~counts).all().over("policy")
    return picks.join(both, on=_KEYS, how="left", maintain_order="left").with_columns(
        other_half=pl.when(whole & scored).then(other_half)
    )


def _masks(db: duckdb.DuckDBPyConnection, study: Study) -> list[str]:
    """For each length of dev set, the bits of a random half. Files are often sorted."""
    lengths = db.execute(
        f"""SELECT DISTINCT bit_length(correct) AS examples FROM outcome_bits JOIN run_index USING (run_id)
            WHERE task = {literal(study.task)} AND split = {literal(study.reported.split)} AND examples > 1"""
    ).fetchall()

    def mask(length: int) -> str:
        half = set(sorted(range(length), key=lambda at: hashlib.sha256(b"%d" % at).digest())[: length // 2])
        return "".join("01"[at in half] for at in range(length))

    return [mask(length) for (length,) in lengths]


def _cross_scored(db: duckdb.DuckDBPyConnection, study: Study, masks: list[str]) -> list[pl.DataFrame]:
    """The engine finds the halves as four more splits, in a temporary view that hides `score_values`."""
    metric, [(database,)] = study.reported.metric, db.execute("SELECT current_database()").fetchall()
    stored = '"{}".main.score_values'.format(database.replace('"', '""'))
    db.execute(
        _HALVES.format(series=study.reported.condition, task=literal(study.task), masks=literal(masks))
    )
    db.execute(f"CREATE TEMP VIEW score_values AS FROM {stored} UNION ALL BY NAME FROM half_scores")
    try:
        each = (
            replace(study, selected=Series(f"seen {half}", metric), reported=Series(f"scored {half}", metric))
            for half in (0, 1)
        )
        return [replay(db, one).picks.select(*_KEYS, "value") for one in each]
    finally:
        db.execute("DROP VIEW temp.score_values; DROP TABLE temp.half_scores")
