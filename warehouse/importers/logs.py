"""Importing a set of log files."""

import logging
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import duckdb
import numpy as np

from ..compatibility import require_unit
from ..database.records import read_directions, read_tasks
from ..errors import ReplayError
from ..keys import RunKey
from ..summary import ImportSummary
from ..wording import some
from . import hyperparameters
from .configs import find_configs, note_unlike_runs
from .copies import drop_copies
from .curves import FINAL, Curve, History, Notices, possible_units, settle
from .files import FileReader
from .joining import join
from .languages import split_by_language
from .names import Vocabulary
from .outside import set_lone_tests_aside, set_validate_calls_aside
from .paths import Layout
from .restarts import read_restarts
from .runs import Labels, LoggedRun
from .schedules import FALLING
from .sessions import join_sittings, join_tracked
from .siblings import make_siblings_seeds, note_siblings_as_languages
from .store import Store
from .tracked import name_languages, number_seeds
from .trials import StoredRun, grouped, stored_runs
from .twins import refuse_superseded, refuse_twins

log = logging.getLogger(__name__)

_PLACES_SHOWN = 3


class LogImport:
    """Reads every file first, so that the warehouse is opened only for logs that are sound."""

    def __init__(
        self, summary: ImportSummary, given: Labels, layout: str | None, mapping: Labels, encoding: str | None
    ) -> None:
        self._summary, self._given, self._encoding = summary, given, encoding
        self._layout = Layout(layout) if layout else None
        self._vocabulary = Vocabulary(mapping)
        self._notices: Notices = defaultdict(list)
        self._hyperparameters = hyperparameters.Reader(self._notices)
        self._runs: list[LoggedRun] = []
        # What the files would have been stored as, had each been taken for a run.
        self._former_tasks: set[str] = set()
        self._former_keys: set[RunKey] = set()
        self._former_files: list[Path] = []

    def read(self, files: dict[Path, bool], top: Path) -> None:
        reader = FileReader(files, top, self._given, self._layout, self._vocabulary, self._encoding)
        logged = [run for runs in reader.read(self._summary) for run in self._described(runs)]
        logged.sort(key=lambda run: run.table.started)
        alone = [run.key for run in logged]
        for run in logged:
            set_validate_calls_aside(run, self._notices)
        untracked = [run for run in logged if not run.table.trial]
        join_sittings(untracked, self._notices)
        join_tracked(logged, self._notices)
        drop_copies([run for run in untracked if run.series and not run.is_left_out], self._notices)
        self._former_files = reader.unread
        self._former_tasks = {key.task for key in alone} | {self._given.get("task", top.name)}
        for run, key in zip(logged, alone, strict=True):
            if run.key != key or run.is_left_out:
                self._former_keys.add(key)
            if run.key != key or run.is_left_out or run.table.own_folders:
                self._former_files.append(run.table.path)
            if run.rate_falls:
                self._notices[FALLING].append(str(run.table.path))
        for pieces in grouped((run for run in logged if not run.is_left_out), lambda run: run.key).values():
            if filled := [run for run in pieces if run.series]:
                filled[0].withdrawn += [one for run in pieces if not run.series for one in run.withdrawn]
                self._runs += filled
        if files and (unused := self._vocabulary.unused()):
            raise ReplayError(
                f"--map names {some(unused)}, which no log has. Check the spelling with --dry-run."
            )

    def _described(self, runs: list[LoggedRun]) -> list[LoggedRun]:
        """The runs of one file, with their hyperparameters."""
        table, saved = runs[0].table, None
        if table.hyperparameters:
            saved = hyperparameters.sorted_out(hyperparameters.flattened(table.hyperparameters), table.trial)
        elif len({run.key.config for run in runs}) == 1:  # One file cannot describe several configs.
            saved = self._hyperparameters.of(table.folder)
        for run in runs:
            if saved:
                run.hyperparameters, run.saved_seed = saved
        return runs

    def store(
        self,
        db: duckdb.DuckDBPyConnection,
        root: Path,
        unit: str | None,
        *,
        replace: bool,
        shared_model: bool | None,
        restarts: str | None,
    ) -> None:
        records = read_tasks(db)
        store = Store(db, root, self._summary, self._notices, replace)
        tasks = {}
        stored = {task: stored_runs(db, task) for task in {run.key.task for run in self._runs}}
        make_siblings_seeds(self._runs, {run.key for runs in stored.values() for run in runs}, self._notices)
        for task, logged in grouped(self._runs, lambda run: run.key.task).items():
            record = records.get(task)
            is_shared = bool(record and record.shared_model) if shared_model is None else shared_model
            tasks[task] = self._labelled(logged, stored[task], restarts, shared_model=is_shared)
            _keep_loader_names(tasks[task], read_directions(db, task))
        if self._former_files:
            current = {run.key for runs in tasks.values() for run in runs}
            refuse_superseded(db, self._former_tasks, current, self._former_keys, self._former_files)
        for task, runs in tasks.items():
            record = records.get(task)
            task_unit = _unit(task, runs, record.unit if record else None, unit)
            histories = self._histories(runs, task_unit, replace=replace)
            split_off = {run.key for run in runs if run.is_split_off}
            named = bool(self._given.keys() & {"language", "seed", "phase"})
            refuse_twins(db, task, histories, self._notices, split_off=split_off, named=named)
            store.add(task, task_unit, histories)
        for what, places in self._notices.items():
            log.warning("%s: %s.", what, some(list(dict.fromkeys(places)), _PLACES_SHOWN))

    def _labelled(
        self, logged: list[LoggedRun], stored: list[StoredRun], restarts: str | None, *, shared_model: bool
    ) -> list[LoggedRun]:
        """The labels that no single file settles: configs, and the languages of a shared model."""
        name_languages(logged)
        find_configs(logged, stored, self._notices)
        number_seeds(logged, self._notices)
        if restarts:
            logged = read_restarts(logged, restarts, self._notices)
        runs = [
            own for run in logged for own in split_by_language(run, self._notices, shared_model=shared_model)
        ]
        note_unlike_runs(runs, stored, self._notices)
        note_siblings_as_languages(runs, stored, self._notices)
        for run in runs:
            set_lone_tests_aside(run, self._notices)
        return runs

    def _histories(self, runs: list[LoggedRun], unit: str, *, replace: bool) -> dict[RunKey, History]:
        histories: dict[RunKey, History] = {}
        for run in runs:
            history = settle(run, unit, self._notices, replace=replace)
            if earlier := histories.get(run.key):
                history = join(run.key, earlier, history, unit, self._notices, replace=replace)
            histories[run.key] = history
        # Only now, since they bear on what is stored, and not on the run's other files.
        for run in runs:
            gone = ((series, Curve(np.ceil(getattr(one, unit)), one.value)) for series, one in run.withdrawn)
            histories[run.key].withdrawn += gone
        for history in histories.values():
            self._note_missing_dev(history)
        return histories

    def _note_missing_dev(self, history: History) -> None:
        splits = sorted({split for split, _ in history.curves} - {"train"})
        if "dev" not in splits:
            hint = f" (if {splits[0]} is the dev set, pass --map {splits[0]}=dev)" if splits else ""
            self._notices[f"There are no dev scores to select on{hint}"].append(history.files[0])


def _keep_loader_names(runs: list[LoggedRun], stored: Collection[str]) -> None:
    """Under a second name, the stored curves would be neither checked nor continued."""
    if any(metric in stored for run in runs for _, metric in run.loader_names.values()):
        for run in runs:
            names = run.loader_names | {
                (FINAL + split, metric): (FINAL + kept[0], kept[1])
                for (split, metric), kept in run.loader_names.items()
            }
            run.series = {names.get(series, series): points for series, points in run.series.items()}
            run.withdrawn = [(names.get(series, series), points) for series, points in run.withdrawn]


def _unit(task: str, runs: list[LoggedRun], stored: str | None, asked: str | None) -> str:
    """Epochs where they tell every run's evaluations apart, else steps. A task has one unit."""
    require_unit(task, stored, asked, "Choose another with --task.")
    unfit: dict[str, Path] = {}
    for run in runs:
        for unit in {"epoch", "step"}.difference(possible_units(run)):
            unfit.setdefault(unit, run.table.path)
    wanted = stored or asked
    for unit in [wanted] if wanted else ["epoch", "step"]:
        if unit not in unfit:
            return unit
    if wanted:
        other = "step" if wanted == "epoch" else "epoch"
        raise ReplayError(
            f"Task {task!r} counts {wanted}s, and {unfit[wanted]} can only be read by {other}. "
            f"Import it into another task, with --task NAME --unit {other}."
        )
    raise ReplayError(
        f"{unfit['step']} can only be read by epoch and {unfit['epoch']} only by step, so they cannot share "
        f"task {task!r}. Import them apart with --task, or put {{task}} in --layout."
    )
