"""What policies cost: in training, and in dev examples."""

import math
from typing import Any

import polars as pl

from .. import withholding
from . import style
from .measures import counted, epoch_text
from .results import NothingToShow, TaskResults
from .style import Figure, Trace

_WITHHELD = {
    withholding.GAPS: "some runs have no score",
    withholding.OWN_WORK: "it selected on these scores",
    withholding.SCALES: "the scales differ",
}


def cost(task: TaskResults, baseline: str) -> Figure:
    """Each policy's mean score against the epochs that it would have trained, beside that of fixed epochs."""
    measure, summary, runs = task.reported, task.drawn(baseline), task.runs_compared(baseline)
    rows = summary.drop_nulls(["value", "epochs"])
    if rows.is_empty():
        raise NothingToShow.because(
            summary.drop_nulls("withheld")["note"], "No policy has both a score and a stop."
        )
    traces = _fixed_line(task, baseline, runs)
    sizes = style.nested(_places(rows["epochs"], rows["value"]), 12)
    for row, size in zip(rows.iter_rows(named=True), sizes, strict=True):
        look, score = task.looks[row["policy"]], row["value"]
        fewer = row["runs"] < runs
        caveats = [f"{counted(row['runs'], 'run')} only"] * fewer + ["exhausted"] * (row["exhausted"] > 0)
        marker = {"color": look.colour, "symbol": look.symbol + "-open" * bool(caveats), "size": size}
        traces.append(
            {
                "mode": "markers",
                "name": style.text(look.name + (f" ({', '.join(caveats)})" if caveats else "")),
                "x": [row["epochs"]],
                "y": [score * measure.scale],
                "marker": marker | {"line": {"width": 2} if caveats else {"color": "#ffffff", "width": 1}},
                "hovertext": style.hover(
                    look.name,
                    f"{measure.name}: {measure.score(score)}",
                    f"{task.unit}s trained: {epoch_text(row['epochs'])}",
                    f"over {counted(row['runs'], 'run')}",
                    f"{row['exhausted']:,} exhausted, which would have trained longer"
                    * (row["exhausted"] > 0),
                ),
            }
        )
    absent = [
        style.not_drawn(
            task.looks[row["policy"]], "not drawn: " + why_absent(task, row), row["value"] is not None
        )
        for row in summary.join(rows, on="policy", how="anti").iter_rows(named=True)
    ]
    return style.figure(
        traces + absent,
        height=380,
        xaxis=style.axis(
            f"{task.unit}s trained{' in all configs' * (task.configs > 1)}, mean over languages",
            rangemode="tozero",
        ),
        yaxis=style.axis(task.mean_title(runs), **_around(traces, task.higher_is_better)),
    )


def _places(*axes: pl.Series) -> list[int]:
    """Points that would cover one another get the same place."""
    shares = (pl.all() - pl.all().min()) / (pl.all().max() - pl.all().min())
    points = pl.DataFrame(axes).select(shares.fill_nan(0)).rows()
    return [next(at for at, other in enumerate(points) if math.dist(other, point) < 0.02) for point in points]


def why_absent(task: TaskResults, row: dict[str, Any]) -> str:
    """For a summary row, in few enough words for a legend."""
    if row["value"] is not None:
        return "it has no stop"
    if row["runs"]:
        return _WITHHELD.get(row["withheld"], "it scored fewer runs")
    statuses = set(task.picks.filter(pl.col("policy") == row["policy"])["status"]) - {"ok", "exhausted"}
    return " or ".join(sorted(statuses)).replace("_", " ") or "no run in common with the baseline"


def _fixed_line(task: TaskResults, baseline: str, runs: int) -> list[Trace]:
    """As far as every run goes. Beyond that it would be a mean over other languages."""
    if task.fixed is None:
        return []
    rows = task.fixed.summaries[baseline].filter(pl.col("runs") == runs).drop_nulls("value")
    line = {
        "mode": "lines",
        "name": f"a fixed {task.unit}",
        # A search trains every config that far.
        "x": rows["epochs" if task.configs > 1 else "at"].to_list(),
        "customdata": rows["at"].to_list(),
        "y": task.reported.plotted(rows["value"]),
        "line": {"color": style.FAINT, "width": 1.5},
        "hovertemplate": f"fixed:%{{customdata:d}}<br>%{{y}}{'%' * task.reported.percent}<extra></extra>",
    }
    return [line] if rows.height > 1 else []


def _around(traces: list[Trace], higher_is_better: bool) -> dict[str, list[float]]:
    """A range without the first climb of the fixed line, which would squeeze the policies together."""
    lines = [trace["y"] for trace in traces if trace["mode"] == "lines"]
    if not lines:
        return {}
    ranked = sorted(lines[0], reverse=higher_is_better)
    heights = ranked[: len(ranked) * 2 // 3 + 1] + [trace["y"][0] for trace in traces[1:]]
    low, high = min(heights), max(heights)
    return {"range": [low - (high - low) * 0.12, high + (high - low) * 0.12]} if high > low else {}


def dev_size(task: TaskResults) -> Figure:
    """The score of devset when it sees only so many dev examples, with one standard deviation over draws."""
    if task.partly_scored:
        raise NothingToShow(task.partly_scored)
    if task.dev_sizes is None:
        raise NothingToShow("It needs per-example dev outcomes of finished runs, and accuracy to select on.")
    measure, points = task.reported, task.dev_sizes.points.drop_nulls("value")
    if points.is_empty():
        raise NothingToShow.because(task.dev_sizes.points["note"], "No size has a score.")
    sizes, own = points["size"].to_list(), style.looks({"devset": False})["devset"]
    traces: list[Trace] = [
        {
            "mode": "lines+markers",
            "name": f"{task.dev_sizes.policy} on a sample (mean ± s.d. of {task.dev_sizes.draws} draws)"
            + "<br>open: some draws are exhausted" * (points["exhausted"].sum() > 0),
            "x": sizes,
            "y": measure.plotted(points["value"]),
            "error_y": {"array": measure.plotted(points["draw_sd"]), "thickness": 1.2, "width": 4},
            "line": {"color": own.colour},
            "marker": {
                "color": own.colour,
                "size": 12,
                "symbol": ["circle-open" if count else "circle" for count in points["exhausted"]],
                "line": {"color": own.colour, "width": 2},
            },
            "hovertext": [
                style.hover(
                    row["policy"],
                    f"{measure.name}: {measure.score(row['value'])} ± {measure.number(row['draw_sd'])}",
                    f"over {counted(row['runs'], 'run')}",
                    f"{row['exhausted']:,} with an exhausted draw" * (row["exhausted"] > 0),
                )
                for row in points.iter_rows(named=True)
            ],
        }
    ]
    others = task.dev_sizes.references.with_columns(
        pl.when(pl.col("runs") == points["runs"][0]).then("value")
    )
    references = dict(others.select("policy", "value").drop_nulls().rows())
    for policy, value in references.items():
        look = task.looks.get(policy, own)
        name = f"{policy} on the whole dev set" if policy == task.dev_sizes.policy else look.name
        traces.append(
            {
                "mode": "lines",
                "name": style.text(name),
                "x": [sizes[0] / 1.2, *sizes, sizes[-1] * 1.2],
                "y": [value * measure.scale] * (len(sizes) + 2),
                "line": {"color": look.colour, "width": 1.5, "dash": "dash"},
                "hovertext": style.hover(name, f"{measure.name}: {measure.score(value)}"),
            }
        )
    traces += [
        style.not_drawn(task.looks.get(row["policy"], own), "not drawn: " + why_absent(task, row))
        for row in others.filter(pl.col("value").is_null()).iter_rows(named=True)
    ]
    return style.figure(
        traces,
        height=360,
        xaxis=style.axis(
            "dev examples (log scale)", type="log", tickvals=sizes, ticktext=list(map(str, sizes))
        ),
        yaxis=style.axis(task.mean_title(points["runs"][0])),
    )
