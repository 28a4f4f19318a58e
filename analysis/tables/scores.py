"""A paper's table of scores: what each cell holds, which are best, and which must carry a mark."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import polars as pl

from .. import withholding
from .numbers import places_for, rounded

FEWER_RUNS, EXHAUSTED, MISSING = "†", "‡", "–"


class Column(NamedTuple):
    key: str
    name: str
    upper_bound: bool = False


class Language(NamedTuple):
    key: str
    name: str
    metric: str
    higher_is_better: bool


class Score(NamedTuple):
    value: float
    spread: float | None  # over seeds
    runs: int
    exhausted: bool


class Cell(NamedTuple):
    """As it is printed."""

    number: str = MISSING
    spread: str = ""
    marks: str = ""
    best: bool = False


class Row(NamedTuple):
    name: str
    metric: str
    scores: list[Score | None]
    cells: list[Cell]


@dataclass(frozen=True)
class ScoreTable:
    """`runs` has a row a run: column, language, seed, value, exhausted, and what withholding.py reads.

    Where the columns are `paired`, each has some or all of the first one's runs.
    """

    labels: Mapping[str, str]  # what tells this table from others, such as its task
    runs: pl.DataFrame
    columns: Sequence[Column]
    languages: Sequence[Language]
    paired: bool
    percent: bool
    decimals: int | None
    title: str
    method: Sequence[str]  # sentences

    @cached_property
    def places(self) -> int:
        if self.decimals is not None:
            return self.decimals
        return 1 if self.percent else places_for(self.runs["value"].drop_nulls().to_list())

    @property
    def mixes_metrics(self) -> bool:
        return len({language.metric for language in self.languages}) > 1

    @cached_property
    def body(self) -> list[Row]:
        scores = _by(
            _language_means(withholding.standing(self.runs, "column", ["language"])), "language", "column"
        )
        return [
            self._row(name, metric, [scores.get((key, column.key)) for column in self.columns], higher)
            for key, name, metric, higher in self.languages
        ]

    @cached_property
    def means(self) -> list[Row]:
        """Over each column's own runs, and, if those differ, over the runs that all have."""
        directions = {language.higher_is_better for language in self.languages}
        if len(directions) > 1 or len(self.languages) == 1:
            return []
        scored = self.runs["language"].n_unique()
        standing = withholding.standing(self.runs, "column")
        each = {"Mean" if scored == len(self.languages) else f"Mean of {scored}": standing}
        if self.paired:
            shared = standing.filter(pl.len().over("language", "seed") == standing["column"].n_unique())
            if 0 < shared.height < standing.height:
                each["Shared mean"] = shared
        rows = []
        for name, runs in each.items():
            means = (
                _language_means(runs)
                .group_by("column")
                .agg(pl.col("value").mean(), pl.col("runs").sum(), pl.col("exhausted").any(), spread=None)
            )
            scores = _by(means, "column")
            rows.append(self._row(name, "", [scores.get((key,)) for key, *_ in self.columns], *directions))
        return rows

    def _row(self, name: str, metric: str, scores: list[Score | None], higher_is_better: bool) -> Row:
        whole = scores[0].runs if self.paired and scores[0] else 0
        shown = {at: self._rounded(score.value) for at, score in enumerate(scores) if score}
        rivals = [
            at
            for at, score in enumerate(scores)
            if score and score.runs >= whole and not self.columns[at].upper_bound
        ]
        best = (max if higher_is_better else min)(shown[at] for at in rivals) if len(rivals) > 1 else None
        cells = [
            Cell(
                f"{shown[at]:zf}",
                "" if score.spread is None else f"{self._rounded(score.spread):f}",
                FEWER_RUNS * (score.runs < whole) + EXHAUSTED * score.exhausted,
                at in rivals and shown[at] == best,
            )
            if score
            else Cell()
            for at, score in enumerate(scores)
        ]
        return Row(name, metric, scores, cells)

    def _rounded(self, value: float) -> Decimal:
        return rounded(value, self.places, self.percent)

    def caption(self, emphasis: str) -> str:
        """`emphasis` names how the format shows the best."""
        cells = [cell for row in self.body + self.means for cell in row.cells]
        marks = "".join(cell.marks for cell in cells)
        sentences = [self.title, *self.method, self._about_seeds(), self._about_means()]
        if any(cell.best for cell in cells):
            sentences.append(f"{emphasis} marks the best of a row, and those equal to it as printed.")
        if FEWER_RUNS in marks:
            sentences.append(self._about_fewer_runs())
        if EXHAUSTED in marks:
            sentences.append(f"{EXHAUSTED} A recording ended before the rule fired.")
        if any(cell.number == MISSING for cell in cells):
            sentences.append(self._about_dashes())
        return " ".join(filter(None, sentences))

    def _about_dashes(self) -> str:
        names = {column.key: column.name for column in self.columns}
        found = withholding.causes(self.runs.with_columns(pl.col("column").replace(names)), "column")
        causes = "; ".join(found.unique("withheld", keep="first", maintain_order=True)["cause"])
        return "A dash stands where there is no score to compare" + f": {causes}" * bool(causes) + "."

    def _about_seeds(self) -> str:
        counts = [score.runs for row in self.body for score in row.scores if score]
        least, most = min(counts), max(counts)
        if most == 1:
            return "Each score is from one seed."
        seeds = str(most) if least == most else f"{least} to {most}"
        return f"Scores are means ± sample standard deviations over {seeds} seeds."

    def _about_fewer_runs(self) -> str:
        counts = Counter(self.runs["column"])
        (first, whole), *others = ((column.name, counts[column.key]) for column in self.columns)
        fewer = ", ".join(f"{name} has {runs}" for name, runs in others if 0 < runs < whole)
        return f"{FEWER_RUNS} Not comparable, and never marked as best: of {first}'s {whole} runs, {fewer}."

    def _about_means(self) -> str:
        if not self.means:
            return "There is no mean, as the metrics point different ways." * (len(self.languages) > 1)
        text = "The mean weighs languages equally" + ", and mixes metrics" * self.mixes_metrics + "."
        if len(self.means) > 1:
            runs = max(score.runs for score in self.means[1].scores if score)
            text += f" The shared mean keeps to the runs that all its columns have ({runs})."
        return text


def _language_means(runs: pl.DataFrame) -> pl.DataFrame:
    return (
        runs.sort("language", "seed")
        .group_by("language", "column", maintain_order=True)
        .agg(
            pl.col("value").mean(),
            pl.col("exhausted").any(),
            spread=pl.col("value").filter(~pl.col("seedless")).std(),
            runs=pl.len(),
        )
    )


def _by(scores: pl.DataFrame, *keys: str) -> dict[tuple[str, ...], Score]:
    rows = scores.select(*keys, *Score._fields).rows()
    return {row[: len(keys)]: Score(*row[len(keys) :]) for row in rows}
