"""Comparing policies with a baseline, within one task.

`picks` has a row per run and policy, with the columns language, seed, policy, status, asked_epoch,
value (the score; null where the run does not count), oracle (the run's best score), trained (epochs),
draw_values (the score in each draw, for a policy that draws), model (alike where languages share one),
is_fold (its seed is a fold), borrows (it reads another seed's folds),
seedless (one pick of all seeds, repeated for each),
perhaps outcomes (text of 0 and 1 for each of the models whose mean it is, with spaces between),
and those that withholding.py reads.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from . import statistics, withholding

# Means that differ by less than this share of their size differ only by floating-point error.
_NOISE = 1e-12
# A log may round accuracy to three decimals.
_ROUNDING = 5.1e-4
_MEANS = ("value", "seed_sd", "draw_sd", "epoch", "epochs")
_DIFFERENCES = (
    "delta", "max_delta", "better", "equal", "worse", "baseline_score", "gained", "lost", "mcnemar_p",
)  # fmt: skip


def summarize(
    picks: pl.DataFrame,
    policies: Sequence[str],
    higher_is_better: bool,
    *,
    shared_model: bool = False,
    bounds: Sequence[str] = (),
    infer: bool = True,
    confidence: float = statistics.CONFIDENCE,
) -> pl.DataFrame:
    """A row per policy. The first is the baseline. Every language weighs the same, whatever its seeds.

    With `shared_model`, intervals and tests are over seeds. Without `infer`, those slow columns stay empty.
    The upper `bounds` cannot lose, so they are not tested, and do not weigh on Holm's correction.
    Every kind of interval must heed `confidence`: the verdict raises it to allow for picking the best.
    """
    picks = picks.filter(pl.col("policy").is_in(list(policies)))
    found = withholding.causes(picks, "policy")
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
        models=pl.col("model"),
    )
    counts = ("runs", "languages", "better", "equal", "worse", "exhausted")
    table = (
        pl.DataFrame({"policy": policies})
        .join(table, on="policy", how="left", maintain_order="left")
        .join(_spread_over_draws(paired, "policy"), on="policy", how="left", maintain_order="left")
        .with_columns(pl.col(counts).fill_null(0).cast(pl.Int64))
    )
    table = _withheld(table, policies[0], found)
    total = picks.select("language", "seed").n_unique()
    tests = [
        _against_baseline(row, paired, shared_model, confidence)
        if infer and position and row["policy"] not in bounds and not row["withheld"]
        else statistics.Inference(note=row["note"])
        for position, row in enumerate(table.iter_rows(named=True))
    ]
    return table.drop("note").hstack(corrected(tests)).select(
        "policy", "runs", "languages", "value", "delta", "max_delta", "better", "equal", "worse",
        "ci_low", "ci_high", "p_value", "regret", "epochs", "draw_sd",
        (total - pl.col("runs")).alias("left_out"), "exhausted",
        "p_uncorrected", pl.lit(policies[0]).alias("baseline"), "baseline_score", "over", "note", "withheld",
    )  # fmt: skip


def by_language(picks: pl.DataFrame, policies: Sequence[str], higher_is_better: bool) -> pl.DataFrame:
    """A row per language and policy."""
    found, keys = withholding.causes(picks, "policy", ["language"]), ["language", "policy"]
    paired = _paired(picks, policies, higher_is_better)
    everything = picks.group_by("language").agg(total=pl.col("seed").n_unique()).sort("language")
    table = everything.join(pl.DataFrame({"policy": policies}), how="cross", maintain_order="left_right")
    for part in (_language_means(paired), _spread_over_draws(paired, *keys), _mcnemar(paired, policies[0])):
        table = table.join(part, on=keys, how="left", maintain_order="left")
    table = _withheld(table, policies[0], found, ["language"])
    return table.with_columns(pl.col("runs", "exhausted", "total").fill_null(0).cast(pl.Int64)).select(
        *keys, "runs", "value", "seed_sd", "epoch", "delta", "gained", "lost", "mcnemar_p", "regret",
        "epochs", "draw_sd", (pl.col("total") - pl.col("runs")).alias("left_out"), "exhausted",
        pl.lit(policies[0]).alias("baseline"), "baseline_score", "note", "withheld",
    )  # fmt: skip


def language_means(picks: pl.DataFrame, policies: Sequence[str], higher_is_better: bool) -> pl.DataFrame:
    """Each language's means over its paired seeds, and `delta` from the baseline, for each policy."""
    found = withholding.causes(picks, "policy", ["language"])
    means = _language_means(_paired(picks, policies, higher_is_better))
    return _withheld(means, policies[0], found, ["language"])


def _withheld(
    table: pl.DataFrame, baseline: str, found: pl.DataFrame, within: Sequence[str] = ()
) -> pl.DataFrame:
    table = withholding.emptied(
        withholding.against(baseline, table, found, "policy", within), _MEANS, _DIFFERENCES
    )
    # Regret is a difference too, but not from the baseline.
    return table.with_columns(
        pl.when(pl.col("withheld").fill_null(withholding.BASELINE) == withholding.BASELINE).then("regret")
    )


def _paired(picks: pl.DataFrame, policies: Sequence[str], higher_is_better: bool) -> pl.DataFrame:
    """The picks of runs that the baseline scored too. Its gaps take no run from another policy's mean."""
    usual = {"seedless": pl.lit(False), "borrows": pl.lit(False), "outcomes": pl.lit(None, pl.String)}
    picks = picks.with_columns(**{name: value for name, value in usual.items() if name not in picks})
    scored = pl.col("value").is_not_null()
    baseline = picks.filter(pl.col("policy") == policies[0], scored | pl.col("gap").is_not_null()).select(
        "language",
        "seed",
        baseline_score="value",
        baseline_outcomes="outcomes",
        baseline_seedless="seedless",
        baseline_borrows="borrows",
    )
    regret = pl.col("oracle") - pl.col("value") if higher_is_better else pl.col("value") - pl.col("oracle")
    compared = picks.filter(scored, pl.col("policy").is_in(list(policies)))
    paired = compared.join(baseline, on=["language", "seed"])
    return paired.with_columns(regret=regret).sort("language", "seed")


def _language_means(paired: pl.DataFrame) -> pl.DataFrame:
    return (
        paired.group_by("language", "policy", maintain_order=True)
        .agg(
            pl.col("value", "baseline_score", "regret").mean(),
            pl.col("model").first(),
            runs=pl.len(),
            seed_sd=pl.col("value").filter(~pl.col("seedless")).std(),
            epoch=pl.col("asked_epoch").mean(),
            epochs=_mean_of_all("trained"),
            exhausted=(pl.col("status") == "exhausted").sum(),
        )
        .with_columns(delta=difference(pl.col("value"), pl.col("baseline_score")))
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


def difference(value: pl.Expr, baseline: pl.Expr) -> pl.Expr:
    """Zero where the two differ only by floating-point error."""
    return pl.when((value - baseline).abs() <= _NOISE * value.abs()).then(0.0).otherwise(value - baseline)


def by_model(runs: pl.DataFrame, value: pl.Expr) -> np.ndarray:
    """[seeds, languages], with NaN where there is no run."""
    seed, language = (runs[name].rank("dense").to_numpy() - 1 for name in ("seed", "language"))
    grid = np.full((runs["seed"].n_unique(), runs["language"].n_unique()), np.nan)
    grid[seed, language] = runs.select(value).to_series().to_numpy()
    return grid


def corrected(tests: Sequence[statistics.Inference]) -> pl.DataFrame:
    """A row for each of one family of tests, with Holm's `p_value`."""
    schema = dict.fromkeys(statistics.Inference._fields, pl.Float64) | {"note": pl.String, "over": pl.String}
    p_values = statistics.holm([test.p_uncorrected for test in tests])
    return pl.DataFrame(tests, schema=schema, orient="row").with_columns(
        p_value=pl.Series(p_values, dtype=pl.Float64)
    )


def _against_baseline(
    row: dict[str, Any], paired: pl.DataFrame, shared_model: bool, confidence: float
) -> statistics.Inference:
    """Over languages, or where they are too few or share a model, over what else was replicated."""
    if shared_model:
        return _over_seeds(row, paired.filter(pl.col("policy") == row["policy"]), confidence)
    usual = statistics.over_languages(row["differences"] or [], row["models"], confidence)
    if not 0 < row["languages"] < statistics.MIN_LANGUAGES:
        return usual
    runs = paired.filter(pl.col("policy") == row["policy"])
    if (by_seed := _over_seeds(row, runs, confidence)).over or runs["is_fold"].any():
        return by_seed
    if by_example := _over_examples(runs, confidence):
        return by_example
    if by_seed == statistics.OVER_FOLDS:
        return by_seed
    ways = "" if by_seed == statistics.SEEDS_COMBINED else f"{statistics.MIN_MODELS} seeds that differ, or "
    return usual._replace(note=f"{usual.note}, nor are there {ways}outcomes of accuracy for each example")


def _over_seeds(row: dict[str, Any], runs: pl.DataFrame, confidence: float) -> statistics.Inference:
    if (runs["is_fold"] | runs["borrows"] | runs["baseline_borrows"]).any():
        return statistics.OVER_FOLDS
    if (runs["seedless"] | runs["baseline_seedless"]).any():
        return statistics.SEEDS_COMBINED
    differences = by_model(runs, difference(pl.col("value"), pl.col("baseline_score")))
    return statistics.over_models(row["delta"], differences, confidence=confidence)


def _over_examples(runs: pl.DataFrame, confidence: float) -> statistics.Inference | None:
    """None unless the outcomes give back the scores, as fractions or in percent."""
    languages = list(_outcomes(runs))
    shares = [both for own in languages if (both := _shares_right(own)) is not None]
    if len(shares) < len(languages):
        return None
    scores = np.array([(own["value"], own["baseline_score"]) for own in languages])
    for scale in (1, 100):
        if np.allclose([both.mean(axis=1) for both in shares], scores / scale, rtol=0, atol=_ROUNDING):
            found = statistics.over_examples([ours - theirs for ours, theirs in shares], confidence)
            if found.ci_low is None or found.ci_high is None:
                return found
            return found._replace(ci_low=scale * found.ci_low, ci_high=scale * found.ci_high)
    return None


def _mcnemar(paired: pl.DataFrame, baseline: str) -> pl.DataFrame:
    """McNemar's test for each language.

    Seeds share their test examples, so pooling them would count each several times. Instead an example is
    gained if more seeds get it right than under the baseline, and lost if fewer do. With one seed that is
    McNemar's table; with more it is the same exact sign test over examples. Folds share no examples, and
    are not independent either, so they get no test. Nor do unequal numbers of models: one that is right
    on 70% "gains" most examples on the mean of five such, since one of the five is usually wrong.
    """
    rows = []
    for own in _outcomes(paired.filter(pl.col("policy") != baseline)):
        if (both := _shares_right(own)) is None or own["is_fold"]:
            continue
        change = (both[0] - both[1]).round(9)
        gained, lost = int((change > 0).sum()), int((change < 0).sum())
        is_fair = _models(own, "") == _models(own, "baseline_") or np.isin(both, (0, 1)).all()
        p_value = statistics.mcnemar(gained, lost) if is_fair else None
        rows.append((own["language"], own["policy"], gained, lost, p_value))
    schema = {
        "language": pl.String,
        "policy": pl.String,
        "gained": pl.Int64,
        "lost": pl.Int64,
        "mcnemar_p": pl.Float64,
    }
    return pl.DataFrame(rows, schema=schema, orient="row")


def _outcomes(paired: pl.DataFrame) -> Iterator[dict[str, Any]]:
    """A row for each language and policy, with the list of its seeds' outcomes on either side."""
    groups = paired.group_by("language", "policy", maintain_order=True)
    return groups.agg(
        "outcomes",
        "baseline_outcomes",
        pl.mean("value", "baseline_score"),
        pl.all("seedless", "baseline_seedless"),
        pl.any("is_fold"),
    ).iter_rows(named=True)


def _models(own: dict[str, Any], side: str) -> int:
    """How many models one side's outcomes are the mean of."""
    counts = [len(text.split()) for text in own[f"{side}outcomes"]]
    return counts[0] if own[f"{side}seedless"] else sum(counts)


def _shares_right(own: dict[str, Any]) -> np.ndarray | None:
    """[policy and baseline, examples]: the share of one language's seeds that get each right."""
    if None in own["outcomes"] + own["baseline_outcomes"]:
        return None
    sides = [[text.split() for text in own[name]] for name in ("outcomes", "baseline_outcomes")]
    if len({len(model) for side in sides for seed in side for model in seed}) > 1:
        return None

    def share(models: list[str]) -> np.ndarray:
        return np.mean([np.frombuffer(text.encode(), np.uint8) == ord("1") for text in models], axis=0)

    return np.mean([[share(seed) for seed in side] for side in sides], axis=1)
