"""From what the user asked for to a page or a figure, and on to a file."""

import logging
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

from warehouse.database.opening import reading
from warehouse.database.records import read_tasks
from warehouse.errors import ReplayError
from warehouse.storage.files import write_durably

from ...checkpoints.opening import opened
from ...engine.finding import studies
from ...engine.study import Study
from ...own import report
from ...request import Request
from .. import comparisons, defaults, notices
from . import systems
from .results import Gatherer, Seed, gather_all

log = logging.getLogger(__name__)

File = str | os.PathLike[str]

MAX_POLICIES = 100
_PACKAGES = ("checkpoint-replay", "duckdb", "polars", "scipy", "numpy", "plotly")
_PAGE, _STATIC = (".html", ".htm"), (".pdf", ".svg", ".png")
_REPORT_ENDINGS = ".html, since the report is a web page. With --figure NAME it may be .pdf, .svg or .png."
_FIGURE_ENDINGS = ".pdf, .svg, .png or .html."
# Those of the ACL's style.
_WIDTHS = {"column": "7.7cm", "page": "16cm"}
_PER_INCH = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27}


def write_report(request: Request, output: File) -> Path:
    path = _output_path(output, _PAGE, _REPORT_ENDINGS)
    _refuse_too_many(request)
    with opened(request, defaults=defaults.uncombined) as (db, found):
        replayed = comparisons.replay_all(db, found)
        notices.announce_all(
            request, replayed, comparing=not all(one.study.lacks_test_set for one in replayed)
        )
        replayed = [one for one in replayed if one.picks.height]
        if not replayed:
            raise ReplayError(
                "There are no main runs to report on yet. `replay status` shows what is recorded."
            )
        tasks, answers = gather_all(db, replayed)
        # By default, each task has its own policies.
        shared = [label for label in replayed[0].labels if all(label in one.labels for one in replayed)]
        scored = [defaults.only(one, shared) for one in replayed if not one.study.lacks_test_set]
        ranking = systems.if_rivals(db, scored, tasks[0].thinned)
        wanted = request.tasks or list(read_tasks(db))
    left_out = [name for name in wanted if name not in {task.name for task in tasks}]
    versions = {name: version(name) for name in _PACKAGES} | {"python": platform.python_version()}
    return _save(path, report.page(tasks, answers, left_out, versions, ranking).encode())


def figure(
    request: Request, name: str, seed: Seed = None, output: File | None = None, width: str | None = None
) -> dict[str, Any]:
    """The figure in Plotly's format. It is also written to `output`, as what its ending says."""
    if name not in (names := [*report.FIGURES, report.RANKING]):
        raise ReplayError(f"There is no figure {name!r}. The figures are {', '.join(names)}.")
    if name != "curves" and seed is not None:
        raise ReplayError(f"A seed chooses the runs for the figure curves, not for {name}.")
    if isinstance(seed, str) and seed != "all":
        raise ReplayError(f"The seed is a whole number or all, not {seed!r}.")
    _refuse_too_many(request)
    path = None if output is None else _output_path(output, (*_PAGE, *_STATIC), _FIGURE_ENDINGS)
    is_static = path is not None and path.suffix.lower() in _STATIC
    if width is not None and not is_static:
        raise ReplayError("A width goes with an output that ends in .pdf, .svg or .png.")
    inches = _inches(width or "column")
    if name == report.RANKING:
        try:
            drawn = report.standalone_ranking(systems.of_request(request))
        except report.NothingToShow as reason:
            raise ReplayError(f"Cannot draw {name}. {reason}") from None
    else:
        drawn = _of_one_task(request, name, seed)
    if path is not None and is_static:
        content, warnings = report.static_file(drawn, path.suffix.lower()[1:], inches)
        for warning in warnings:
            log.warning("%s", warning)
        _save(path, content)
    elif path is not None:
        _save(path, report.figure_page(name, drawn).encode())
    return drawn


def _of_one_task(request: Request, name: str, seed: Seed) -> dict[str, Any]:
    if request.combines:
        # Before any combined model is scored.
        with reading(request.warehouse) as db:
            _require_one(studies(db, request))
    with opened(request, defaults=defaults.uncombined) as (db, found):
        _require_one(found)
        [replayed] = comparisons.replay_all(db, found)
        if replayed.picks.is_empty():
            raise ReplayError(f"{replayed.study.task} has no main runs to draw yet.")
        # Curves leave no run out, and take no mean over languages.
        notices.announce_all(request, [replayed], comparing=name != "curves")
        task = Gatherer(db, replayed).for_figure(report.FIGURES[name].needs, seed)
    if name != "curves":
        notices.announce_withheld(task.name, task.comparisons[task.policies[0]].summary)
    for note in task.thinned:
        log.info("%s: %s", task.name, note)
    try:
        return report.standalone(name, task)
    except report.NothingToShow as reason:
        raise ReplayError(f"{task.name}: cannot draw {name}. {reason}") from None


def _require_one(found: list[Study]) -> None:
    if len(found) > 1:
        names = ", ".join(one.task for one in found)
        raise ReplayError(f"A figure shows one task. Choose it with --task (task= in Python): {names}.")


def _inches(width: str) -> float:
    text = str(width).strip().lower()
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *(cm|mm|in|pt)", _WIDTHS.get(text, text))
    if not found or not 2 <= (inches := float(found[1]) / _PER_INCH[found[2]]) <= 20:
        raise ReplayError(
            f"The width is column, page, or 2 to 20 inches in cm, mm, in or pt, such as 12cm. Not {width!r}."
        )
    return inches


def _refuse_too_many(request: Request) -> None:
    if len(request.policies) > MAX_POLICIES:
        raise ReplayError(
            f"That is {len(request.policies):,} policies, and a report shows at most {MAX_POLICIES}. Use a "
            "larger step, or `replay compare`. The report's slider covers the fixed epochs in any case."
        )


def _output_path(output: File, endings: tuple[str, ...], advice: str) -> Path:
    """Checked before any work is done, and so that no file of another kind is overwritten."""
    path = Path(output).expanduser().absolute()
    if path.is_dir():
        raise ReplayError(f"{path} is a folder. Name a file, such as {path / 'report.html'}.")
    if path.suffix.lower() not in endings:
        raise ReplayError(f"{path.name} must end in {advice}")
    return path


def _save(path: Path, content: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_durably(path, content)
    return path
