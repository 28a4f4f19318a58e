"""Figures of one policy against a baseline, language by language."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from . import style
from .measures import epoch_text
from .pairs import Pair
from .results import TaskResults, spread
from .style import Figure, Trace

MAX_LANGUAGES = 1000


def differences(pair: Pair) -> Figure:
    """Each language's difference, sorted. A bar has the colour of the policy that wins there."""
    measure, rows = pair.task.reported, _evenly(pair.scored_languages())
    unscored = pair.languages.filter(pl.col("delta").is_null()).head(MAX_LANGUAGES - rows.height)
    traces = []
    for name, colour, group in _by_winner(pair, rows):
        trace = _about_languages(pair, group, name) | {
            "x": _names(group),
            "y": measure.plotted(group["delta"]),
        }
        if group["delta"][0] == 0:
            traces.append(trace | {"mode": "markers", "marker": {"color": colour, "size": 6}})
        else:
            traces.append(trace | {"type": "bar", "marker": {"color": colour}})
    exhausted = rows.filter(_is_exhausted())
    marks = (
        (exhausted, "exhausted: the rule had not fired", "circle-open", measure.plotted(exhausted["delta"])),
        (unscored, "no score: " + _kinds_of_flags(unscored), "x-thin-open", [0] * unscored.height),
    )
    for group, name, symbol, heights in marks:
        if group.height:
            marker = {"symbol": symbol, "size": 7, "color": style.INK}
            placed = {"x": _names(group), "y": heights, "mode": "markers", "marker": marker}
            traces.append(_about_languages(pair, group, name) | placed)
    languages = [*rows["language"], *unscored["language"]]
    return style.figure(
        traces,
        height=380 if len(languages) > 12 else 320,
        barmode="overlay",
        bargap=0.25 if len(languages) > 12 else 0.55,
        xaxis=style.languages_across(languages),
        yaxis=style.difference_axis(_difference_title(pair)),
    )


def epochs(pair: Pair) -> Figure:
    """The paper's Figure 1: the difference in score against the difference in the asked epoch."""
    task, traces = pair.task, []
    for name, colour, group in _by_winner(pair, _evenly(pair.scored_languages())):
        for exhausted in (False, True):
            rows = group.filter(_is_exhausted() == exhausted)
            if rows.is_empty():
                continue
            marker = {
                "color": colour,
                "size": 8,
                "opacity": 0.8,
                "symbol": "circle-open" if exhausted else "circle",
            }
            placed = {
                "x": (rows["epoch"] - rows["baseline_epoch"]).round(2).to_list(),
                "y": task.reported.plotted(rows["delta"]),
                "mode": "markers",
                "marker": marker,
                "cliponaxis": False,
            }
            traces.append(_about_languages(pair, rows, name + ", exhausted" * exhausted) | placed)
    across = f"{style.short(pair.ours.name)} − {style.short(pair.theirs.name)} (asked {task.unit}s)"
    return style.figure(
        traces,
        height=380,
        xaxis=style.difference_axis(across, rangemode="tozero"),
        yaxis=style.difference_axis(_difference_title(pair), rangemode="tozero"),
    )


def thinned(task: TaskResults) -> list[str]:
    note = (
        f"The figures of differences show {MAX_LANGUAGES:,} of {len(task.languages):,} languages, evenly "
        "spread by rank and with both extremes. Means, counts and tables cover them all."
    )
    return [note] if len(task.languages) > MAX_LANGUAGES and len(task.policies) > 1 else []


def _evenly(rows: pl.DataFrame) -> pl.DataFrame:
    return rows[spread(range(rows.height), MAX_LANGUAGES)]


def _by_winner(pair: Pair, rows: pl.DataFrame) -> Iterator[tuple[str, str, pl.DataFrame]]:
    gain = pl.col("delta") * pair.task.direction
    sides = (
        (f"{pair.theirs.name} better", pair.theirs.colour, gain < 0),
        ("equal", style.FAINT, gain == 0),
        (f"{pair.ours.name} better", pair.ours.colour, gain > 0),
    )
    for name, colour, applies in sides:
        if (group := rows.filter(applies)).height:
            yield name, colour, group


def _is_exhausted() -> pl.Expr:
    """Of the seeds that were paired. A flag may be about another."""
    return pl.col("exhausted") + pl.col("baseline_exhausted") > 0


def _kinds_of_flags(rows: pl.DataFrame) -> str:
    kinds = {
        flag.partition(" in ")[0] for flags in (*rows["flags"], *rows["baseline_flags"]) for flag in flags
    }
    return " or ".join(sorted(kinds - {"exhausted"})) or (
        "withheld" if rows["withheld"].count() else "different seeds"
    )


def _names(rows: pl.DataFrame) -> list[str]:
    return [style.text(name) for name in rows["language"]]


def _about_languages(pair: Pair, rows: pl.DataFrame, name: str) -> Trace:
    return {
        "name": style.text(name),
        "hovertext": [_hover(pair, row) for row in rows.iter_rows(named=True)],
        # The page opens a clicked language's curves.
        "meta": {"languages": rows["language"].to_list()},
    }


def _hover(pair: Pair, row: dict[str, Any]) -> str:
    task = pair.task

    def side(name: str, score: float | None, epoch: float | None, flags: list[str]) -> str:
        scored = (
            [] if score is None else [task.reported.score(score), f"asked {task.unit} {epoch_text(epoch)}"]
        )
        return f"{name}: {', '.join(scored + flags)}" if scored or flags else ""

    return style.hover(
        row["language"],
        side(pair.theirs.name, row["baseline_score"], row["baseline_epoch"], row["baseline_flags"]),
        side(pair.ours.name, row["score"], row["epoch"], row["flags"]),
        "" if row["delta"] is None else f"{pair.minus}: {task.reported.gap(row['delta'])}",
    )


def _difference_title(pair: Pair) -> str:
    measure = pair.task.reported
    unit = " (points)" * measure.percent + ", lower is better" * (not pair.task.higher_is_better)
    return (
        f"{style.short(pair.ours.name)} − {style.short(pair.theirs.name)}<br>{style.text(measure.name)}{unit}"
    )
