"""When a mean or a difference is not given. Every table and figure asks here.

Beside language, seed and `value`, the picks have
  gap       why a run that should have a score has none; else null
  own_work  whether the pick was selected on the scores that are reported
  scale     "percent" or "fraction", where the metric is a rate; else null
"""

from collections.abc import Sequence

import polars as pl

GAPS, OWN_WORK, SCALES = "gaps", "own work", "scales"
# The row is sound, and what it would be compared with is not.
BASELINE = "baseline"

_ADVICE = {
    GAPS: "--remaining-runs compares on the runs that are left",
    OWN_WORK: "Score a test set. With per-example dev outcomes, most policies are scored on a held-out half",
    SCALES: "Bring them to one scale, or add --same-scale if they are on one",
}


def causes(picks: pl.DataFrame, subject: str, within: Sequence[str] = ()) -> pl.DataFrame:
    """A row for each value of `subject`, in each group `within`, whose mean score may not be compared.

    It has `withheld`, the `cause` in words, and a `note` that adds the way on.
    """
    gap, has_gap, scale = pl.col("gap"), pl.col("gap").is_not_null(), pl.col("scale")
    mixed = (scale == "percent").any() & (scale == "fraction").any()
    run = pl.format("{} (seed {})", "language", "seed")
    if subject != "policy":
        run = pl.format("{} in {}", subject, run)

    def per_group(expression: pl.Expr) -> pl.Expr:
        return expression.over(within) if within else expression

    if not picks.select(has_gap.any() | pl.col("own_work").any() | mixed).item():
        picks = picks.clear()
    scales = pl.format(
        "percentages, as of {}, are mixed with fractions, as of {}",
        *(per_group(run.filter(scale == kind).first()) for kind in ("percent", "fraction")),
    )
    gaps = pl.format(
        "{} has no score in {} of {} runs, such as {} (seed {}): {}",
        subject, "gaps", pl.col("gaps") + pl.col("scored"), "gap_language", "gap_seed", "gap",
    )  # fmt: skip
    own_work = pl.format("{} selected on the scores that are reported", subject)
    withheld, cause = pl.col("withheld"), pl.col("cause")
    advice = pl.when((withheld != GAPS) | (pl.col("scored") > 0)).then(withheld.replace(_ADVICE))
    return (
        picks.with_columns(scales=scales if picks.select(mixed).item() else pl.lit(None, pl.String))
        .group_by(*within, subject, maintain_order=True)
        .agg(
            pl.col("scales").first(),
            pl.col("own_work").any(),
            pl.col("language", "seed").filter(has_gap).first().name.prefix("gap_"),
            gap.drop_nulls().first(),
            gaps=gap.count(),
            scored=pl.col("value").count(),
        )
        .select(
            *within, subject, "scored",
            withheld=pl.when(pl.col("scales").is_not_null()).then(pl.lit(SCALES))
            .when(has_gap).then(pl.lit(GAPS))
            .when("own_work").then(pl.lit(OWN_WORK)),
            cause=pl.coalesce("scales", gaps, own_work),
        )
        .drop_nulls("withheld")
        .with_columns(note=pl.concat_str(cause, advice, separator=". ", ignore_nulls=True))
        .drop("scored")
    )  # fmt: skip


def standing(picks: pl.DataFrame, subject: str, within: Sequence[str] = ()) -> pl.DataFrame:
    """The scored picks whose means may stand side by side."""
    others = causes(picks, subject, within)
    return picks.join(others, on=[*within, subject], how="anti", maintain_order="left").drop_nulls("value")


def against(
    baseline: str, table: pl.DataFrame, found: pl.DataFrame, subject: str, within: Sequence[str] = ()
) -> pl.DataFrame:
    """Adds `withheld` and `note` to each row: its own among the `causes` found, or the baseline's."""
    theirs = found.filter(pl.col(subject) == baseline).select(*within, theirs="note")
    table = table.join(found.drop("cause"), on=[*within, subject], how="left", maintain_order="left")
    if within:
        table = table.join(theirs, on=list(within), how="left", maintain_order="left")
    else:
        table = table.with_columns(theirs=pl.lit(theirs["theirs"].first(), pl.String))
    return table.with_columns(
        withheld=pl.coalesce("withheld", pl.when(pl.col("theirs").is_not_null()).then(pl.lit(BASELINE))),
        note=pl.coalesce("note", "theirs"),
    ).drop("theirs")


def emptied(table: pl.DataFrame, means: Sequence[str], differences: Sequence[str]) -> pl.DataFrame:
    """A row's own `means` stay where they are true of all its runs. Columns that it lacks are passed over."""
    withheld = pl.col("withheld")
    stays = dict.fromkeys(means, withheld.is_null() | withheld.is_in([OWN_WORK, BASELINE]))
    stays |= dict.fromkeys(differences, withheld.is_null())
    return table.with_columns(pl.when(stays[name]).then(name) for name in stays if name in table.columns)


def beside_others(score: str) -> pl.Expr:
    """A row's score as a figure may draw it. There, to be higher is to be better."""
    return pl.when(pl.col("withheld").ne_missing(OWN_WORK)).then(score)
