"""One run's learning curves, with each policy's pick and stop. In a search, those of the chosen configs."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import cycle, pairwise
from typing import Any, NamedTuple

import polars as pl

from . import style
from .measures import Measure, epoch_text
from .results import NothingToShow, TaskResults
from .style import Figure, Trace

# With more picks than this, each gets a lane under the curves.
_MOST_ON_CURVE = 4
_LANE_HEIGHT = 17
_FLOOR = 0.04
_DEV_COLOUR = "#97a3b0"
HELDOUT_COLOUR, HELDOUT_NAME = "#a6761d", "folds' models on held-out rows (mean)"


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
        raise NothingToShow(
            "This run has no test set and no finished folds."
            if task.lacks_test_set
            else "This run has no scores yet."
        )
    task = task.of_language(run.language)
    selects = run.points["selected"].count() + run.points["heldout"].count() > 0
    apart = task.selected.metric != task.reported.metric and selects
    traces, configs = [], run.points.partition_by("run_id")
    for points, dash in zip(configs, cycle(style.DASHES), strict=False):
        chooser = next(pick["policy"] for pick in run.picks if pick["run_id"] == points["run_id"][0])
        own = task.looks[chooser].colour
        colours = (own, style.paler(own)) if len(configs) > 1 else (style.INK, _DEV_COLOUR)
        traces += _lines(task, points, colours, dash, apart)
    traces += _not_finite(task, run.points)
    drawn = {points["run_id"][0] for points in configs}
    picks = [
        pick for pick in run.picks if pick["run_id"] in drawn or (pick["mean_of"] and not pick["run_id"])
    ]
    picks = [pick for pick in picks if pick["asked_epoch"] is not None]
    # A censored pick far past the end would squeeze the curves into a corner.
    farthest = 3 * run.points.select(pl.col("epoch").max()).item()
    picks = [pick for pick in picks if _epoch(pick) <= farthest]
    lanes = len(picks) if len(picks) > _MOST_ON_CURVE else 0
    traces += _in_lanes(task, picks) if lanes else _on_curve(task, picks)
    traces += _members(task, run, picks, lanes > 0)
    traces += [
        style.not_drawn(
            task.looks[pick["policy"]],
            _status(pick, "") or "on no curve drawn here",
            pick["value"] is not None,
        )
        for pick in run.picks
        if pick not in picks
    ]
    in_lanes = [pick["policy"] for pick in picks[:lanes]]
    return style.figure(traces, **_panels(task, apart, run.points["heldout"].count() > 0, in_lanes))


def _panels(task: TaskResults, apart: bool, has_folds: bool, lanes: list[str]) -> dict[str, Any]:
    """From the top: the reported score, the selection metric if it is apart, and the policies' lanes."""
    upper, lower = 500 if apart else 400, _LANE_HEIGHT * len(lanes)
    floor = (lower + 12) / (upper + lower - 80) if lanes else 0
    title = task.reported.title if apart or task.dev_only else task.reported.title.partition(" ")[2]
    title = "held-out " * task.lacks_test_set + title
    layout: dict[str, Any] = {
        "height": upper + lower,
        "xaxis": style.axis(task.unit, anchor="y4" if lanes else "y3" if apart else "y"),
        "yaxis": style.axis(style.text(title), domain=[floor + (1 - floor) * 0.42 * apart, 1]),
        # Stops span this axis, so that they are as tall as the figure whatever the scores.
        "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
    }
    if task.lacks_test_set:
        layout["yaxis"]["rangemode"] = "nonnegative"
    if apart:
        domain = [floor, floor + (1 - floor) * 0.36]
        lower_title = task.selected.title.partition(" ")[2] if has_folds else task.selected.title
        layout["yaxis3"] = style.axis(style.text(lower_title), domain=domain)
    if lanes:
        layout["yaxis4"] = style.axis(
            domain=[0, floor * lower / (lower + 12)],
            range=[len(lanes) - 0.5, -0.5],
            tickvals=list(range(len(lanes))),
            ticktext=[style.short(task.looks[policy].name) for policy in lanes],
            fixedrange=True,
        )
    return layout


def _lines(
    task: TaskResults, points: pl.DataFrame, colours: tuple[str, str], dash: str, apart: bool
) -> list[Trace]:
    """Those of one config. The colours are for the reported score and for the one selected on."""
    config = f", config {points['config'][0]}" * (task.configs > 1)
    lines = [_line(task, points, "reported", task.reported, colours[0], task.reported.name + config, dash)]
    lines *= not (task.partly_scored or task.lacks_test_set)
    # On one axis, all must be in the same units.
    shown_as = task.selected if apart else task.reported
    if points["heldout"].count():
        line = _line(task, points, "heldout", shown_as, HELDOUT_COLOUR, HELDOUT_NAME + config, dash)
        line["line"]["dash"] = dash if task.configs > 1 else "dot"
        lines.append(line | {"yaxis": "y3" if apart else "y"})
    if task.selected != task.reported and points["selected"].count():
        line = _line(task, points, "selected", shown_as, colours[1], task.selected.name + config, dash)
        lines.insert(0, line | {"yaxis": "y3" if apart else "y"})
    return lines


def _line(
    task: TaskResults, points: pl.DataFrame, column: str, measure: Measure, colour: str, name: str, dash: str
) -> Trace:
    points, sign = points.drop_nulls(column), "%" * measure.percent
    return {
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
        place = {"y": [_FLOOR], "yaxis": "y2"} if height is None else {"y": [height], "yaxis": "y"}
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
        "mode": "markers",
        "name": "picked",
        "x": [epoch for epoch, _ in rings],
        "y": [height for _, height in rings],
        "marker": {"symbol": "circle-open", "size": 10, "color": style.INK, "line": {"width": 2}},
        "hovertext": [style.hover(f"{task.unit} {epoch_text(at)}", *who) for (at, _), who in rings.items()],
    }
    return [picked] * bool(rings) + traces


def _members(task: TaskResults, run: Run, picks: list[dict[str, Any]], in_lanes: bool) -> list[Trace]:
    """A bar over the checkpoints that a pick combines: in its lane, or at the height of its score."""
    traces = []
    for lane, pick in enumerate(picks):
        members, height = sorted(set(pick["members"] or ())), lane if in_lanes else _height(task, pick)
        if len(members) < 2 or (height is None and pick["status"] != "ok"):
            continue
        axis = "y4" if in_lanes else "y2" if height is None else "y"
        height = _FLOOR if height is None else height
        evaluated = run.points.filter(pl.col("run_id").eq_missing(pick["run_id"]))["epoch"].to_list()
        ends: list[int | None] = [members[0]]
        for before, after in pairwise(members):
            if bisect_right(evaluated, before) < bisect_left(evaluated, after):
                ends += [before, None, after]
        ends.append(members[-1])
        look = task.looks[pick["policy"]]
        traces.append(
            _bar(look.colour)
            | {
                "legendgroup": style.text(pick["policy"]),
                "showlegend": False,
                "x": ends,
                "y": [None if end is None else height for end in ends],
                "yaxis": axis,
                "hovertext": style.hover(look.name, members_text(task, pick)),
            }
        )
    key = _bar(style.MUTED) | {"name": "checkpoints combined", "x": [None], "y": [None]}
    return [*traces, key] if traces else []


def _bar(colour: str) -> Trace:
    marker = {"symbol": "line-ns-open", "size": 9, "color": colour, "line": {"width": 2}}
    return {
        "mode": "lines+markers",
        "line": {"color": colour, "width": 3},
        "marker": marker,
    }


def members_text(task: TaskResults, pick: dict[str, Any]) -> str:
    members = pick["members"] or ()
    if len(members) < 2:
        return ""
    return f"{len(members):,} checkpoints between {task.unit}s {min(members):,} and {max(members):,}"


def _epoch(pick: dict[str, Any]) -> float:
    return pick["asked_epoch"] if pick["epoch"] is None else pick["epoch"]


def _height(task: TaskResults, pick: dict[str, Any]) -> float | None:
    value = pick["value"]
    return value * task.reported.scale if value is not None and math.isfinite(value) else None


def _status(pick: dict[str, Any], before: str, after: str = "") -> str:
    return "" if pick["status"] == "ok" else before + pick["status"].replace("_", " ") + after


def _marker(task: TaskResults, pick: dict[str, Any], size: float) -> Trace:
    look, scored = task.looks[pick["policy"]], _height(task, pick) is not None
    exhausted, mean_of = pick["status"] == "exhausted", pick["mean_of"]
    name = look.name + f" ({mean_of})" * bool(mean_of) + _status(pick, " (", ")")
    return {
        "mode": "markers",
        "name": style.text(name + " (unfinished)" * (not pick["finished"])),
        "legendgroup": style.text(pick["policy"]),
        "x": [_epoch(pick)],
        "marker": {
            "color": look.colour,
            "symbol": look.symbol + "-open" * exhausted if scored or pick["status"] == "ok" else "x",
            "size": size,
            "line": {"width": 2.5} if exhausted else {"color": "#ffffff", "width": 1.5},
        },
        "hovertext": style.hover(
            look.name,
            mean_of or f"config {pick['config']}" * (task.configs > 1),
            f"{task.unit} {epoch_text(_epoch(pick))}"
            + f" (mean of {pick['draws']} draws)" * bool(pick["draws"]),
            f"{task.reported.name}: {task.reported.score(pick['value'])}" * scored,
            _status(pick, "", f": {pick['reason']}"),
        ),
    }


def _stop(task: TaskResults, pick: dict[str, Any]) -> Trace:
    look = task.looks[pick["policy"]]
    return {
        "mode": "lines",
        "legendgroup": style.text(pick["policy"]),
        "showlegend": False,
        "line": {"color": look.colour, "width": 1.3, "dash": "dash"},
        "hovertext": style.hover(look.name, f"stops at {task.unit} {epoch_text(pick['stopped_at'])}"),
    }
