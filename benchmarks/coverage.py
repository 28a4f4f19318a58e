"""How often the statistics of `compare` and `rank` are right: python -m benchmarks.coverage

First, how often the 95% interval over languages holds the true difference. Then, for languages that share a
model, how often a difference is called significant, where there is none and where there is one.
Last, the coverage of the intervals for one data set.
"""

import argparse
from collections.abc import Callable

import numpy as np
import polars as pl
from scipy import special

from analysis import comparison, ranking, statistics
from analysis.tables import formats

# Each has mean zero.
SHAPES: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "normal": lambda rng, size: rng.normal(size=size),
    "heavy-tailed (t, 4)": lambda rng, size: rng.standard_t(4, size=size),
    "a third are ties": lambda rng, size: rng.normal(size=size) * (rng.random(size) > 1 / 3),
    "skewed (exponential)": lambda rng, size: rng.exponential(size=size) - 1,
}
MOST_FALSE_ALARMS = 0.07
LANGUAGES = 15
# Standard deviations of a score: what all the languages of a checkpoint have in common, and each one's own.
MODEL_NOISE, LANGUAGE_NOISE = 0.01, 0.005


def shared_model_study(rng: np.random.Generator, seeds: int, effect: float) -> pl.DataFrame:
    """The picks of two rivals, a and b, of which b is better by `effect`."""
    shape = (2, seeds, LANGUAGES)
    values = rng.uniform(0.4, 0.8, LANGUAGES) + rng.normal(0, MODEL_NOISE, (2, seeds, 1))
    values = values + rng.normal(0, LANGUAGE_NOISE, shape)
    values[1] += effect
    rival, seed, language = np.indices(shape).reshape(3, -1)
    picks = {"rival": np.array(["a", "b"])[rival], "seed": seed, "language": language.astype(str)}
    nothing = pl.lit(None, pl.String)
    return pl.DataFrame(picks | {"value": values.ravel()}).with_columns(
        model="language", is_fold=False, seedless=False, own_work=False, gap=nothing, scale=nothing
    )


def as_policies(study: pl.DataFrame, shared_model: bool = True) -> float:
    """The p-value that `compare` gives."""
    picks = study.with_columns(
        policy="rival", status=pl.lit("ok"), asked_epoch=1.0, oracle=1.0, trained=1.0,
        draw_values=pl.lit(None, pl.List(pl.Float64)),
    )  # fmt: skip
    return float(comparison.summarize(picks, ["a", "b"], True, shared_model=shared_model)["p_value"][1])


def as_systems(study: pl.DataFrame) -> float:
    """The p-value that `rank` gives."""
    table = ranking.rank(study.with_columns(task="rival", policy=pl.lit("any")), ["a", "b"], True, ["a", "b"])
    return float(table["p_value"].drop_nulls().item())


def significant(test: Callable[[pl.DataFrame], float], studies: int, seeds: int, effect: float) -> float:
    """The share of simulated studies with p < 0.05."""
    rng = np.random.default_rng(0)
    p_values = [test(shared_model_study(rng, seeds, effect)) for _ in range(studies)]
    return float(np.mean(np.array(p_values) < 1 - statistics.CONFIDENCE))


def one_data_set(
    rng: np.random.Generator, seeds: int, examples: int, flips: float, luck: float
) -> tuple[float, ...]:
    """Whether the interval holds the difference that it speaks of, and that of all seeds on all examples.

    On each example, a policy is right or wrong in every seed alike, but for the share `flips`, on which it
    is right by chance. `luck` is the standard deviation, from seed to seed, of the second policy's gain.
    """
    gain = flips / 4
    gains = np.clip(gain + rng.normal(0, luck, (seeds, 1)), 0, flips / 2)
    is_open, is_easy = rng.random(examples) < flips, rng.random(examples) < 0.8
    # Half of the open examples fall the same way in every seed.
    draws = rng.random((2, seeds, examples))
    draws = np.where(rng.random(examples) < 0.5, draws[:, :1], draws)
    right = np.where(is_open, draws < np.stack([np.full_like(gains, 0.5), 0.5 + gains / flips]), is_easy)
    changes = right[1].astype(float) - right[0]  # [seeds, examples]
    if seeds >= statistics.MIN_MODELS:  # Over seeds, the test set is a given.
        found = statistics.over_models(changes.mean(), changes.mean(axis=1, keepdims=True))
        same = is_open & (draws[1] == draws[1, 0]).all(axis=0)
        needed = (draws[1, 0, same] - 0.5) * flips  # the gain at which each becomes right
        fixed = special.ndtr((gain - needed) / luck).sum() - right[0, 0, same].sum()
        meant = (fixed + (is_open & ~same).sum() * gain / flips) / examples
    else:
        found, meant = statistics.over_examples([changes.mean(axis=0)]), gains.mean()
    return tuple(
        float(found.ci_low is not None and found.ci_low <= truth <= found.ci_high) for truth in (meant, gain)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--shared-studies", type=int, default=1000)
    options = parser.parse_args()
    rng = np.random.default_rng(0)

    def coverage(shape: str, size: int) -> float:
        samples = (SHAPES[shape](rng, size) for _ in range(options.studies))
        intervals = (statistics.over_languages(sample)[:2] for sample in samples)
        return float(np.mean([low <= 0 <= high for low, high in intervals]))

    sizes = (statistics.MIN_LANGUAGES, 10, 103)
    rows = [
        {"differences": shape} | {f"{size} languages": coverage(shape, size) for size in sizes}
        for shape in SHAPES
    ]
    print(formats.render(pl.DataFrame(rows), "markdown", decimals=3) + f"Target: {statistics.CONFIDENCE}")

    rows = [
        {"command": command, "true difference": f"{effect:g}"}
        | {
            f"{seeds} seeds": significant(test, options.shared_studies, seeds, effect)
            for seeds in (statistics.MIN_MODELS, 10)
        }
        for command, test in (("compare", as_policies), ("rank", as_systems))
        for effect in (0, 2 * MODEL_NOISE)
    ]
    table = formats.render(pl.DataFrame(rows), "markdown", decimals=3)
    print(f"\n{table}Target: at most {MOST_FALSE_ALARMS} are significant where the true difference is 0")
    print("\n" + one_data_set_table(options.studies) + f"Target: {statistics.CONFIDENCE} for the first")


def one_data_set_table(studies: int) -> str:
    rng = np.random.default_rng(0)

    def cell(seeds: int, examples: int) -> str:
        held = [one_data_set(rng, seeds, examples, flips=0.2, luck=0.01) for _ in range(studies)]
        return "{:.3f} ({:.3f})".format(*np.mean(held, axis=0))

    rows = [
        {"seeds": seeds, "over": "seeds" if seeds >= statistics.MIN_MODELS else "examples"}
        | {f"{examples:,} examples": cell(seeds, examples) for examples in (50, 500, 5000)}
        for seeds in (1, 3, statistics.MIN_MODELS)
    ]
    return formats.render(pl.DataFrame(rows), "markdown")


if __name__ == "__main__":
    main()
