"""What each pick is worth in a comparison. analysis/withholding.py draws the consequences."""

import re
from collections.abc import Sequence
from dataclasses import replace

import duckdb
import polars as pl

from warehouse.run_facts import FACTS
from warehouse.wording import some

from ..engine.frames import within_schedule
from ..engine.study import Series, Study
from ..policies.headers import Trait
from ..sql_text import literal
from . import halves
from .replayed import Replayed, replay

# The reasons of a policy that leaves a run out by definition, as source:en does those of en.
_BY_DEFINITION = r"there (is no|are only \d+) other (development )?language"
# Metrics that some tools log in percent and others as fractions.
_RATE = re.compile(
    r"acc|bleu|chrf|rouge|meteor|matthews|pearson|spearman|precision|recall|exact|error|f.?score|f.?measure"
    r"|(?<![a-z])(f\d|f|em|mcc|corr|auc|auroc|m?ap|m?iou|dice|mrr|[uls]as|[wctps]er|top.?\d)(?![a-z])"
)
_NO_RATE = re.compile(r"loss|squared|absolute|perplexity|(?<![a-z])(r?mse|mae|ppl)(?![a-z])")
# As a fraction, an error rate may pass 1, but not by much.
_BEST_ERROR_RATE, _WORST_ERROR_RATE = 2, 5


def replay_to_compare(db: duckdb.DuckDBPyConnection, study: Study) -> Replayed:
    """`replay`, with what `comparable` needs."""
    replayed = replay(db, study)
    models = _models(db, study)
    # Whatever the metric, the examples are the same.
    on_selected = study.reported.split == study.selected.split
    on_folds = [policy.label for policy in study.request.policies if Trait.FOLDS in policy.file.traits]
    picks = (
        _in_every_seed(replayed.picks)
        .join(_runs(db, study), on=["language", "seed"], how="left", maintain_order="left")
        .with_columns(
            pl.col("has_scores", "is_fold").fill_null(False),
            borrows=pl.col("borrows") & pl.col("policy").is_in(on_folds),
            model=pl.col("language").replace(models),
            own_work=pl.when("upper_bound").then(study.dev_only).otherwise(pl.col("uses_dev") & on_selected),
        )
    )  # fmt: skip
    remarks = replayed.remarks
    if alike := sorted(set(models) & set(picks["language"])):
        remarks += (f"languages with one training-loss curve count as one model in tests: {some(alike, 4)}.",)
    return replace(replayed, picks=halves.added(db, study, picks), remarks=remarks)


def _in_every_seed(picks: pl.DataFrame) -> pl.DataFrame:
    """A pick with no seed stands in for each of its seeds, and so is paired with others by language.

    Those rows are `seedless`: they are one score, and no replications of it.
    """
    picks = picks.with_columns(seedless=pl.col("seeds").is_not_null())
    if not picks["seedless"].any():
        return picks
    spread = picks.with_columns(seed=pl.coalesce("seeds", pl.concat_list("seed"))).explode("seed")
    return spread.sort("language", "seed", maintain_order=True)


def comparable(replayed: Replayed, *, as_system: bool = False) -> pl.DataFrame:
    """The picks, with no `value` where they do not count, and a `gap` where they should have had one.

    A run that is unfinished, or has no score at any epoch, speaks against a system, but against no policy.
    """
    request = replayed.study.request
    counts = pl.col("finished") | request.include_unfinished
    value = pl.when(counts).then(pl.coalesce("other_half", "value"))
    excused = pl.col("reason").str.contains(_BY_DEFINITION).fill_null(False) | request.remaining_runs
    expected = ~excused & ((counts & pl.col("has_scores")) | as_system)
    reason = pl.when(counts).then(pl.coalesce("reason", "status")).otherwise(pl.lit("the run is unfinished"))
    return replayed.picks.with_columns(
        value=value,
        gap=pl.when(expected & value.is_null()).then(reason),
        own_work=pl.col("own_work") & pl.col("other_half").is_null() & value.is_not_null(),
        scale=pl.when(value.is_not_null() & (not request.same_scale)).then("scale"),
    )


def readings(replayed: Replayed, within: Sequence[str] = ()) -> pl.DataFrame:
    """For a policy whose score is not what its name alone suggests, the `reading` of it."""
    place = pl.col("place").drop_nulls()
    such_as = pl.when(place.n_unique() > 1).then(pl.lit("picks such as ")).otherwise(pl.lit(""))
    parts = (such_as + place.first(), pl.when(pl.col("other_half").count() > 0).then(pl.lit(halves.NOTE)))
    return (
        replayed.counted.with_columns(place=within_schedule(replayed.study.unit))
        .group_by(*within, "policy", maintain_order=True)
        .agg(reading=pl.concat_str(parts, separator="; ", ignore_nulls=True))
        .filter(pl.col("reading") != "")
    )


def is_one_model(replayed: Replayed) -> bool:
    """Whether a seed's languages all share a model, be that declared or not."""
    picks = replayed.picks
    return replayed.study.record.shared_model or picks["model"].n_unique() == 1 < picks["language"].n_unique()


def _main_runs(study: Study) -> str:
    return f"task = {literal(study.task)} AND phase = 'main'"


def _runs(db: duckdb.DuckDBPyConnection, study: Study) -> pl.DataFrame:
    """A row for each language and seed."""
    folded = f"SELECT (language, seed) FROM run_index WHERE task = {literal(study.task)} AND phase = 'fold1'"
    runs = pl.DataFrame(
        db.sql(
            f"""SELECT language, seed, min(low) AS low, max(high) AS high,
                       bool_or({FACTS}.is_fold) AS is_fold,
                       bool_or((language, seed) NOT IN ({folded})) AS borrows,
                       bool_or({FACTS}.defers_test) AND {study.defers} AS defers
                FROM run_index LEFT JOIN (
                    SELECT run_id, min(value) AS low, max(value) AS high FROM score_values
                    WHERE {study.condition("reported")} AND isfinite(value) GROUP BY run_id
                ) USING (run_id)
                WHERE {_main_runs(study)} GROUP BY ALL"""
        )
    )
    scales = [
        pl.when(pl.col("language").is_in(own) if own else True).then(_scale(study, part.reported))
        for part, own in study.parts()
    ]
    has_scores = pl.col("low").is_not_null() | pl.col("defers")
    return runs.select(
        "language", "seed", "is_fold", "borrows", has_scores=has_scores, scale=pl.coalesce(scales)
    )


def _scale(study: Study, reported: Series) -> pl.Expr:
    low, high, metric = pl.col("low"), pl.col("high"), reported.metric.lower()
    # Metrics that are averaged with one another need one scale, whatever their names.
    if _NO_RATE.search(metric) or not (_RATE.search(metric) or len(study.metrics("reported")) > 1):
        return pl.lit(None, pl.String)
    percent, fraction = high > 1 + 1e-6, high.is_between(0, 1 + 1e-6, "right")
    if study.directions.get(reported.metric) is False:
        percent, fraction = (
            low > _BEST_ERROR_RATE,
            (low <= 1) & high.is_between(0, _WORST_ERROR_RATE, "right"),
        )
    # Our trainers record fractions.
    is_ours = bool(study.record.settings)
    return pl.when(fraction | is_ours).then(pl.lit("fraction")).when(percent).then(pl.lit("percent"))


def _models(db: duckdb.DuckDBPyConnection, study: Study) -> dict[str, str]:
    """For each language that has the training-loss curve of another, the first language of that model."""
    if study.record.shared_model:
        return {}
    groups = db.execute(
        f"""SELECT DISTINCT list(DISTINCT language ORDER BY language) AS languages
            FROM run_index JOIN (
                SELECT run_id, bit_xor(hash(epoch, value)) AS curve FROM score_values
                WHERE {Series("train", study.loss_metric).condition} AND isfinite(value)
                  AND run_id IN (SELECT run_id FROM run_index WHERE {_main_runs(study)})
                GROUP BY run_id HAVING min(value) < max(value)
            ) USING (run_id)
            GROUP BY curve HAVING len(languages) > 1"""
    ).fetchall()
    models: dict[str, set[str]] = {}
    for (languages,) in groups:
        joined = set(languages).union(*(models.get(language, ()) for language in languages))
        models |= dict.fromkeys(joined, joined)
    return {language: min(together) for language, together in models.items()}
