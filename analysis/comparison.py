"""Comparing policies with a baseline, within one task.

`picks` has a row per run and policy, with the columns language, seed, policy, status, asked_epoch,
value (the score; null where the run does not count), oracle (the run's best score), trained (epochs)
and draw_values (the score in each draw, for a policy that draws).
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from . import statistics

# Means that differ by less than this share of their size differ only by floating-point error.
_NOISE = 1e-12


def summarize(
    picks: pl.DataFrame, policies: Sequence[str], higher_is_better: bool, *, infer: bool = True
) -> pl.DataFrame:
    """A row per policy. The first is the baseline. Every language weighs the same, whatever its seeds.

    Without `infer`, the slow columns (interval and test) stay empty.
    """
    paired = _paired(picks, policies, higher_is_better)
    languages = _language_means(paired)
    gain = pl.col("delta") * (1 if higher_is_better else -1)
    table = languages.group_by("policy").agg(
        pl.col("runs").sum(),
        pl.len().alias("languages"),
        pl.col("value", "baseline_score", "delta").mean(),
        max_delta=pl.col("delta").get(pl.col("delta").abs().round_sig_figs(10).arg_max()),
        better=(gain > 0).sum(),
        equal=(gain == 0).sum(),
        worse=(gain < 0).sum(),
        regret=pl.col("regret").mean(),
        epochs=_mean_of_all("epochs"),
        exhausted=pl.col("exhausted").sum(),
        differences=pl.col("delta"),
    )
    counts = ("runs", "languages", "better", "equal", "worse", "exhausted")
    table = (
        pl.DataFrame({"policy": policies})
        .join(table, on="policy", how="left", maintain_order="left")
        .join(_spread_over_draws(paired, "policy"), on="policy", how="left", maintain_order="left")
        .with_columns(pl.col(counts).fill_null(0).cast(pl.Int64))
    )
    total = picks.select("language", "seed").n_unique()
    return table.hstack(_inference(table["differences"].to_list(), infer)).select(
        "policy", "runs", "languages", "value", "delta", "max_delta", "better", "equal", "worse",
        "ci_low", "ci_high", "p_value", "regret", "epochs", "draw_sd",
        (total - pl.col("runs")).alias("left_out"), "exhausted",
        "p_uncorrected", pl.lit(policies[0]).alias("baseline"), "baseline_score", "note",
    )  # fmt: skip


def by_language(picks: pl.DataFrame, policies: Sequence[str], higher_is_better: bool) -> pl.DataFrame:
    """A row per language and policy. `picks` also has `outcomes`: text of 0 and 1 per example, or null."""
    paired, keys = _paired(picks, policies, higher_is_better), ["language", "policy"]
    everything = picks.group_by("language").agg(total=pl.col("seed").n_unique()).sort("language")
    table = everything.join(pl.DataFrame({"policy": policies}), how="cross", maintain_order="left_right")
    for part in (_language_means(paired), _spread_over_draws(paired, *keys), _mcnemar(paired, policies[0])):
        table = table.join(part, on=keys, how="left", maintain_order="left")
    return table.with_columns(pl.col("runs", "exhausted", "total").fill_null(0).cast(pl.Int64)).select(
        *keys, "runs", "value", "seed_sd", "epoch", "delta", "gained", "lost", "mcnemar_p", "regret",
        "epochs", "draw_sd", (pl.col("total") - pl.col("runs")).alias("left_out"), "exhausted",
        pl.lit(policies[0]).alias("baseline"), "baseline_score",
    )  # fmt: skip


def language_means(picks: pl.DataFrame, policies: Sequence[str], higher_is_better: bool) -> pl.DataFrame:
    """Each language's means over its paired seeds, and `delta` from the baseline, for each policy."""
    return _language_means(_paired(picks, policies, higher_is_better))


def _paired(picks: pl.DataFrame, policies: Sequence[str], higher_is_better: bool) -> pl.DataFrame:
    """The picks of runs that the baseline scored too."""
    scored = picks.filter(pl.col("value").is_not_null(), pl.col("policy").is_in(list(policies)))
    outcomes = pl.col("outcomes") if "outcomes" in picks.columns else pl.lit(None, pl.String)
    baseline = scored.filter(pl.col("policy") == policies[0]).select(
        "language", "seed", baseline_score="value", baseline_outcomes=outcomes
    )
    regret = pl.col("oracle") - pl.col("value") if higher_is_better else pl.col("value") - pl.col("oracle")
    return scored.join(baseline, on=["language", "seed"]).with_columns(regret=regret).sort("language", "seed")


def _language_means(paired: pl.DataFrame) -> pl.DataFrame:
    delta = pl.col("value") - pl.col("baseline_score")
    return (
        paired.group_by("language", "policy", maintain_order=True)
        .agg(
            pl.col("value", "baseline_score", "regret").mean(),
            runs=pl.len(),
            seed_sd=pl.col("value").std(),
            epoch=pl.col("asked_epoch").mean(),
            epochs=_mean_of_all("trained"),
            exhausted=(pl.col("status") == "exhausted").sum(),
        )
        .with_columns(delta=pl.when(delta.abs() <= _NOISE * pl.col("value").abs()).then(0.0).otherwise(delta))
    )


def _mean_of_all(name: str) -> pl.Expr:
    return pl.when(pl.col(name).null_count() == 0).then(pl.col(name).mean())


def _spread_over_draws(paired: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """How much the mean score varies from one draw to the next."""
    return (
        paired.filter(pl.col("draw_values").list.len() > 0)
        .select("language", "policy", "draw_values", draw=pl.int_ranges(pl.col("draw_values").list.len()))
        .explode("draw_values", "draw")
        .group_by("language", "policy", "draw", maintain_order=True)
        .agg(pl.col("draw_values").mean())
        .group_by(*keys, "draw", maintain_order=True)
        .agg(pl.col("draw_values").mean())
        .group_by(*keys)
        .agg(draw_sd=pl.col("draw_values").std())
    )


def _inference(differences: list[list[float] | None], wanted: bool) -> pl.DataFrame:
    """Intervals and tests for each policy but the first."""
    rows: list[dict[str, float | str | None]] = [{}]
    p_values: list[float | None] = [None]
    for sample in differences[1:]:
        if not wanted:
            rows.append({})
            p_values.append(None)
        elif sample is None or len(sample) < statistics.MIN_LANGUAGES:
            count, needed = len(sample or []), statistics.MIN_LANGUAGES
            rows.append({"note": f"too few languages for an interval or a test ({count}; it takes {needed})"})
            p_values.append(None)
        else:
            low, high = statistics.bootstrap_interval(sample)
            rows.append({"ci_low": low, "ci_high": high})
            p_values.append(statistics.sign_flip_test(sample))
    return pl.DataFrame(
        {name: [row.get(name) for row in rows] for name in ("ci_low", "ci_high", "note")}
        | {"p_uncorrected": p_values, "p_value": statistics.holm(p_values)},
        schema_overrides=dict.fromkeys(("ci_low", "ci_high", "p_uncorrected", "p_value"), pl.Float64)
        | {"note": pl.String},
    )


def _mcnemar(paired: pl.DataFrame, baseline: str) -> pl.DataFrame:
    """McNemar's test for each language.

    Seeds share their test examples, so pooling them would count each several times. Instead an example is
    gained if more seeds get it right than under the baseline, and lost if fewer do. With one seed that is
    McNemar's table; with more it is the same exact sign test over examples.
    """
    rows = []
    for (language, policy), runs in paired.filter(pl.col("policy") != baseline).group_by(
        "language", "policy"
    ):
        ours, theirs = runs["outcomes"].to_list(), runs["baseline_outcomes"].to_list()
        if None in ours + theirs or len(set(map(len, ours + theirs))) > 1:
            continue
        change = _times_right(ours) - _times_right(theirs)
        gained, lost = int((change > 0).sum()), int((change < 0).sum())
        rows.append((language, policy, gained, lost, statistics.mcnemar(gained, lost)))
    schema = {
        "language": pl.String,
        "policy": pl.String,
        "gained": pl.Int64,
        "lost": pl.Int64,
        "mcnemar_p": pl.Float64,
    }
    return pl.DataFrame(rows, schema=schema, orient="row")


def _times_right(outcomes: list[str]) -> np.ndarray:
    return np.sum([np.frombuffer(text.encode(), dtype=np.uint8) == ord("1") for text in outcomes], axis=0)
