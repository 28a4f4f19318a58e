"""What the report is given. It lays these numbers out, and decides nothing about any policy."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import polars as pl

from .. import withholding
from .measures import Measure
from .style import Look, text

Item = TypeVar("Item")


class NothingToShow(Exception):
    """A figure cannot be drawn from these results. The message says why."""

    @classmethod
    def because(cls, notes: Iterable[str | None], otherwise: str) -> Self:
        """With the first note of the rows that it would have drawn."""
        note = next(filter(None, notes), None)
        return cls(f"No comparison: {note}." if note else otherwise)


@dataclass(frozen=True)
class Comparison:
    """Every policy against one baseline, in the columns of `replay compare` and `compare --by language`."""

    summary: pl.DataFrame
    languages: pl.DataFrame


@dataclass(frozen=True)
class FixedEpochs:
    """The policy `fixed` at many epochs. In each frame, `at` is the asked epoch."""

    epochs: list[int]
    runs: int
    # A row per epoch, counting runs: ended (before it), early (first evaluated after it), unscored (no
    # finite score there) and moved (scored at the nearest evaluation).
    counts: pl.DataFrame
    summaries: Mapping[str, pl.DataFrame]  # baseline -> a summary row per epoch
    differences: Mapping[str, pl.DataFrame]  # baseline -> language, at, delta
    cells: pl.DataFrame  # language, at, regret, runs, those counts, and `evaluated`: a moved run's epoch
    # The same by seed, for languages in which only some seeds lack a finite score.
    seed_cells: pl.DataFrame
    schedules: list[int]  # the lengths of the falling learning rates that some of these stops cut short


@dataclass(frozen=True)
class DevSizes:
    """Summary rows."""

    draws: int
    points: pl.DataFrame  # devset on each `size`
    references: pl.DataFrame  # devset on the whole dev set, and other policies
    policy: str = "devset"  # with a plain budget, where the task's rule extends


@dataclass(frozen=True)
class Ranking:
    """Tasks as rival systems."""

    table: pl.DataFrame  # the columns of `replay rank`
    measure: Measure
    names: Mapping[str, str]  # policy -> how it reads, in the user's order
    higher_is_better: bool
    remarks: Sequence[str]  # its warnings


@dataclass(frozen=True)
class TaskResults:
    name: str
    unit: str  # epoch or step
    reported: Measure
    selected: Measure
    own_measures: Mapping[str, tuple[Measure, Measure]]  # language -> selected, reported; where they differ
    mixture: str | None  # says so
    shared_model: bool
    readings: Mapping[str, str]  # policy -> how its score is to be read, such as within which schedule
    configs: int
    remarks: Sequence[str]  # warnings about how configs were chosen
    dev_only: bool
    lacks_test_set: bool  # and a dev set: there are picks, and nothing to compare
    higher_is_better: bool
    include_unfinished: bool
    remaining_runs: bool
    looks: Mapping[str, Look]  # by policy, in the user's order
    picks: pl.DataFrame  # the columns of `replay pick`, and run_id, value, note and mean_of
    comparisons: Mapping[str, Comparison]  # by baseline: the first few policies, and that of `opening`
    facts: Mapping[str, Any]  # how the task was trained
    opening: Sequence[str] = ()  # the baseline and the policy that the page opens on
    thinned: list[str] = field(default_factory=list)  # what the page leaves out
    partly_scored: str = ""  # says why, if the reported curves have gaps
    # language, seed, run_id, config, epoch, selected, reported, heldout (the mean of the run's folds)
    curves: pl.DataFrame | None = None
    fixed: FixedEpochs | None = None
    dev_sizes: DevSizes | None = None
    # These two have a row per point: its `policy`, the name of its `curve`, the user's policy that it looks
    # `like`, the summary's runs, value, epochs, exhausted and note against the first policy, and its place.
    searches: pl.DataFrame | None = None  # placed by `trials`
    windows: pl.DataFrame | None = None  # placed by `window`
    sql: str = ""

    @property
    def policies(self) -> list[str]:
        return list(self.looks)

    @property
    def score_column(self) -> str:
        return "dev" if self.dev_only else "test"

    @property
    def direction(self) -> int:
        return 1 if self.higher_is_better else -1

    @cached_property
    def runs(self) -> int:
        """A search counts as one."""
        return self.picks.select("language", "seed").n_unique()

    @property
    def is_counted(self) -> pl.Expr:
        """Whether a pick counts in a comparison."""
        return pl.col("finished") | self.include_unfinished

    @cached_property
    def counted(self) -> pl.DataFrame:
        return self.picks.filter(self.is_counted)

    def drawn(self, baseline: str) -> pl.DataFrame:
        """The summary rows, with the score that a figure may draw as `value`."""
        return self.comparisons[baseline].summary.with_columns(
            value=withholding.beside_others(self.score_column)
        )

    def runs_compared(self, baseline: str) -> int:
        """The baseline's, unless it has gaps."""
        return max(self.comparisons[baseline].summary["runs"])

    def mean_title(self, runs: int, kind: str = "mean") -> str:
        """For an axis of means over so many runs. A figure in print has no other place to count them."""
        part = f"<br>over {runs:,} of {self.runs:,} runs" * (runs < self.runs)
        return f"{kind} {text(self.reported.title)}{part}"

    def of_language(self, language: str) -> "TaskResults":
        """With that language's own metrics."""
        selected, reported = self.own_measures.get(language, (self.selected, self.reported))
        return replace(self, selected=selected, reported=reported)

    @cached_property
    def languages(self) -> list[str]:
        return self.picks["language"].unique().sort().to_list()

    def telling_languages(self, count: int) -> list[str]:
        """Half have the largest differences from the first policy, and half are spread over the rest."""
        sizes = (
            self.comparisons[self.policies[0]].languages.group_by("language").agg(pl.col("delta").abs().max())
        )
        ranked = sizes.sort("delta", "language", descending=[True, False], nulls_last=True)[
            "language"
        ].to_list()
        largest = (count + 1) // 2
        return ranked[:largest] + spread(ranked[largest:], count - largest)


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of them, evenly spaced from the first to the last."""
    if len(items) <= count:
        return list(items)
    return [items[round(index * (len(items) - 1) / max(1, count - 1))] for index in range(count)]
