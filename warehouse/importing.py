"""`replay import`: logs, exports and other warehouses, all in one transaction."""

import codecs
import os
import shlex
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from .database import opening
from .database.records import read_tasks, require_task
from .directions import stated_directions
from .errors import ReplayError
from .exchange.files import is_export
from .exchange.load import load_file
from .exchange.merge import Merge
from .importers import task_facts
from .importers.formats import searched_for
from .importers.logs import LogImport
from .importers.next_step import next_command
from .importers.paths import find
from .importers.restarts import RESTARTS
from .storage.layout import Location, locate
from .summary import ImportSummary

BUNDLED = Path(__file__).parent / "bundled"
BUNDLED_STUDIES = BUNDLED.with_name("bundled_studies")
# The tables are written as they arrive, so DuckDB has no need to keep them in memory too.
_FRUGAL = "SET memory_limit = '512MB'; SET threads = 2"

Source = str | os.PathLike[str]


class _DryRun(Exception):
    """Leaves the transaction without committing it."""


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
) -> ImportSummary:
    """Import files, folders and globs: training logs, exports, or other warehouses. All go in, or none.

    The arguments are the options of `replay import`; `mapping` is `--map`. With no paths, this only states
    directions, the rule or `shared_model` for `task`.
    """
    sources = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    directions = stated_directions(higher_is_better, lower_is_better)
    parsed_rule = None if rule is None else task_facts.parse_rule(rule)
    labels = _labels(task=task, language=language, seed=seed, phase=phase, config=config)
    _check_options(unit, encoding, restarts)
    sources += _bundles(bundled, [bundled_study] if isinstance(bundled_study, str) else bundled_study)
    if not sources and not directions and parsed_rule is None and shared_model is None:
        raise ReplayError("Name the files or folders to import, or pass --bundled.")

    files, others, top = find(sources)
    exports = dict.fromkeys(filter(is_export, files))
    if sources and not files and not others:
        raise ReplayError(
            f"Found no logs in {', '.join(map(str, sources))}. Folders are searched for "
            f"{', '.join(searched_for())}; name any other file itself."
        )
    if (exports or others) and (layout or mapping or labels.keys() - {"task"}):
        raise ReplayError("An export or a warehouse brings its own labels. Only --task can rename it.")
    summary = ImportSummary(dry_run)
    logs = LogImport(summary, labels, layout, mapping or {}, encoding)
    logs.read({path: named for path, named in files.items() if path not in exports}, top)

    root = locate(warehouse) if sources else opening.require(warehouse)
    with ExitStack() as stack:
        if dry_run and not opening.exists(root):
            root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="replay-dry-run-")))
        merge = stack.enter_context(Merge(root, others, labels.get("task"), summary, replace=replace))
        try:
            with opening.changing(root) as (db, change):
                db.execute(_FRUGAL)
                merge.load(db)
                renamed: dict[str, str] = {}
                for path in exports:
                    load_file(db, root, path, summary, labels.get("task"), renamed, replace=replace)
                    summary.note_source("export file", {}, [])
                logs.store(db, root, unit, replace=replace, shared_model=shared_model, restarts=restarts)
                tasks = list(dict.fromkeys(key.task for key in summary.runs))
                if not sources:
                    tasks = [require_task(db, task).task] if task else list(read_tasks(db))
                if parsed_rule and not sources and len(tasks) > 1:
                    raise ReplayError(f"Say with --task which task had that rule: {', '.join(tasks)}.")
                if shared_model is not None and not sources and len(tasks) > 1:
                    raise ReplayError(f"Say with --task which task is meant: {', '.join(tasks)}.")
                task_facts.state_directions(db, tasks, directions)
                for name in tasks:
                    if parsed_rule:
                        task_facts.state_rule(db, name, parsed_rule)
                    if shared_model is not None:
                        task_facts.state_shared_model(db, name, shared_model)
                    task_facts.warn_of_lookalikes(db, name)
                    task_facts.warn_of_numbering(db, name)
                    summary.note_task(name, task_facts.describe(db, name))
                if sources and tasks and not dry_run and (command := next_command(db, tasks[0])):
                    summary.next_command = command + (
                        f" -w {shlex.quote(str(warehouse))}" if warehouse else ""
                    )
                if dry_run:
                    raise _DryRun
                merge.move_in(db, change)
        except _DryRun:
            pass
    return summary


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


def _labels(**given: str | int | None) -> dict[str, str]:
    labels = {role: str(label).strip() for role, label in given.items() if label is not None}
    if empty := [role for role, label in labels.items() if not label]:
        raise ReplayError(f"The {empty[0]} is empty. Give it a name, or leave the option out.")
    return labels


def _check_options(unit: str | None, encoding: str | None, restarts: str | None) -> None:
    if restarts not in (None, *RESTARTS):
        raise ReplayError(f"Restarts are {' or '.join(RESTARTS)}, not {restarts!r}.")
    if unit not in (None, "epoch", "step"):
        raise ReplayError(f"The unit is epoch or step, not {unit!r}.")
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise ReplayError(f"There is no encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
