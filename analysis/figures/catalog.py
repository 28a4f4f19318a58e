"""The figures by name, as they stand alone in a notebook or a file."""

from collections.abc import Callable
from typing import NamedTuple

from . import bands, costs, curves, differences, families, fixed_epochs, heat_map, ranking, style
from .pairs import Pair
from .results import NothingToShow, Ranking, TaskResults, spread
from .style import Figure

# The one figure that shows several tasks.
RANKING = "ranking"
_MOST_SLIDER_STEPS = 200


class Entry(NamedTuple):
    title: str
    draw: Callable[[TaskResults], Figure]
    needs: str | None = None  # the optional part of TaskResults that it reads


def _first_pair(task: TaskResults) -> Pair:
    if len(task.policies) < 2:
        raise NothingToShow("It compares two policies. Name a second.")
    return Pair(task, *task.policies[:2])


def _curves(task: TaskResults) -> Figure:
    first, *more = curves.runs(task)
    return bands.bands(task) if more else curves.curves(task, first)


def _slider(task: TaskResults) -> fixed_epochs.Slider:
    return fixed_epochs.Slider(task, task.policies[0])


def _fixed_mean(task: TaskResults) -> Figure:
    figure = _slider(task).mean()
    figure["data"] = [trace for trace in figure["data"] if trace["mode"] != "markers"]
    return figure


def _fixed_differences(task: TaskResults) -> Figure:
    """With Plotly's own slider in place of the page's."""
    slider = _slider(task)
    shown = sorted({slider.start, *spread(range(len(slider.stops)), _MOST_SLIDER_STEPS)})
    steps = [
        {
            "label": str(slider.stops[at]["epoch"]),
            "method": "restyle",
            "args": slider.stops[at]["differences"],
        }
        for at in shown
    ]
    figure = slider.differences()
    figure["layout"]["height"] += 160
    figure["layout"]["sliders"] = [
        {
            "steps": steps,
            "active": shown.index(slider.start),
            "currentvalue": {"prefix": f"{task.unit} "},
            "pad": {"t": 90},
            "ticklen": 0,
            "minorticklen": 0,
        }
    ]
    return figure


FIGURES = {
    "differences": Entry("difference per language", lambda task: differences.differences(_first_pair(task))),
    "epochs": Entry("difference in score and in {unit}s", lambda task: differences.epochs(_first_pair(task))),
    "cost": Entry("score against {unit}s trained", lambda task: costs.cost(task, task.policies[0]), "fixed"),
    "curves": Entry("{run}", _curves, "curves"),
    "fixed-mean": Entry("one fixed {unit} for all", _fixed_mean, "fixed"),
    "fixed-differences": Entry("one fixed {unit} for all, per language", _fixed_differences, "fixed"),
    "regret": Entry("regret by language and {unit}", heat_map.regret, "fixed"),
    "dev-size": Entry("score against dev-set size", costs.dev_size, "dev_sizes"),
    "trials": Entry("expected score against configs tried", families.trials, "searches"),
    "search-cost": Entry("expected score against {unit}s spent", families.search_cost, "searches"),
    "window": Entry("score against checkpoints combined", families.window, "windows"),
}


def standalone(name: str, task: TaskResults) -> Figure:
    """With a title, which in the report is the page's job. Pairs are the second policy against the first."""
    entry = FIGURES[name]
    if task.lacks_test_set and name != "curves":
        raise NothingToShow("The task has no test set, so there is only the figure curves.")
    run = "learning curves"
    if task.curves is not None and task.curves.n_unique(["language", "seed"]) == 1:
        run = f"{task.curves['language'][0]}, seed {task.curves['seed'][0]}"
    title = f"{task.name}: {entry.title.format(unit=task.unit, run=run)}"
    return _titled(entry.draw(task), title + " (dev scores only)" * task.dev_only)


def standalone_ranking(ranked: Ranking) -> Figure:
    return _titled(ranking.ranking(ranked), "Systems under each policy")


def _titled(figure: Figure, title: str) -> Figure:
    layout = figure["layout"]
    layout["title"] = {"text": style.text(title), "x": 0.01, "y": 1, "yanchor": "top", "pad": {"t": 12}}
    layout["margin"]["t"] = 76
    layout["height"] += 64
    return figure
