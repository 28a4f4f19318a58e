"""Policies that differ in one number, joined into curves: the size of a search, or of a window."""

import math
from dataclasses import replace
from itertools import cycle

import polars as pl

from . import style
from .costs import why_absent
from .measures import counted, epoch_text
from .results import NothingToShow, TaskResults
from .style import Figure, Trace

_MOST_LEVELS = 6
_MOST_TICKS = 8


def trials(task: TaskResults) -> Figure:
    """The expected score of a search over so many of the configs."""
    rows = _searches(task)
    across = _count_axis("configs tried", rows["trials"])
    return _figure(task, _curves(task, rows, "trials"), across, "expected")


def search_cost(task: TaskResults) -> Figure:
    """The same against the epochs that such a search trains."""
    across = style.axis(f"{task.unit}s trained per search", rangemode="tozero")
    return _figure(task, _curves(task, _searches(task), "epochs"), across, "expected")


def window(task: TaskResults) -> Figure:
    """The score of combined checkpoints against their number, beside the policies that pick one."""
    rows = task.windows
    if rows is None:
        raise NothingToShow("Name the combinations to score, as in `devset average:10..50:10`.")
    traces, sizes = _curves(task, rows, "window"), rows.drop_nulls("value")["window"].drop_nulls().to_list()
    summary, runs = task.drawn(task.policies[0]), task.runs_compared(task.policies[0])
    singles = summary.filter(~pl.col("policy").is_in(rows["policy"].implode()))
    for at, row in enumerate(singles.iter_rows(named=True)):
        look, score = task.looks[row["policy"]], row["value"]
        if score is None or at >= _MOST_LEVELS:
            why = why_absent(task, row) if score is None else "not drawn"
            traces.append(style.not_drawn(look, why, score is not None))
            continue
        name = look.name + f" ({counted(row['runs'], 'run')} only)" * (row["runs"] < runs)
        traces.append(
            {
                "mode": "lines",
                "name": style.text(name),
                "x": [min(sizes) / 1.1, max(sizes) * 1.1],
                "y": [score * task.reported.scale] * 2,
                "line": {"color": look.colour, "width": 1.5, "dash": "dash"},
                "hovertext": style.hover(name, f"{task.reported.name}: {task.reported.score(score)}"),
            }
        )
    return _figure(task, traces, _count_axis("checkpoints combined", pl.Series(sizes)), "mean")


def _searches(task: TaskResults) -> pl.DataFrame:
    if task.searches is None:
        raise NothingToShow("It needs a search: runs of two configs or more.")
    return task.searches


def _curves(task: TaskResults, rows: pl.DataFrame, across: str) -> list[Trace]:
    """A mean over fewer runs than the first policy has does not compare, so no line joins it."""
    measure, runs = task.reported, task.runs_compared(task.policies[0])
    if rows.drop_nulls(["value", across]).is_empty():
        raise NothingToShow.because(
            rows["note"], "None of them has a score on the first policy's runs. `replay pick` says why."
        )
    traces = []
    groups = rows.group_by("like", "curve", maintain_order=True)
    for ((like, curve), asked), dash in zip(groups, cycle(style.DASHES), strict=False):
        look, points = task.looks[like], asked.drop_nulls(["value", across]).sort(across, maintain_order=True)
        name = look.name if asked.height == 1 else curve + look.name.removeprefix(like)
        if points.is_empty():
            scored = asked["value"].count() > 0
            why = "it has no stop" if scored else "no score"
            traces.append(style.not_drawn(replace(look, name=name), why, scored))
            continue
        whole, partial = points.filter(pl.col("runs") >= runs), points.filter(pl.col("runs") < runs)
        caveats = [f"{asked.height - points.height} without a score"] * (points.height < asked.height)
        caveats += ["some exhausted"] * (points["exhausted"].sum() > 0)
        for part, own in ((whole, caveats), (partial, ["fewer runs", *caveats])):
            if part.is_empty():
                continue
            symbol = look.symbol + "-open" * (part is partial)
            traces.append(
                {
                    "mode": "lines+markers" if part is whole and part.height > 1 else "markers",
                    "name": style.text(name + f" ({', '.join(own)})" * bool(own)),
                    "x": part[across].to_list(),
                    "y": measure.plotted(part["value"]),
                    "line": {"color": look.colour, "width": 1.8, "dash": dash},
                    "marker": {"color": look.colour, "symbol": symbol, "size": 9},
                    "hovertext": [
                        style.hover(
                            row["policy"],
                            f"{measure.name}: {measure.score(row['value'])}",
                            f"{task.unit}s trained: {epoch_text(row['epochs'])}",
                            f"over {counted(row['runs'], 'run')}",
                        )
                        for row in part.iter_rows(named=True)
                    ],
                }
            )
    return traces


def _count_axis(title: str, counts: pl.Series) -> dict[str, object]:
    known = sorted(set(counts))
    if known[-1] < 20 * known[0]:
        whole = len(known) <= _MOST_TICKS and all(count % 1 == 0 for count in known)
        return style.axis(title, **{"tickvals": known} if whole else {})
    powers = range(math.floor(math.log10(known[0])), math.ceil(math.log10(known[-1])) + 1)
    ticks = [first * 10**power for power in powers for first in ((1, 2, 5) if len(powers) < 5 else (1,))]
    ticks = [tick for tick in ticks if known[0] <= tick <= known[-1]]
    return style.axis(
        f"{title} (log scale)", type="log", tickvals=ticks, ticktext=[f"{at:,}" for at in ticks]
    )


def _figure(task: TaskResults, traces: list[Trace], across: dict[str, object], kind: str) -> Figure:
    up = style.axis(task.mean_title(task.runs_compared(task.policies[0]), kind))
    return style.figure(traces, height=380, xaxis=across, yaxis=up)
