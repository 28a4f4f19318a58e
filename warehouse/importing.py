"""`replay import`: logs, exports and other warehouses, all in one transaction."""

import logging
import os
import shlex
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import duckdb

from .database import opening
from .database.records import read_tasks, require_task
from .directions import stated_directions
from .errors import ReplayError
from .exchange.files import is_export
from .exchange.load import load_file
from .exchange.merge import Merge
from .importers.labels.rules import label
from .importers.log import Notices
from .importers.next_step import next_command
from .importers.options import Options, parse_ending, parse_rule
from .importers.plan import Plan, make_plan
from .importers.planning.counted_twice import refuse_stored_parts
from .importers.read.files import Reading, read_logs
from .importers.read.formats import searched_for
from .importers.read.paths import find
from .importers.remarks import describe, warn_of_tasks
from .importers.runs.grouping import group
from .importers.stored import Stored
from .importers.write import write
from .storage.layout import Location, locate
from .summary import ImportSummary
from .wording import some

log = logging.getLogger(__name__)

BUNDLED = Path(__file__).parent / "bundled"
BUNDLED_STUDIES = BUNDLED.with_name("bundled_studies")
# The tables are written as they arrive, so DuckDB has no need to keep them in memory too.
_FRUGAL = "SET memory_limit = '512MB'; SET threads = 2"
_PLACES_SHOWN = 3

Source = str | os.PathLike[str]


def import_logs(
    paths: Source | Iterable[Source] = (),
    *,
    warehouse: Location = None,
    task: str | None = None,
    language: str | None = None,
    seed: int | None = None,
    phase: str | None = None,
    config: str | None = None,
    layout: str | None = None,
    mapping: Mapping[str, str] | None = None,
    higher_is_better: str | Iterable[str] = (),
    lower_is_better: str | Iterable[str] = (),
    rule: str | int | None = None,
    shared_model: bool | None = None,
    unit: str | None = None,
    encoding: str | None = None,
    bundled: bool = False,
    replace: bool = False,
    dry_run: bool = False,
    restarts: str | None = None,
    bundled_study: str | Iterable[str] = (),
    ended: str | None = None,
) -> ImportSummary:
    """Import files, folders and globs: training logs, exports, or other warehouses. All go in, or none.

    The arguments are the options of `replay import`; `mapping` is `--map`. With no paths, this only states
    directions, the rule or `shared_model` for `task`.
    """
    sources = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    given = {"task": task, "language": language, "seed": seed, "phase": phase, "config": config}
    options = Options(
        labels={role: str(value).strip() for role, value in given.items() if value is not None},
        layout=layout,
        mapping=mapping or {},
        encoding=encoding,
        restarts=restarts,
        shared_model=shared_model,
        unit=unit,
        directions=stated_directions(higher_is_better, lower_is_better),
        rule=None if rule is None else parse_rule(rule),
        replace=replace,
        dry_run=dry_run,
        ended=None if ended is None else parse_ending(ended),
    )
    sources += _bundles(bundled, [bundled_study] if isinstance(bundled_study, str) else bundled_study)
    if not sources and not options.directions and rule is None and shared_model is None:
        raise ReplayError("Name the files or folders to import, or pass --bundled.")

    files, others, top = find(sources)
    exports = dict.fromkeys(filter(is_export, files))
    if sources and not files and not others:
        raise ReplayError(
            f"Found no logs in {', '.join(map(str, sources))}. Folders are searched for "
            f"{', '.join(searched_for())}; name any other file itself."
        )
    if (exports or others) and (layout or mapping or options.labels.keys() - {"task"}):
        raise ReplayError("An export or a warehouse brings its own labels. Only --task can rename it.")
    if ended is not None and (exports or others or not files):
        raise ReplayError("--ended overrules what logs say. Name the logs of the runs that it is meant for.")
    reading = read_logs({path: named for path, named in files.items() if path not in exports}, top, options)
    grouping = group(reading.logs)

    root = locate(warehouse) if sources else opening.require(warehouse)
    summary, task = _summary_of(reading, dry_run), options.labels.get("task")
    with Merge(root, others, task, summary, replace=replace) as merge, ExitStack() as stack:
        if dry_run:
            # Exports and warehouses are compared with ours as they are loaded, so they need a draft.
            db = stack.enter_context(opening.inspecting(root, as_draft=bool(exports or others)))
        else:
            db, change = stack.enter_context(opening.changing(root))
            db.execute(_FRUGAL)
        merge.load(db)
        renamed: dict[str, str] = {}
        for path in exports:
            load_file(db, root, path, summary, task, renamed, replace=replace)
            summary.note_source("export file", {}, [])

        stored = Stored(db, root)
        labelling = label(grouping.runs, options, stored)
        refuse_stored_parts(labelling.runs, grouping.parts, reading.unread, stored)
        other_tasks = [run.task for run in summary.runs] if sources else _tasks_meant(db, options)
        plan = make_plan(labelling.runs, other_tasks, options, stored)
        _announce(plan, summary, [reading.notices, grouping.notices, labelling.notices, plan.notices])
        warn_of_tasks(plan, stored)
        if not dry_run:
            write(plan, db)
            if sources and plan.tasks and (command := next_command(db, next(iter(plan.tasks)))):
                summary.next_command = command + (f" -w {shlex.quote(str(warehouse))}" if warehouse else "")
            merge.move_in(db, change)
    return summary


def _summary_of(reading: Reading, dry_run: bool) -> ImportSummary:
    summary = ImportSummary(dry_run)
    summary.note_unread(reading.left_out)
    for format, columns, unused in reading.tables:
        summary.note_source(f"{format} file", columns, unused)
    return summary


def _announce(plan: Plan, summary: ImportSummary, notices: list[Notices]) -> None:
    for planned in plan.runs:
        summary.note_run(planned.run.key, planned.outcome, planned.reasons if summary.dry_run else [])
    for task, definition in plan.tasks.items():
        summary.note_task(task, describe(definition))
    for what, places in (notice for of_stage in notices for notice in of_stage.items()):
        log.warning("%s: %s.", what, some(list(dict.fromkeys(places)), _PLACES_SHOWN))


def _tasks_meant(db: duckdb.DuckDBPyConnection, options: Options) -> list[str]:
    """By an import that names no files, and only states something."""
    task = options.labels.get("task")
    tasks = [require_task(db, task).task] if task else list(read_tasks(db))
    if options.rule and len(tasks) > 1:
        raise ReplayError(f"Say with --task which task had that rule: {', '.join(tasks)}.")
    if options.shared_model is not None and len(tasks) > 1:
        raise ReplayError(f"Say with --task which task is meant: {', '.join(tasks)}.")
    return tasks


def _bundles(replication: bool, studies: Iterable[str]) -> list[Path]:
    folders = [BUNDLED] if replication else []
    for name in studies:
        known = {folder.name: folder for folder in sorted(BUNDLED_STUDIES.iterdir()) if folder.is_dir()}
        if (folder := known.get(name.strip().lower())) is None:
            raise ReplayError(f"No study named {name!r} is bundled. Choose from: {', '.join(known)}.")
        folders.append(folder)
    if not all(any(folder.glob("*.parquet")) for folder in folders):
        raise ReplayError("This installation lacks those bundled curves. Install checkpoint-replay again.")
    return folders
