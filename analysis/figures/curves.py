"""One run's learning curves, with each policy's pick and stop. In a search, those of the chosen configs."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import polars as pl

from . import style
from .measures import Measure, epoch_text
from .results import NothingToShow, TaskResults
from .style import Figure, Trace

# With more picks than this, each gets a lane under the curves.
_MOST_ON_CURVE = 4
_LANE_HEIGHT = 17
_DEV_COLOUR = "#97a3b0"


class Run(NamedTuple):
    language: str
    seed: int
    points: pl.DataFrame
    picks: Sequence[dict[str, Any]]


def runs(task: TaskResults) -> Iterator[Run]:
    """Those whose curves are at hand."""
    assert task.curves is not None
    keys = ["language", "seed"]
    picks = task.picks.join(task.curves, on=keys, how="semi", maintain_order="left")
    picks_of = picks.rows_by_key(keys, named=True)
    for (language, seed), points in task.curves.group_by(keys, maintain_order=True):
        yield Run(language, seed, points, picks_of[language, seed])


def curves(task: TaskResults, run: Run) -> Figure:
    """A selection metric that is not the reported one gets a panel of its own, below."""
    if not run.points["run_id"].count():
        raise NothingToShow("No policy picks one config here, so there is no one curve to draw.")
    if not run.points["epoch"].count():
        raise NothingToShow("This run has no scores yet.")
    task = task.of_language(run.language)
    apart = task.selected.metric != task.reported.metric and run.points["selected"].count() > 0
    traces, configs = [], run.points.partition_by("run_id")
    for points, dash in zip(configs, cycle(style.DASHES), strict=False):
        traces += _lines(task, points, dash, apart)
    traces += _not_finite(task, run.points)
    # A mean over configs lies on no curve.
    drawn = {points["run_id"][0] for points in configs}
    picks = [pick for pick in run.picks if pick["run_id"] in drawn and pick["asked_epoch"] is not None]
    # A censored pick far past the end would squeeze the curves into a corner.
    farthest = 3 * run.points.select(pl.col("epoch").max()).item()
    picks = [pick for pick in picks if _epoch(pick) <= farthest]
    lanes = len(picks) if len(picks) > _MOST_ON_CURVE else 0
    traces += _in_lanes(task, picks) if lanes else _on_curve(task, picks)
    traces += [
        style.not_drawn(task.looks[pick["policy"]], _status(pick, "") or "on no curve drawn here")
        for pick in run.picks
        if pick not in picks
    ]
    return style.figure(traces, **_panels(task, apart, [pick["policy"] for pick in picks[:lanes]]))


def _panels(task: TaskResults, apart: bool, lanes: list[str]) -> dict[str, Any]:
    """From the top: the reported score, the selection metric if it is apart, and the policies' lanes."""
    upper, lower = 500 if apart else 400, _LANE_HEIGHT * len(lanes)
    floor = (lower + 12) / (upper + lower - 80) if lanes else 0
    title = task.reported.title if apart or task.dev_only else task.reported.title.partition(" ")[2]
    layout = {
        "height": upper + lower,
        "xaxis": style.axis(task.unit, anchor="y4" if lanes else "y3" if apart else "y"),
        "yaxis": style.axis(style.text(title), domain=[floor + (1 - floor) * 0.42 * apart, 1]),
        # Stops span this axis, so that they are as tall as the figure whatever the scores.
        "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
    }
    if apart:
        domain = [floor, floor + (1 - floor) * 0.36]
        layout["yaxis3"] = style.axis(style.text(task.selected.title), domain=domain)
    if lanes:
        layout["yaxis4"] = style.axis(
            domain=[0, floor * lower / (lower + 12)],
            range=[len(lanes) - 0.5, -0.5],
            tickvals=list(range(len(lanes))),
            ticktext=[style.short(task.looks[policy].name) for policy in lanes],
            fixedrange=True,
        )
    return layout


def _lines(task: TaskResults, points: pl.DataFrame, dash: str, apart: bool) -> list[Trace]:
    """Those of one config."""
    config = f", config {points['config'][0]}" * (task.configs > 1)
    lines = [_line(task, points, "reported", task.reported, style.INK, task.reported.name + config, dash)]
    if task.selected != task.reported and points["selected"].count():
        # On one axis, both must be in the same units.
        shown_as = task.selected if apart else task.reported
        line = _line(task, points, "selected", shown_as, _DEV_COLOUR, task.selected.name + config, dash)
        lines.insert(0, line | {"yaxis": "y3" if apart else "y"})
    return lines


def _line(
    task: TaskResults, points: pl.DataFrame, column: str, measure: Measure, colour: str, name: str, dash: str
) -> Trace:
    points, sign = points.drop_nulls(column), "%" * measure.percent
    return {
        "type": "scatter",
        "name": style.text(name),
        "x": points["epoch"].to_list(),
        "y": measure.plotted(points[column]),
        # A score between two gaps would have no line.
        "mode": "lines" if points.height > 60 and points[column].is_finite().all() else "lines+markers",
        "line": {"color": colour, "dash": dash, "width": 1.2 if points.height > 200 else 1.6},
        "marker": {"size": 4},
        "hovertemplate": f"%{{fullData.name}}: %{{y}}{sign}<br>{task.unit} %{{x:,}}<extra></extra>",
    }


def _not_finite(task: TaskResults, points: pl.DataFrame) -> list[Trace]:
    """Marks along the floor. A gap alone would look like the end of the run."""
    traces = []
    series = {task.selected.name: "selected", task.reported.name: "reported"}
    for name, column in series.items():
        epochs = points.filter(~pl.col(column).is_finite())["epoch"].unique().sort().to_list()
        if epochs:
            colour = style.UNSCORED_COLOUR if column == "reported" else _DEV_COLOUR
            traces.append(
                {
                    "type": "scatter",
                    "mode": "markers",
                    "name": style.text(f"{name} is NaN or infinite"),
                    "x": epochs,
                    "y": [0.02 if column == "reported" else 0.06] * len(epochs),
                    "yaxis": "y2",
                    "marker": {"symbol": "x-thin-open", "size": 7, "color": colour},
                    "hovertemplate": f"%{{fullData.name}}<br>{task.unit} %{{x:,}}<extra></extra>",
                }
            )
    return traces


def _on_curve(task: TaskResults, picks: list[dict[str, Any]]) -> list[Trace]:
    traces, stops = [], [pick["stopped_at"] for pick in picks]
    sizes = style.nested([(_epoch(pick), _height(task, pick)) for pick in picks], 13)
    for at, (pick, size) in enumerate(zip(picks, sizes, strict=True)):
        height = _height(task, pick)
        # A pick without a score has an epoch but no height, so it sits on the floor.
        place = {"y": [0.04], "yaxis": "y2"} if height is None else {"y": [height], "yaxis": "y"}
        traces.append(_marker(task, pick, size) | place)
        if (stop := stops[at]) is not None:
            # Policies that stop together share the line's height.
            below, shares = stops[:at].count(stop), stops.count(stop)
            place = {"x": [stop, stop], "y": [below / shares, (below + 1) / shares], "yaxis": "y2"}
            traces.append(_stop(task, pick) | place)
    return traces


def _in_lanes(task: TaskResults, picks: list[dict[str, Any]]) -> list[Trace]:
    """A lane runs from the pick to the stop. On the curve, one ring stands for all picks of a point."""
    traces: list[Trace] = []
    rings: dict[tuple[float, float], list[str]] = {}
    for lane, pick in enumerate(picks):
        traces.append(_marker(task, pick, 12) | {"y": [lane], "yaxis": "y4"})
        if (stop := pick["stopped_at"]) is not None:
            place = {"x": [_epoch(pick), stop, stop, stop], "y": [lane, lane, lane - 0.4, lane + 0.4]}
            line: Trace = _stop(task, pick) | place | {"yaxis": "y4"}
            line["line"]["dash"] = "solid"
            traces.append(line)
        if (height := _height(task, pick)) is not None:
            rings.setdefault((_epoch(pick), height), []).append(task.looks[pick["policy"]].name)
    picked = {
        "type": "scatter",
        "mode": "markers",
        "name": "picked",
        "x": [epoch for epoch, _ in rings],
        "y": [height for _, height in rings],
        "marker": {"symbol": "circle-open", "size": 10, "color": style.INK, "line": {"width": 2}},
        "hoverinfo": "text",
        "hovertext": [style.hover(f"{task.unit} {epoch_text(at)}", *who) for (at, _), who in rings.items()],
    }
    return [picked, *traces]


def _epoch(pick: dict[str, Any]) -> float:
    return pick["asked_epoch"] if pick["epoch"] is None else pick["epoch"]


def _height(task: TaskResults, pick: dict[str, Any]) -> float | None:
    value = pick["value"]
    return value * task.reported.scale if value is not None and math.isfinite(value) else None


def _status(pick: dict[str, Any], before: str, after: str = "") -> str:
    return "" if pick["status"] == "ok" else before + pick["status"].replace("_", " ") + after


def _marker(task: TaskResults, pick: dict[str, Any], size: float) -> Trace:
    look, scored = task.looks[pick["policy"]], _height(task, pick) is not None
    exhausted = pick["status"] == "exhausted"
    return {
        "type": "scatter",
        "mode": "markers",
        "name": style.text(look.name + _status(pick, " (", ")") + " (unfinished)" * (not pick["finished"])),
        "legendgroup": style.text(pick["policy"]),
        "x": [_epoch(pick)],
        "marker": {
            "color": look.colour,
            "symbol": look.symbol + "-open" * exhausted if scored else "x",
            "size": size,
            "line": {"width": 2.5} if exhausted else {"color": "#ffffff", "width": 1.5},
        },
        "hoverinfo": "text",
        "hovertext": style.hover(
            look.name,
            f"config {pick['config']}" * (task.configs > 1),
            f"{task.unit} {epoch_text(_epoch(pick))}"
            + f" (mean of {pick['draws']} draws)" * bool(pick["draws"]),
            f"{task.reported.name}: {task.reported.score(pick['value'])}" * scored,
            _status(pick, "", f": {pick['reason']}"),
        ),
    }


def _stop(task: TaskResults, pick: dict[str, Any]) -> Trace:
    look = task.looks[pick["policy"]]
    return {
        "type": "scatter",
        "mode": "lines",
        "legendgroup": style.text(pick["policy"]),
        "showlegend": False,
        "line": {"color": look.colour, "width": 1.3, "dash": "dash"},
        "hoverinfo": "text",
        "hovertext": style.hover(look.name, f"stops at {task.unit} {epoch_text(pick['stopped_at'])}"),
    }
