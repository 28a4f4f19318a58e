"""Stopping every run at the same epoch: the slider and its two figures."""

import operator
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import polars as pl

from . import style
from .measures import MISSING, epoch_text
from .results import FixedEpochs, NothingToShow, TaskResults
from .style import Figure, Trace

# The runs that a stop cannot count: their column, their label, and their marker.
_LEFT_OUT = {
    "ended": ("Runs that ended earlier", "a run has ended (censored)", "x-thin-open", style.INK),
    "early": ("Runs not yet evaluated", "a run is not yet evaluated", "circle-open", style.MUTED),
    "unscored": ("Runs with no finite score", "a run has no finite score", "x", style.UNSCORED_COLOUR),
}


@dataclass(frozen=True)
class Slider:
    """Fixed epochs against one baseline. A stop has the arguments of Plotly's `restyle` for each figure."""

    task: TaskResults
    baseline: str

    @cached_property
    def fixed(self) -> FixedEpochs:
        fixed = required(self.task)
        own = self.task.comparisons[self.baseline].summary.head(1)
        if not fixed.differences[self.baseline]["delta"].count():
            unscored = f"{self.task.looks[self.baseline].name} scored no run."
            raise NothingToShow.because(own.drop_nulls("withheld")["note"], unscored)
        return fixed

    @cached_property
    def summary(self) -> pl.DataFrame:
        return self.fixed.summaries[self.baseline]

    @cached_property
    def languages(self) -> list[str]:
        return by_length(self.fixed)

    @cached_property
    def start(self) -> int:
        """The baseline's median pick, unless runs end before it. The best stop would be chosen on test."""
        runs, picks = self.summary["runs"], self.task.picks.filter(pl.col("policy") == self.baseline)
        usual = bisect_left(self.fixed.epochs, picks.select(pl.col("asked_epoch").median()).item())
        return min(usual, (runs == runs.max()).arg_true()[-1])

    @property
    def labels(self) -> list[str]:
        task, name = self.task, self.task.looks[self.baseline].name
        return [
            f"Stop every run at {task.unit}{self._schedule}",
            f"Mean {task.reported.name}" + ", lower is better" * (not task.higher_is_better),
            f"{name}, same runs",
            f"fixed − {name}",
            "Languages better / equal / worse",
            "Runs paired",
            *(_LEFT_OUT[kind][0] for kind in self.left_out),
            *[f"Runs scored at their nearest {task.unit}"] * self.fixed.counts["moved"].cast(bool).any(),
            *[f"Runs that {name} did not score"] * (self._unmatched.height > 0),
        ]

    @cached_property
    def _unmatched(self) -> pl.DataFrame:
        """The baseline's picks without a score."""
        return self.task.counted.filter(pl.col("policy") == self.baseline, pl.col("value").is_null())

    @property
    def _schedule(self) -> str:
        lengths = " or ".join(f"{length:,}" for length in self.fixed.schedules[:3])
        return f" (of a schedule of {lengths}{' or more' * (len(self.fixed.schedules) > 3)})" * bool(lengths)

    @cached_property
    def left_out(self) -> list[str]:
        return [kind for kind in _LEFT_OUT if kind == "ended" or self.fixed.counts[kind].sum()]

    @cached_property
    def stops(self) -> list[dict[str, Any]]:
        measure, fixed = self.task.reported, self.fixed
        grid = grid_of(fixed.epochs, self.languages, fixed.cells, fixed.differences[self.baseline])
        heights = measure.plotted(grid["delta"])
        marks = [
            grid.select(pl.when(pl.col(kind) > 0).then(0))["literal"].to_list() for kind in self.left_out
        ]
        for edge, passes, _ in self._cuts:
            marks.append(
                [edge if height is not None and passes(height, edge) else None for height in heights]
            )
        counts = fixed.counts.select(
            *self.left_out, *["moved"] * fixed.counts["moved"].cast(bool).any()
        ).rows()
        means, width = measure.plotted(self.summary["delta"]), len(self.languages)
        stops = []
        for index, row in enumerate(self.summary.iter_rows(named=True)):
            part = slice(index * width, (index + 1) * width)
            readout = [
                epoch_text(row["at"]),
                measure.score(row["value"]),
                measure.score(row["baseline_score"]),
                measure.gap(row["delta"]),
                f"{row['better']:,} / {row['equal']:,} / {row['worse']:,}"
                if row["delta"] is not None
                else MISSING,
                f"{row['runs']:,} of {fixed.runs:,}",
                *(f"{count:,}" for count in counts[index]),
                *[f"{self._unmatched.height:,}"] * (self._unmatched.height > 0),
            ]
            stops.append(
                {
                    "epoch": row["at"],
                    "readout": readout,
                    "mean": [{"x": [[row["at"]]], "y": [[means[index]]]}, [2]],
                    "differences": [
                        {"y": [row[part] for row in (heights, *marks)]},
                        [*range(1 + len(marks))],
                    ],
                }
            )
        return stops

    def mean(self) -> Figure:
        """The mean difference at each epoch, over a strip that counts the runs with a score there."""
        task, fixed, rows = self.task, self.fixed, self.summary
        heights = task.reported.plotted(rows["delta"])
        scored = fixed.runs - fixed.counts.select(pl.sum_horizontal(*_LEFT_OUT)).to_series()
        if not rows["delta"].count():
            raise NothingToShow.because(rows["note"].reverse(), "No stop has a score.")
        baseline_runs = task.comparisons[self.baseline].summary["runs"][0]
        partly = (rows["runs"] < min(baseline_runs, fixed.runs)) & rows["delta"].is_not_null()
        complete = set((~partly).arg_true())
        # The dotted line joins the solid one at both ends.
        partial = {at + step for at in range(len(heights)) if at not in complete for step in (-1, 0, 1)}
        baseline = style.text(task.looks[self.baseline].name)
        minus = f"fixed − {baseline}"
        fewer = baseline_runs < fixed.runs
        hover = f"fixed:%{{x:d}}<br>{minus}: %{{y}}{' points' * task.reported.percent}<extra></extra>"

        def line(name: str, part: set[int], dash: str, colour: str) -> Trace:
            own = [height if index in part else None for index, height in enumerate(heights)]
            # A point between two gaps would have no line.
            stretches = [len(list(ones)) for known, ones in groupby(own, lambda at: at is not None) if known]
            return {
                "mode": "lines+markers" if 1 in stretches else "lines",
                "name": name,
                "showlegend": bool(stretches) and (bool(partial) or fewer),
                "x": fixed.epochs,
                "y": own,
                "marker": {"size": 4},
                "line": {"color": colour, "width": 1.8 if dash == "solid" else 1.2, "dash": dash},
                "hovertemplate": hover,
                "meta": {"slider": True},
            }

        here = {
            "x": [fixed.epochs[self.start]],
            "y": [heights[self.start]],
            "showlegend": False,
            "hoverinfo": "skip",
        }
        marker = {"color": style.INK, "size": 12, "line": {"color": "#ffffff", "width": 2}}
        traces = [
            line("all runs" + f" that {baseline} scored" * fewer, complete, "solid", style.FIXED_COLOUR),
            line("only the runs with a score there", partial, "dot", style.FIXED_COLOUR),
            {"mode": "markers", "marker": marker, "cliponaxis": False} | here,
            {
                "mode": "lines",
                "showlegend": False,
                "x": fixed.epochs,
                "y": scored.to_list(),
                "yaxis": "y2",
                "fill": "tozeroy",
                "fillcolor": "#e3e8ed",
                "line": {"color": style.FAINT, "width": 1, "shape": "vh"},
                "hovertemplate": f"%{{y:,}} runs have a score at {task.unit} %{{x:,}}<extra></extra>",
                "meta": {"slider": True},
            },
        ]
        return style.figure(
            traces,
            height=320,
            # The page lines its slider up with these margins.
            margin={"l": 80, "r": 12, "t": 12, "b": 40},
            xaxis=style.axis(
                f"fixed {task.unit}{self._schedule}", anchor="y2", range=[fixed.epochs[0], fixed.epochs[-1]]
            ),
            yaxis=style.difference_axis(self._title("mean "), domain=[0.26, 1], rangemode="tozero"),
            yaxis2=style.axis("runs", domain=[0, 0.17], tickvals=[0, fixed.runs], fixedrange=True),
        )

    def differences(self) -> Figure:
        """Each language's difference at one epoch. The axis holds still, so that the bars can be compared."""
        measure = self.task.reported
        heights, *marks = self.stops[self.start]["differences"][0]["y"]
        shared = {"x": [style.text(name) for name in self.languages], "meta": {"languages": self.languages}}
        shared["hovertext"] = [style.hover(name) for name in self.languages]
        traces = [
            shared
            | {
                "type": "bar",
                "name": "difference",
                "y": heights,
                "marker": {"color": style.FIXED_COLOUR},
                "hovertemplate": f"%{{hovertext}}<br>%{{y:+}}{' points' * measure.percent}<extra></extra>",
            },
        ]
        kinds = [(*_LEFT_OUT[kind][1:], self.fixed.counts[kind].sum() > 0) for kind in self.left_out]
        kinds += [("the bar goes on past the axis", symbol, style.INK, True) for *_, symbol in self._cuts]
        if unmatched := set(self._unmatched["language"]).intersection(self.languages):
            name = style.text(f"{self.task.looks[self.baseline].name} has no score in a run")
            kinds.append((name, "square-open", style.UNSCORED_COLOUR, True))
            marks.append([0 if language in unmatched else None for language in self.languages])
        for (name, symbol, colour, occurs), places in zip(kinds, marks, strict=True):
            mark = {
                "mode": "markers",
                "name": name,
                "showlegend": occurs,
                "cliponaxis": False,
                "y": places,
                "marker": {"symbol": symbol, "size": 11 if "triangle" in symbol else 7, "color": colour},
                "hovertemplate": f"%{{hovertext}}<br>{name}<extra></extra>",
            }
            traces.append(shared | mark)
        count = len(self.languages)
        return style.figure(
            traces,
            height=340 if count > 12 else 280,
            showlegend=any(occurs for *_, occurs in kinds),
            bargap=0.25 if count > 12 else 0.55,
            xaxis=style.languages_across(self.languages),
            yaxis=style.difference_axis(self._title(), range=self._steady_range),
        )

    @cached_property
    def _cuts(self) -> list[tuple[float, Callable[[float, float], bool], str]]:
        """Each end of the axis that some stop's bar passes, how to tell, and the marker that says so."""
        if self._steady_range is None:
            return []
        heights = self.task.reported.plotted(self.fixed.differences[self.baseline]["delta"].drop_nulls())
        low, high = self._steady_range
        ends = [(low, operator.lt, "triangle-down"), (high, operator.gt, "triangle-up")]
        return [end for end in ends if any(end[1](height, end[0]) for height in filter(None, heights))]

    @cached_property
    def _steady_range(self) -> list[float] | None:
        # The first epochs are far behind everything, and would flatten the rest.
        rows = self.fixed.differences[self.baseline].filter(
            pl.col("at") >= self.fixed.epochs[self.start // 2]
        )
        low, high = rows.select(
            low=pl.col("delta").min().clip(upper_bound=0), high=pl.col("delta").max().clip(0)
        ).row(0)
        if low == high:
            return None
        margin = (high - low) * 0.06
        return [(low - margin) * self.task.reported.scale, (high + margin) * self.task.reported.scale]

    def _title(self, prefix: str = "") -> str:
        measure, name = self.task.reported, style.short(self.task.looks[self.baseline].name)
        lower = "<br>lower is better" * (not self.task.higher_is_better)
        return f"fixed − {name}<br>{prefix}{style.text(measure.name)}{' (points)' * measure.percent}{lower}"


def required(task: TaskResults) -> FixedEpochs:
    if task.partly_scored:
        raise NothingToShow(task.partly_scored)
    if task.fixed is None and task.configs > 1:
        raise NothingToShow(f"It needs a finished search with a {task.reported.name}.")
    if task.fixed is None:
        raise NothingToShow(f"No finished run has a {task.reported.name}.")
    return task.fixed


def by_length(fixed: FixedEpochs) -> list[str]:
    """The languages, those that end first leading."""
    lengths = fixed.cells.group_by("language").agg((pl.col("ended") == 0).sum())
    return lengths.sort("ended", "language")["language"].to_list()


def grid_of(epochs: list[int], languages: list[str], *parts: pl.DataFrame) -> pl.DataFrame:
    """A row for every language at the first epoch, then at the second, and so on."""
    grid = pl.DataFrame({"at": epochs}).join(
        pl.DataFrame({"language": languages}), how="cross", maintain_order="left_right"
    )
    for part in parts:
        grid = grid.join(part, on=["at", "language"], how="left", maintain_order="left")
    return grid
