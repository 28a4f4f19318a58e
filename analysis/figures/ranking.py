"""Rival systems under each policy. Lines that cross are a change of order."""

from itertools import cycle

import polars as pl

from .. import withholding
from . import style
from .results import NothingToShow, Ranking
from .style import Figure


def ranking(ranked: Ranking) -> Figure:
    measure, policies = ranked.measure, list(ranked.names)
    table = ranked.table.with_columns(score=pl.coalesce("test", "dev"))
    table = table.with_columns(withholding.beside_others("score"))
    if not table["score"].count():
        raise NothingToShow.because(table["note"], "No system has a score.")
    # In the order of the first policy. The prefix keeps a task named devset from taking that policy's look.
    tasks = table["task"].unique(maintain_order=True).to_list()
    looks = style.looks({f"task {task}": False for task in tasks}).values()
    traces = []
    for task, look, dash in zip(tasks, looks, cycle(style.DASHES), strict=False):
        rows = table.filter(task=pl.lit(task))
        traces.append(
            {
                "mode": "lines+markers" if len(policies) > 1 else "markers",
                "name": style.text(task) + " (withheld under some)" * rows["score"].has_nulls(),
                "x": measure.plotted(rows["score"]),
                "y": [policies.index(policy) for policy in rows["policy"]],
                "line": {"color": look.colour, "width": 1.5, "dash": dash},
                "marker": {"color": look.colour, "symbol": look.symbol, "size": 11},
                "hovertext": [
                    style.hover(
                        task,
                        f"{f'rank {rank}' if rank else 'no rank'} under {ranked.names[policy]}",
                        f"{measure.name}: {measure.score(score)}",
                    )
                    for policy, rank, score in rows.select("policy", "rank", "score").rows()
                ],
            }
        )
    return style.figure(
        traces,
        height=max(240, 130 + len(policies) * (50 if len(policies) <= 8 else 20)),
        xaxis=style.axis(
            f"mean {style.text(measure.title)}" + ", lower is better" * (not ranked.higher_is_better)
        ),
        yaxis=style.axis(
            range=[len(policies) - 0.6, -0.4],
            tickvals=list(range(len(policies))),
            ticktext=[style.short(name) for name in ranked.names.values()],
        ),
    )
