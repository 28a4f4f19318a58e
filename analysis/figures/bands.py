"""Learning curves of several languages, a panel each: the mean over seeds, in a band from least to most."""

import math
import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from . import style
from .curves import HELDOUT_COLOUR, HELDOUT_NAME
from .measures import Measure, epoch_text
from .results import NothingToShow, TaskResults
from .style import Figure, Trace

_PANEL_HEIGHT = 190
_MOST_IN_ONE_COLUMN = 3
# Colour, the band's colour, and dash.
_SERIES = {
    "selected": ("#7d8a99", "rgba(125,138,153,0.18)", "dot"),
    "reported": (style.INK, "rgba(28,37,48,0.22)", "solid"),
    "heldout": (HELDOUT_COLOUR, "rgba(166,118,29,0.18)", "dash"),
}


def bands(task: TaskResults) -> Figure:
    """In a search, each seed has the curve of the config that the first policy chose."""
    assert task.curves is not None
    if not task.curves["epoch"].count():
        raise NothingToShow("These runs have no scores yet, or no policy picks one config.")
    languages = task.curves["language"].unique(maintain_order=True).to_list()
    columns = 1 if len(languages) <= _MOST_IN_ONE_COLUMN else 2
    rows = math.ceil(len(languages) / columns)
    traces: list[Trace] = []
    layout: dict[str, Any] = {
        "annotations": [],
        # Below, clear of the first panel's heading.
        "legend": {"orientation": "h", "x": 0, "yref": "container", "y": 0, "yanchor": "bottom"},
    }
    for at, language in enumerate(languages):
        own, number = task.of_language(language), str(at + 1) if at else ""
        points = task.curves.filter(language=pl.lit(language)).drop_nulls("epoch")
        points = points.filter(pl.col("run_id") == pl.col("run_id").first().over("seed"))
        axes = {"xaxis": f"x{number}", "yaxis": f"y{number}"}
        traces += [trace | axes for trace in (*_curves(own, points), *_picks(own, language, points))]
        row, column = divmod(at, columns)
        title = own.reported.title
        if _shows_both(own):
            title = "held-out " * task.lacks_test_set + title.partition(" ")[2]
        layout[f"xaxis{number}"] = style.axis(
            task.unit if at >= len(languages) - columns else None,
            domain=[column * 0.54, 1 - 0.54 * (columns - 1 - column)],
            anchor=f"y{number}",
        )
        layout[f"yaxis{number}"] = style.axis(
            style.text(title) if column == 0 or task.own_measures else None,
            domain=[(rows - 1 - row) / (rows - 0.2), (rows - 0.28 - row) / (rows - 0.2)],
            anchor=f"x{number}",
        )
        drawn = task.picks.filter(pl.col("run_id").is_in(points["run_id"].implode()))
        unfinished = drawn.filter(~pl.col("finished"))["seed"].n_unique()
        seeds = points["seed"].unique().to_list()
        layout["annotations"].append(_heading(language, seeds, unfinished, number))
    return style.figure(_named_once(traces), height=max(380, 80 + rows * _PANEL_HEIGHT), **layout)


def over_seeds(points: pl.DataFrame, column: str) -> tuple[np.ndarray, np.ndarray]:
    """Every evaluated epoch [epochs], and each seed's score there [seeds, epochs].

    Seeds may be evaluated at different steps, so each is read off its own line. Off that line it is NaN.
    """
    epochs = points.drop_nulls(column)["epoch"].unique().sort().to_numpy()
    lines = []
    for seed in (rows.drop_nulls(column) for rows in points.partition_by("seed")):
        if seed.is_empty():
            lines.append(np.full(len(epochs), np.nan))
            continue
        own, scores = seed["epoch"].to_numpy(), seed[column].to_numpy()
        line = np.interp(epochs, own, np.where(np.isfinite(scores), scores, np.nan), np.nan, np.nan)
        line[np.searchsorted(epochs, own)] = scores
        lines.append(np.where(np.isfinite(line), line, np.nan))
    return epochs, np.array(lines)


def _shows_both(task: TaskResults) -> bool:
    return task.selected != task.reported and task.selected.metric == task.reported.metric


def _curves(task: TaskResults, points: pl.DataFrame) -> Iterator[Trace]:
    for column, (colour, fill, dash) in _SERIES.items():
        if not points[column].count() or (column != "reported" and not _shows_both(task)):
            continue
        name = HELDOUT_NAME if column == "heldout" else getattr(task, column).name
        epochs, scores = over_seeds(points, column)
        whole = np.isfinite(scores).all(axis=0)
        if len(scores) > 1:
            for part in np.split(np.arange(len(epochs)), np.flatnonzero(np.diff(whole)) + 1):
                if whole[part[0]]:
                    outline = np.r_[scores[:, part].max(axis=0), scores[:, part[::-1]].min(axis=0)]
                    band = _line(
                        task.reported, np.r_[epochs[part], epochs[part[::-1]]], outline, {"width": 0}
                    )
                    yield band | {"name": "range of seeds", "fill": "toself", "fillcolor": fill}
            # A mean of the seeds that are left would jump, so they go on one by one.
            alone = np.convolve(~whole, [1, 1, 1])[1:-1] > 0
            for seed in scores[np.isfinite(scores[:, ~whole]).any(axis=1)]:
                thin = {"color": colour, "width": 0.6, "dash": dash}
                line = _line(task.reported, epochs, np.where(alone, seed, np.nan), thin)
                yield line | {"name": "one seed alone"}
        mean = _line(
            task.reported, epochs, scores.mean(axis=0), {"color": colour, "width": 1.5, "dash": dash}
        )
        # A score between two gaps would have no line.
        if (np.convolve(whole, [1, 1, 1])[1:-1] == 1)[whole].any():
            mean |= {"mode": "lines+markers", "marker": {"size": 4, "color": colour}}
        yield mean | {"name": style.text(name), "hoverinfo": "x+y+name"}
    lost = points.filter(~pl.col("reported").is_finite())["epoch"].unique().sort()
    if len(lost) and (floor := points.filter(pl.col("reported").is_finite())["reported"]).len():
        yield {
            "mode": "markers",
            "name": style.text(f"{task.reported.name} is NaN or infinite"),
            "x": lost.to_list(),
            "y": task.reported.plotted(floor.bottom_k(1)) * len(lost),
            "marker": {"symbol": "x-thin-open", "size": 7, "color": style.UNSCORED_COLOUR},
            "hoverinfo": "x+name",
        }


def _line(measure: Measure, epochs: np.ndarray, scores: np.ndarray, line: dict[str, Any]) -> Trace:
    place = {"x": epochs.tolist(), "y": measure.plotted(pl.Series(scores))}
    return {"mode": "lines", "line": line, "hoverinfo": "skip"} | place


def _picks(task: TaskResults, language: str, points: pl.DataFrame) -> Iterator[Trace]:
    """Each seed's own pick, since their mean would lie on no curve."""
    picks = task.picks.filter(pl.col("language") == language, pl.col("seed").is_in(points["seed"].implode()))
    if task.lacks_test_set:  # Along the floor, since the held-out curve is no score of theirs.
        picks = picks.with_columns(value=points["heldout"].min())
    for at, (policy, look) in enumerate(task.looks.items()):
        own = picks.filter(policy=pl.lit(policy))
        rows = own.filter(pl.col("run_id").is_in(points["run_id"].implode())).drop_nulls(["epoch", "value"])
        if rows.height < own.height:
            yield style.not_drawn(look, "some picks are on no curve here", not own["value"].has_nulls())
        if rows.is_empty():
            continue
        # Later ones are smaller, so that none hides another.
        marker = {"color": look.colour, "size": 8 + 2 * min(3, len(task.looks) - 1 - at)}
        for (exhausted,), part in rows.group_by(pl.col("status") == "exhausted", maintain_order=True):
            outline = {"width": 2} if exhausted else {"color": "#ffffff", "width": 0.8}
            yield {
                "mode": "markers",
                "name": style.text(look.name + " (exhausted)" * exhausted),
                "x": part["epoch"].to_list(),
                "y": task.reported.plotted(part["value"]),
                "marker": marker | {"symbol": look.symbol + "-open" * exhausted, "line": outline},
                "hovertext": [
                    style.hover(
                        look.name,
                        f"seed {seed}, {task.unit} {epoch_text(epoch)}",
                        f"{task.reported.name}: {task.reported.score(value)}" * (not task.lacks_test_set),
                    )
                    for seed, epoch, value in part.select("seed", "epoch", "value").rows()
                ],
            }


def _heading(language: str, seeds: list[int], unfinished: int, number: str) -> dict[str, Any]:
    which = f"seed {seeds[0]}" if len(seeds) == 1 else f"{len(seeds)} seeds" if seeds else "no curve"
    if unfinished:
        which += f" ({unfinished} unfinished)" if len(seeds) > 1 else " (unfinished)"
    # A Hebrew or Arabic name would turn the words after it around.
    goes_last = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in language)
    return {
        "text": f"{which}: {style.short(language)}" if goes_last else f"{style.short(language)}, {which}",
        "showarrow": False,
        "xref": f"x{number} domain",
        "yref": f"y{number} domain",
        "x": 0,
        "y": 1,
        "xanchor": "left",
        "yanchor": "bottom",
    }


def _named_once(traces: list[Trace]) -> list[Trace]:
    firsts = {trace["name"]: trace for trace in reversed(traces)}
    return [
        trace | {"legendgroup": trace["name"], "showlegend": firsts[trace["name"]] is trace}
        for trace in traces
    ]
