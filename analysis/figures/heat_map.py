"""The heat map of regret, by language and epoch."""

from typing import Any

import polars as pl

from . import style
from .fixed_epochs import by_length, grid_of, required
from .measures import epoch_text
from .results import FixedEpochs, NothingToShow, TaskResults
from .style import Figure, Trace

# With more policies than this, two are marked and the legend offers the rest.
_MOST_MARKED = 4
# No regret is tinted too, so that it differs from no score.
_REGRET_COLOURS = [[0, "#e0f2e9"], [0.25, "#b9dcd2"], [0.6, "#7fb3b0"], [1, "#44747e"]]


def regret(task: TaskResults) -> Figure:
    """How far each epoch falls short of the run's best score. Blank before and after a run's evaluations."""
    fixed, measure = required(task), task.reported
    rows, epochs = _rows_of(fixed), fixed.epochs
    names = rows["name"].to_list()
    cells = _in_rows(pl.concat([fixed.cells, fixed.seed_cells], how="diagonal"), rows)
    grid = grid_of(epochs, names, cells.with_columns(language="name"))
    regrets = measure.plotted(grid["regret"])
    known = sorted(value for value in regrets if value is not None)
    if not known:
        raise NothingToShow(f"No run has a finite {measure.name}.")
    # The first epochs would take up the whole scale.
    darkest = float(f"{known[len(known) * 4 // 5] or known[-1] or 1:.2g}")
    heat_map: Trace = {
        "type": "heatmap",
        "x": epochs,
        "y": [style.text(name) for name in names],
        "z": _by_row(regrets, names),
        "zmin": 0,
        "zmax": darkest,
        "colorscale": _REGRET_COLOURS,
        "colorbar": {
            "title": {
                "text": f"regret<br>({style.short(measure.difference_unit)})<br> ",
                "font": {"size": 11},
            },
            "tickvals": [0, darkest / 2, darkest],
            "ticktext": ["0", f"{darkest / 2:g}", f"≥ {darkest:g}"],
            "thickness": 10,
            "outlinewidth": 0,
            "lenmode": "pixels",
            "len": 160,
            "y": 1,
            "yanchor": "top",
        },
        "hoverongaps": False,
        "hovertemplate": f"<b>%{{y}}</b><br>{task.unit} %{{x:,}}<br>"
        f"regret: %{{z}}{' points' * measure.percent}<extra></extra>",
        "meta": _opens(rows),
    }
    if grid["moved"].sum():
        nearest = grid.select(pl.format(f"<br>as evaluated at {task.unit} {{}}", "evaluated").fill_null(""))
        heat_map["text"] = _by_row(nearest.to_series().to_list(), names)
        heat_map["hovertemplate"] = heat_map["hovertemplate"].replace("<extra>", "%{text}<extra>")
    count = len(names)
    smallest, step = (9, 3) if count <= 40 else (6, 2)
    marked = len(task.policies) if len(task.policies) <= _MOST_MARKED else 2
    # Later ones are smaller, so that none hides another.
    sizes = [smallest + step * max(0, marked - 1 - at) for at in range(len(task.policies))]
    # A marker that reached into the next row would take its clicks.
    row_height = max(sizes[0] + 3, 22 if count <= 20 else 15 if count <= 40 else 11)
    figure = style.figure(
        [heat_map, *_unscored(task, grid, heat_map), *_picks(task, rows, sizes, marked)],
        height=max(260, 110 + count * row_height),
        xaxis=style.axis(task.unit, showgrid=False),
        yaxis=style.language_axis(names, range=[count - 0.5, -0.5], dtick=1, ticks=""),
    )
    if len(task.policies) > _MOST_MARKED:
        title = f"Marked at first: 2 of {len(task.policies)} policies"
        figure["layout"]["legend"]["title"] = {"text": title, "side": "top"}
    return figure


def _rows_of(fixed: FixedEpochs) -> pl.DataFrame:
    """Each row's language, name and seed, which is null where the row has them all."""
    seeds = fixed.seed_cells.select("language", "seed").unique().sort("seed")
    rows = pl.DataFrame({"language": by_length(fixed)})
    return rows.join(seeds, on="language", how="left", maintain_order="left_right").with_columns(
        name=pl.coalesce(pl.format("{}, seed {}", "language", "seed"), "language")
    )


def _in_rows(frame: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    return frame.join(rows, on=["language", "seed"], nulls_equal=True, maintain_order="left")


def _opens(rows: pl.DataFrame) -> dict[str, Any]:
    """The curves that a click on each row leads to."""
    seeds = {"seeds": rows["seed"].cast(pl.String).to_list()} if rows["seed"].count() else {}
    return {"languages": rows["language"].to_list()} | seeds


def _by_row(cells: list[Any], names: list[str]) -> list[list[Any]]:
    return [cells[row :: len(names)] for row in range(len(names))]


def _unscored(task: TaskResults, grid: pl.DataFrame, heat_map: Trace) -> list[Trace]:
    """A layer where a run goes on without a finite score. Fainter where other seeds have one."""
    if not grid["unscored"].sum():
        return []
    share = grid.select(pl.when(pl.col("unscored") > 0).then(pl.col("unscored") / pl.col("runs")).round(3))
    layer = {
        "name": "no finite score",
        "showlegend": True,
        "showscale": False,
        "z": _by_row(share.to_series().to_list(), heat_map["y"]),
        "zmax": 1,
        "colorscale": [[0, "#efb8bf"], [1, style.UNSCORED_COLOUR]],
        "hovertemplate": f"<b>%{{y}}</b><br>{task.unit} %{{x:,}}<br>"
        "no finite score in %{z:.0%} of the seeds<extra></extra>",
    }
    return [{key: heat_map[key] for key in ("type", "x", "y", "zmin", "hoverongaps", "meta")} | layer]


def _picks(task: TaskResults, shown: pl.DataFrame, sizes: list[int], marked: int) -> list[Trace]:
    """Of several seeds' picks the middle one is marked, since their mean may never have been evaluated."""
    is_divided = pl.col("language").is_in(shown.drop_nulls("seed")["language"].implode())
    middles = (
        _in_rows(task.counted.drop_nulls("value").with_columns(pl.when(is_divided).then("seed")), shown)
        .group_by("policy", "language", "seed", "name", maintain_order=True)
        .agg(epoch=pl.coalesce("epoch", "asked_epoch").quantile(0.5, "lower").round(2), seeds=pl.len())
    )
    traces, outline = [], {"color": "#ffffff", "width": 0.7}
    for at, (policy, look) in enumerate(task.looks.items()):
        rows = middles.filter(pl.col("policy") == policy).drop("policy")
        if rows.is_empty():
            traces.append(style.not_drawn(look, "no score"))
            continue
        trace = {
            "mode": "markers",
            "name": style.text(look.name),
            "visible": at < marked or "legendonly",
            "x": rows["epoch"].to_list(),
            "y": [style.text(name) for name in rows["name"]],
            "marker": {"color": look.colour, "symbol": look.symbol, "size": sizes[at], "line": outline},
            "hovertext": [
                style.hover(
                    name,
                    f"{look.name}: {task.unit} {epoch_text(epoch)}",
                    f"the middle of {seeds} seeds" * (seeds > 1),
                )
                for name, epoch, seeds in rows.select("name", "epoch", "seeds").rows()
            ],
            # The page marks the pair that is chosen in it.
            "meta": _opens(rows) | ({"policy": at, "sizes": sizes[:2]} if marked < len(task.looks) else {}),
        }
        traces.append(trace)
    return traces
