"""One policy against one baseline: the rows that the verdict, two figures and a table share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from .results import NothingToShow, TaskResults
from .style import Look

FLAGS = ("censored", "exhausted", "no data", "no weights", "unscored", "unfinished")


@dataclass(frozen=True)
class Pair:
    task: TaskResults
    baseline: str
    policy: str

    @property
    def ours(self) -> Look:
        return self.task.looks[self.policy]

    @property
    def theirs(self) -> Look:
        return self.task.looks[self.baseline]

    @property
    def minus(self) -> str:
        return f"{self.ours.name} − {self.theirs.name}"

    @cached_property
    def summary(self) -> dict[str, Any]:
        return self.task.comparisons[self.baseline].summary.row(
            by_predicate=pl.col("policy") == self.policy, named=True
        )

    @cached_property
    def languages(self) -> pl.DataFrame:
        """The rows of `compare --by language`, with `score`, each side's flags, and more of the baseline."""
        task = self.task
        theirs = self._paired.group_by("language").agg(
            baseline_sd=pl.col("value").std(),
            baseline_epoch=pl.col("asked_epoch").mean(),
            baseline_exhausted=(pl.col("status") == "exhausted").sum(),
        )
        rows = task.comparisons[self.baseline].languages.filter(pl.col("policy") == self.policy)
        for part in (theirs, self._flags(self.policy, "flags"), self._flags(self.baseline, "baseline_flags")):
            rows = rows.join(part, on="language", how="left", maintain_order="left")
        return rows.with_columns(score=pl.col(task.score_column))

    def scored_languages(self) -> pl.DataFrame:
        """From the policy's largest loss to its largest gain."""
        rows = self.languages.drop_nulls("delta")
        if rows.is_empty():
            unpaired = f"No run was scored by both {self.ours.name} and {self.theirs.name}."
            raise NothingToShow.because([self.summary["withheld"] and self.summary["note"]], unpaired)
        return rows.sort(pl.col("delta") * self.task.direction, "language")

    @property
    def seeds(self) -> int:
        return self._paired["seed"].n_unique()

    @cached_property
    def _paired(self) -> pl.DataFrame:
        """The baseline's picks, of the runs that both scored."""
        scored = pl.col("value").is_not_null() & self.task.is_counted
        ours, theirs = (self._picks(policy).filter(scored) for policy in (self.policy, self.baseline))
        return theirs.join(ours, on=["language", "seed"], how="semi")

    def _picks(self, policy: str) -> pl.DataFrame:
        return self.task.picks.filter(pl.col("policy") == policy)

    def _flags(self, policy: str, name: str) -> pl.DataFrame:
        """Such as "censored", or "censored in 2 of 5 seeds"."""

        def worded(flag: str) -> pl.Expr:
            applies = ~pl.col("finished")
            if flag != "unfinished":
                applies = self.task.is_counted & (pl.col("status") == flag.replace(" ", "_"))
            some = pl.format(flag + " in {} of {} seeds", applies.sum(), pl.len())
            return pl.when(applies.all()).then(pl.lit(flag)).when(applies.any()).then(some).alias(flag)

        flags = self._picks(policy).group_by("language").agg(map(worded, FLAGS))
        return flags.select("language", pl.concat_list(FLAGS).list.drop_nulls().alias(name))
