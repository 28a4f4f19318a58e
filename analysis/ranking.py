"""Ordering rival systems under each policy.

`picks` has a row per task, language, seed and policy, with `value` (null where the run does not count),
`model`, `is_fold` and `seedless` as in comparison.py, and the columns that withholding.py reads.
"""

from collections.abc import Sequence

import polars as pl

from . import statistics, withholding
from .comparison import by_model, corrected, difference

_RUN = ("task", "language", "seed")


def comparable(picks: pl.DataFrame) -> pl.DataFrame:
    """The picks of runs that every policy should score, in the languages where every system has one."""
    scored = picks.filter((pl.col("value").is_not_null() | pl.col("gap").is_not_null()).all().over(_RUN))
    return scored.filter(pl.col("task").n_unique().over("language") == picks["task"].n_unique())


def rank(
    picks: pl.DataFrame, tasks: Sequence[str], higher_is_better: bool, shared: Sequence[str] = ()
) -> pl.DataFrame:
    """A row per policy and task, best first, from `comparable` picks. Differences are from the first task.

    `shared` names the tasks whose languages share a model.
    """
    each = picks.sort(_RUN, maintain_order=True).partition_by("policy")
    return pl.concat(_under_one_policy(rows, tasks, higher_is_better, shared) for rows in each)


def orders(table: pl.DataFrame) -> dict[str, list[str]]:
    """Each order in `rank`'s table, such as "a > b = c", with the policies that give it."""
    found: dict[tuple[tuple[str, ...], ...], list[str]] = {}
    for (policy,), rows in table.drop_nulls("rank").group_by("policy", maintain_order=True):
        places = rows.group_by("rank", maintain_order=True).agg("task")["task"].to_list()
        found.setdefault(tuple(map(tuple, places)), []).append(policy)
    return {" > ".join(map(" = ".join, order)): policies for order, policies in found.items()}


def _under_one_policy(
    picks: pl.DataFrame, tasks: Sequence[str], higher_is_better: bool, shared: Sequence[str]
) -> pl.DataFrame:
    value, first = pl.col("value"), pl.col("task") == tasks[0]
    languages = (
        picks.group_by("policy", "task", "language", maintain_order=True)
        .agg(value.mean(), pl.col("model").first(), runs=value.count())
        .with_columns(delta=difference(value, value.filter(first).first().over("language")))
    )
    gain = pl.col("delta") * (1 if higher_is_better else -1)
    table = (
        languages.group_by("policy", "task", maintain_order=True)
        .agg(
            value.mean(),
            pl.col("runs").sum(),
            languages=pl.len(),
            better=(gain > 0).sum(),
            equal=(gain == 0).sum(),
            worse=(gain < 0).sum(),
            differences="delta",
        )
        .cast({pl.UInt32: pl.Int64})
        .sort(pl.col("task").cast(pl.Enum(tasks)))
        .with_columns(delta=difference(value, value.first()))
    )
    found = withholding.causes(picks, "task")
    table = withholding.emptied(
        withholding.against(tasks[0], table, found, "task"), ["value"], ["delta", "better", "equal", "worse"]
    )

    def against_first(
        task: str, delta: float, differences: list[float], note: str | None
    ) -> statistics.Inference:
        if note or task == tasks[0]:
            return statistics.Inference(note=note)
        if task not in shared and tasks[0] not in shared:
            each = (languages.filter(pl.col("task") == name)["model"].to_list() for name in (task, tasks[0]))
            return statistics.over_languages(differences, min(each, key=lambda models: len(set(models))))
        if picks.filter(pl.col("task").is_in([task, tasks[0]]))["is_fold"].any():
            return statistics.OVER_FOLDS
        if picks["seedless"].any():
            return statistics.SEEDS_COMBINED
        # Seed 0 of one system has nothing to do with seed 0 of another, so they are not paired.
        scores = (by_model(picks.filter(pl.col("task") == name), value) for name in (task, tasks[0]))
        return statistics.over_models(delta, *scores)

    tests = [against_first(*row) for row in table.select("task", "delta", "differences", "note").rows()]
    table = table.drop("note").hstack(corrected(tests))
    if found.height:
        # The system that is withheld might belong anywhere, so no other has a known rank.
        table = table.with_columns(pl.col("note").fill_null(pl.lit(found["note"][0])))
    # Equal means share the better rank, and the next rank is skipped.
    ahead = (difference(value, value.shift()) != 0).fill_null(True)
    return table.sort("value", descending=higher_is_better, nulls_last=True).with_columns(
        rank=pl.when(ahead & found.is_empty()).then(pl.int_range(1, pl.len() + 1)).forward_fill()
    ).sort("rank", pl.col("task").cast(pl.Enum(tasks))).select(
        "policy", "task", "rank", "value", "delta", "ci_low", "ci_high", "p_value", "p_uncorrected",
        "languages", "runs", "better", "equal", "worse", pl.lit(tasks[0]).alias("baseline"), "note",
        "withheld",
    )  # fmt: skip
