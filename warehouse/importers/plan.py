"""What some runs will become in the warehouse, and why. Once there is a plan, nothing is left to refuse."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..batching import batches, grouped
from ..compatibility import require_hyperparameters
from ..errors import ReplayError
from ..keys import RunKey
from ..run_facts import RunFacts
from ..storage.saved_files import SavedFile
from ..storage.task_record import Definition
from ..summary import Outcome
from .curves import History
from .log import Notices, Run
from .options import Options
from .planning.counted_twice import refuse_stored_logs
from .planning.endings import UNFINISHED, State, end_of, state_of
from .planning.joining import first_change, history_of, join
from .planning.tasks import define_tasks
from .planning.units import unit_of
from .read.hyperparameters import sorted_out
from .runs.outside_training import without_lone_tests
from .stored import Stored, StoredRun

BATCH_SCORES = 1_000_000


@dataclass(frozen=True)
class PlannedRun:
    run: Run
    outcome: Outcome
    history: History  # to be written, unless the run is unchanged
    provenance: dict[str, Any]
    replaces: tuple[int, int] | None = None  # the stored run's id, and the first epoch that changes
    status: str = "complete"
    has_new_scores: bool = True  # Otherwise only its status and provenance are written.

    @property
    def reasons(self) -> list[str]:
        labels = (self.run.labels.chosen[role] for role in RunKey._fields)
        return [
            f"from {', '.join(self.history.files)}",
            *(f"{role} {value}: {reason}" for role, value, _, reason in labels if value != ""),
            *self.run.joins,
            *(["unfinished: its log stops before its training ended"] * (self.status != "complete")),
            *(f"{fact}: {value}" for fact, value in RunFacts.of(self.provenance).as_provenance().items()),
        ]


@dataclass(frozen=True)
class Plan:
    tasks: dict[str, Definition]
    runs: list[PlannedRun]
    notices: Notices


def make_plan(runs: list[Run], other_tasks: list[str], options: Options, stored: Stored) -> Plan:
    """`other_tasks` get no runs from the logs, but what the options state of a task holds for them too."""
    notices: Notices = defaultdict(list)
    planned: list[PlannedRun] = []
    units, metrics = {}, {}
    for task, own in grouped(runs, lambda run: run.key.task).items():
        # Only now is a score known to be lone: among those of its own language and stage.
        own = [run.with_logs(without_lone_tests(log, notices) for log in run.logs) for run in own]
        record = stored.tasks.get(task)
        unit = units[task] = unit_of(task, own, record.unit if record else None, options.unit)
        histories = dict(
            history_of(alike, unit, notices, replace=options.replace)
            for alike in grouped(own, lambda run: run.key).values()
        )
        metrics[task] = {metric for history in histories.values() for _, metric in history.curves}
        refuse_stored_logs(task, histories, options, stored, notices)
        planned += map(_with_fold, _against_stored(histories, unit, options, stored, notices))
    for one in planned:
        if one.status != "complete":
            notices[UNFINISHED].append(str(one.run.key))
    return Plan(define_tasks([*other_tasks, *units], units, metrics, options, stored), planned, notices)


def _with_fold(planned: PlannedRun) -> PlannedRun:
    facts = RunFacts(is_fold=planned.run.is_fold or None)
    return replace(planned, provenance=planned.provenance | facts.as_provenance())


def _against_stored(
    histories: dict[Run, History], unit: str, options: Options, stored: Stored, notices: Notices
) -> Iterator[PlannedRun]:
    for batch in batches({run: history.size for run, history in histories.items()}, BATCH_SCORES):
        known = {run: found for run in batch if (found := stored.runs(run.key.task).get(run.key))}
        for run in known:
            if stored.has_journal(run.key):
                raise ReplayError(
                    f"{run.path} would alter {run.key}, which a sweep or a recorder made. "
                    "Import it under another task, language or seed."
                )
        new = {run: _completed(histories[run], known.get(run), options) for run in batch}
        # An old log must not undo what a later one replaced.
        seen = {run for run in known if not options.replace and _was_imported(new[run], known[run])}
        old = stored.histories([known[run] for run in known if run not in seen])
        ends = stored.ends(known.values())
        for run in batch:
            if run in seen:
                explained = run.with_logs(run.logs, "it was imported before")
                planned = PlannedRun(explained, "unchanged", new[run], known[run].provenance)
            elif run.key in old:
                planned = _joined(run, new[run], known[run], old[run.key], unit, options, notices)
            else:
                saved = {} if options.dry_run else _saved_files(new[run], new[run].files[0], {}, options)
                provenance = _with_import(known[run].provenance if run in known else {}, new[run])
                planned = PlannedRun(run, "added", replace(new[run], saved=saved), provenance)
            yield _with_state(planned, new[run], known.get(run), ends.get(run.key), unit, options)


def _with_state(
    planned: PlannedRun, new: History, known: StoredRun | None, end: int | None, unit: str, options: Options
) -> PlannedRun:
    # --replace starts the list of imports anew.
    is_stored = known and {*known.provenance.get("imports", ())} <= {*planned.provenance.get("imports", ())}
    before = State(known.status if known and is_stored else "complete", planned.provenance)
    if planned.outcome != "unchanged" and end is not None:
        end = min(end, end_of(planned.history)) if is_stored else None  # A resume may have gone back.
    state = state_of(planned.run, new, unit, options.ended, before, end)
    planned = replace(planned, status=state.status, provenance=state.provenance)
    if planned.outcome == "unchanged" and state != before:
        return replace(planned, outcome="updated", has_new_scores=False)
    return planned


def _completed(new: History, known: StoredRun | None, options: Options) -> History:
    """With what is stored about the run, where its logs say nothing."""
    if known is None:
        return new
    if not options.replace:
        task, config = known.key.task, known.key.config
        stated = sorted_out(known.hyperparameters or {}, "").values  # less what no longer counts as one
        require_hyperparameters(task, config, stated, new.hyperparameters or {})
        if new.untrained_epoch is None:
            new = replace(new, untrained_epoch=known.untrained_epoch)
    return replace(new, hyperparameters=new.hyperparameters or known.hyperparameters)


def _says_the_same(new: History, known: StoredRun) -> bool:
    return (new.hyperparameters, new.untrained_epoch) == (known.hyperparameters, known.untrained_epoch)


def _was_imported(new: History, known: StoredRun) -> bool:
    return new.digest() in known.provenance.get("imports", ()) and _says_the_same(new, known)


def _joined(
    run: Run, new: History, known: StoredRun, old: History, unit: str, options: Options, notices: Notices
) -> PlannedRun:
    joined, reason = join(run.key, old, new, unit, notices, replace=options.replace)
    provenance = _with_import({} if joined is new else known.provenance, new)
    changes_from = first_change(old, joined)
    kept = {
        at: old.saved[at]
        for at, name in old.checkpoints.items()
        if at < changes_from and joined.checkpoints.get(at) == name
    }
    joined = replace(joined, files=new.files, saved=_saved_files(joined, new.files[0], kept, options))
    same = joined.digest() == old.digest() and _says_the_same(new, known) and _hashes(joined) == _hashes(old)
    outcome: Outcome = "unchanged" if same else "updated"
    return PlannedRun(
        run.with_logs(run.logs, reason), outcome, joined, provenance, (known.run_id, changes_from)
    )


def _with_import(provenance: dict[str, Any], new: History) -> dict[str, Any]:
    added = {"imports": [new.digest()], "files": [str(Path(file).absolute()) for file in new.files]}
    return provenance | {name: list(dict.fromkeys(provenance.get(name, []) + added[name])) for name in added}


def _saved_files(
    history: History, log: str, kept: dict[int, SavedFile], options: Options
) -> dict[int, SavedFile]:
    """A checkpoint that was imported before keeps its note: its file may be another training's by now."""
    # A log names its checkpoints from the folder where training ran, which it does not name.
    folders = [*Path(log).absolute().parents[:3]] if history.checkpoints else []
    saved = {}
    for at, name in history.checkpoints.items():
        found = kept[at] if at in kept and not options.replace else SavedFile.named(name, folders)
        saved[at] = found if found.sha256 else kept.get(at, found)
    return saved


def _hashes(history: History) -> dict[int, str | None]:
    return {at: saved.sha256 for at, saved in history.saved.items()}
