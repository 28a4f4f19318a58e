"""What is said about the tasks of a plan, as they will be once it is written."""

import logging

from ..batching import grouped
from ..storage.task_record import Definition
from ..wording import counted, some
from .labels.folder_names import as_spoken
from .plan import Plan, PlannedRun
from .stored import Stored

log = logging.getLogger(__name__)


def warn_of_tasks(plan: Plan, stored: Stored) -> None:
    by_task = grouped(plan.runs, lambda planned: planned.run.key.task)
    for task, (record, _) in plan.tasks.items():
        runs = by_task.get(task, [])
        _warn_of_lookalikes(
            task, {key.language for key in (*stored.runs(task), *(one.run.key for one in runs))}
        )
        if record.unit == "epoch":
            _warn_of_numbering(task, runs, stored)


def _warn_of_lookalikes(task: str, languages: set[str]) -> None:
    """One language under two labels would count twice, and lend DevLang its own dev set."""
    alike = grouped(sorted(languages), as_spoken)
    for labels in alike.values():
        if len(labels) > 1:
            log.warning(
                "In task %r, %s differ only in letter case, Unicode form or a dot, and count as separate "
                "languages. If they are one, spell them alike and import them under another --task.",
                task,
                " and ".join(map(repr, labels)),
            )


def _warn_of_numbering(task: str, runs: list[PlannedRun], stored: Stored) -> None:
    """Epoch 0 may be the first one trained or the untrained model, so it cannot be renumbered."""
    starts = stored.early_starts(task)
    for planned in runs:
        if planned.outcome != "unchanged":
            history = planned.history
            early = (at for (split, _), one in history.curves.items() if split == "dev" for at in one.at[:2])
            starts[planned.run.key] = min((at for at in early if at != history.untrained_epoch), default=None)
    from_zero, from_one = ([*starts.values()].count(first) for first in (0, 1))
    if from_zero and from_one:
        log.warning(
            "In task %r, dev scores start at epoch 0 in %s and at epoch 1 in %s. If the logs count "
            "differently, an epoch that passes from one run to another, as DevLang's does, is off by one.",
            task,
            counted(from_zero, "run"),
            counted(from_one, "run"),
        )
    elif from_zero:
        log.info(
            "Task %r starts at epoch 0, and keeps that numbering. Epoch 0 counts as trained, as in Keras "
            "and Lightning, so a budget of 50 epochs (--rule 50) ends at epoch 49.",
            task,
        )


def describe(task: Definition) -> str:
    record, directions = task
    lines = [f"counted in: {record.unit}s"]
    if record.rule:
        lines.append(f"original rule: {record.rule}")
    if record.shared_model:
        lines.append("each seed's languages are scores of one model")
    headings = {
        True: "higher is better",
        False: "lower is better",
        None: "direction unknown (pass --higher-is-better or --lower-is-better)",
    }
    for direction, heading in headings.items():
        if metrics := sorted(metric for metric, higher in directions.items() if higher == direction):
            lines.append(f"{heading}: {some(metrics, 30)}")
    return "\n".join(f"  {line}" for line in lines)
