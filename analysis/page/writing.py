"""One HTML file: a template, Plotly, a small viewer, and every view that the viewer can show."""

import base64
import gzip
import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ..figures import costs, curves, differences, fixed_epochs, heat_map
from ..figures.catalog import FIGURES
from ..figures.measures import counted
from ..figures.pairs import Pair
from ..figures.ranking import ranking as ranking_figure
from ..figures.results import NothingToShow, Ranking, TaskResults
from ..figures.style import Figure
from ..verdict import Answer
from . import grids, verdicts

_ASSETS = Path(__file__).parent / "assets"
_UNFIT_FOR_A_NAME = re.compile(r'^[.-]|[\x00-\x20<>:"/\\|?*%]+')
_LONGEST_PART = 48


def page(
    tasks: Sequence[TaskResults],
    answers: Sequence[Answer],
    left_out: Sequence[str],
    versions: Mapping[str, str],
    ranking: Ranking | None,
) -> str:
    """`left_out` names the tasks that could not be replayed. `versions` is the software at work now."""
    views = _Views(tasks, answers)
    if ranking:
        views.add_ranking(ranking)
    content = {
        "policies": views.policies,
        "names": [look.name for look in views.looks.values()],
        "tasks": [_choices(task, views.policies) for task in tasks],
        "views": views.all(),
    }
    # Base64 also keeps whatever a name holds from ending the script element.
    packed = gzip.compress(json.dumps(content, separators=(",", ":"), allow_nan=False).encode(), 5, mtime=0)
    cards = [views.found.get(f"verdict/{at}") for at in range(len(tasks))]
    return _template("report.html").render(
        tasks=tasks,
        answers=answers,
        first_verdicts=[Markup(card["html"] if card else "") for card in cards],
        unit=" or ".join(sorted({task.unit for task in tasks})),
        has_folds=any(task.curves is not None and task.curves["heldout"].count() > 0 for task in tasks),
        left_out=left_out,
        versions=versions,
        written=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        packed=base64.b64encode(packed).decode(),
    )


def figure_page(name: str, figure: Figure) -> str:
    return _template("figure.html").render(name=name, figure=figure)


class _Views:
    """Keys are those that the template's slots name. Tasks and policies go by their position."""

    def __init__(self, tasks: Sequence[TaskResults], answers: Sequence[Answer]) -> None:
        self.tasks = tasks
        self.comparisons = {answer.task: answer.comparisons for answer in answers}
        self.looks = {policy: look for task in tasks for policy, look in task.looks.items()}
        self.policies = list(self.looks)
        self.scored = {at: task for at, task in enumerate(tasks) if not task.lacks_test_set}
        self.found: dict[str, Any] = {}

    def all(self) -> dict[str, Any]:
        for at, task in enumerate(self.tasks):
            self._add_task(at, task)
        for b, baseline in enumerate(self.policies):
            if any(baseline in task.comparisons for task in self.scored.values()):
                self._add_baseline(b, baseline)
        return self.found

    def add_ranking(self, ranked: Ranking) -> None:
        file = _file("+".join(task.name for task in self.tasks), "ranking")
        self._figure("ranking/", file, partial(ranking_figure, ranked))
        self._table("ranks/", file, grids.ranks(ranked))

    def _add_task(self, at: int, task: TaskResults) -> None:
        if at in self.scored:
            self._figure(f"regret/{at}", _file(task.name, "regret"), partial(heat_map.regret, task))
            self.found[f"verdict/{at}"] = {"html": _part("verdict", task, self._opening(task))}
        for name in ("dev-size", "trials", "search-cost", "window"):
            entry = FIGURES[name]
            if entry.needs and getattr(task, entry.needs) is not None:
                self._figure(f"{name}/{at}", _file(task.name, name), partial(entry.draw, task))
        for run in curves.runs(task):
            key = f"{at}/{run.seed}/{run.language}"
            file = _file(task.name, "curves", run.language, f"seed{run.seed}")
            self._figure(f"curves/{key}", file, partial(curves.curves, task, run))
            self.found[f"picks/{key}"] = {"table": grids.picks(task, run)}
        self.found[f"all-picks/{at}"] = {"file": _file(task.name, "picks"), "csv": grids.picks_csv(task)}
        thinned = [*sorted(task.thinned), *differences.thinned(task)]
        if thinned:
            self.found[f"thinned/{at}"] = {"html": _part("thinned", thinned)}
        notes = task.picks.select("policy", "method").drop_nulls().unique(maintain_order=True).rows()
        self.found[f"method/{at}"] = {"html": _part("method", task, notes)}

    def _opening(self, task: TaskResults) -> verdicts.Verdict:
        if len(task.opening) == 1:
            return verdicts.of_policy(task, *task.opening)
        return verdicts.of_pair(Pair(task, *task.opening), self.comparisons[task.name], is_best=True)

    def _add_baseline(self, b: int, baseline: str) -> None:
        tasks = {at: task for at, task in self.scored.items() if baseline in task.comparisons}
        names = "+".join(task.name for task in tasks.values())
        summary = grids.summaries(self.tasks, baseline)
        self._table(f"summary/{b}", _file(names, "summary", "vs", baseline), summary)
        for at, task in tasks.items():
            file = _file(task.name, "cost", "vs", baseline)
            self._figure(f"cost/{at}/{b}", file, partial(costs.cost, task, baseline))
            self._add_slider(f"{at}/{b}", fixed_epochs.Slider(task, baseline))
        for p, policy in enumerate(self.policies):
            pairs = {at: Pair(task, baseline, policy) for at, task in tasks.items() if policy in task.looks}
            if pairs and p != b:
                names = "+".join(pair.task.name for pair in pairs.values())
                for name, table in (("counts", grids.counts), ("means", grids.means)):
                    file = _file(names, name, policy, "vs", baseline)
                    self._table(f"{name}/{b}/{p}", file, table(list(pairs.values())))
                for at, pair in pairs.items():
                    self._add_pair(f"{at}/{b}/{p}", pair)

    def _add_pair(self, key: str, pair: Pair) -> None:
        def file(name: str) -> str:
            return _file(pair.task.name, name, pair.policy, "vs", pair.baseline)

        verdict = verdicts.of_pair(pair, self.comparisons[pair.task.name])
        self.found[f"verdict/{key}"] = {"html": _part("verdict", pair.task, verdict)}
        if pair.summary["runs"]:
            self._figure(f"differences/{key}", file("differences"), partial(differences.differences, pair))
            self._figure(f"epochs/{key}", file("epochs"), partial(differences.epochs, pair))
        self._table(f"languages/{key}", file("languages"), grids.languages(pair))

    def _add_slider(self, key: str, slider: fixed_epochs.Slider) -> None:
        try:
            self.found[f"slider/{key}"] = {
                "labels": slider.labels,
                "start": slider.start,
                "stops": slider.stops,
            }
        except NothingToShow:
            return
        for name, draw in (("fixed-mean", slider.mean), ("fixed-differences", slider.differences)):
            self._figure(f"{name}/{key}", _file(slider.task.name, name, "vs", slider.baseline), draw)

    def _table(self, key: str, file: str, table: grids.Table) -> None:
        self.found[key] = {"file": file, "table": table}

    def _figure(self, key: str, file: str, draw: Callable[[], Figure]) -> None:
        try:
            self.found[key] = {"file": file, "figure": draw()}
        except NothingToShow as reason:
            self.found[key] = {"absent": str(reason)}


def _file(*parts: str) -> str:
    """A saved file's name, which says what it shows, in letters that every system takes."""
    return "-".join(_UNFIT_FOR_A_NAME.sub("_", part)[:_LONGEST_PART] for part in parts)


def _choices(task: TaskResults, policies: list[str]) -> dict[str, Any]:
    """Policies go by their position among those of all tasks."""
    assert task.curves is not None
    seeds: dict[str, list[str]] = {language: [] for language in task.languages}
    for language, seed in task.curves.select("language", "seed").unique(maintain_order=True).rows():
        # As text, because JavaScript would round a large seed.
        seeds[language].append(str(seed))
    # With no baseline, a task is not shown the tables of the others' scores either.
    opening = [None] if task.lacks_test_set else [*map(policies.index, task.opening)]
    return {
        "name": task.name,
        "languages": list(seeds.items()),
        "first_language": task.telling_languages(1)[0],
        "policies": [*map(policies.index, task.policies)],
        "baselines": [*map(policies.index, task.comparisons)] * (not task.lacks_test_set),
        "opening": {"baseline": opening[0], "policy": opening[-1]},
        "compares": len(task.policies) > 1 and not task.lacks_test_set,
    }


def _part(macro: str, *arguments: Any) -> str:
    return str(getattr(_template("parts.html").module, macro)(*arguments))


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"asset": _asset, "plotly_js": _plotly_js, "counted": counted}
    return environment.get_template(name)


def _asset(name: str) -> Markup:
    return Markup((_ASSETS / name).read_text(encoding="utf-8"))


def _plotly_js() -> Markup:
    from plotly.offline import get_plotlyjs

    return Markup(get_plotlyjs())
