"""How a run ended, and what else its logs tell of how it was trained."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from ...run_facts import Ending, RunFacts
from ..curves import History
from ..log import Run
from ..points import FINAL

UNFINISHED = (
    "Runs whose logs stop before their training ended are stored as interrupted, and comparisons leave them "
    "out. Import their logs again later, or if they did end, pass --ended budget or --ended dev-rule"
)
_EPOCHS = re.compile(r"(.*\.)?((max|num|n|num_train)_)?epochs")
_STATED = "ending_stated"  # In the provenance: the user overruled the logs.


class State(NamedTuple):
    status: str
    provenance: dict[str, Any]


def end_of(history: History) -> int:
    ends = (curve.at[-1] for (split, _), curve in history.curves.items() if not split.startswith(FINAL))
    return int(max(ends, default=0))


def state_of(
    run: Run, history: History, unit: str, stated: Ending | None, before: State, stored_end: int | None
) -> State:
    """`before` is what is stored of the run. Its ending stands unless these logs go as far, and know one."""
    old, end = RunFacts.of(before.provenance), end_of(history)
    was: Ending | None = old.ended_by if before.status == "complete" else "unfinished"
    ending, budget = run.ending, _budget(run, history, unit) or old.budget
    is_stated = bool(stated)
    if stored_end is not None and end <= stored_end:
        is_stated = is_stated or _STATED in before.provenance
        if is_stated or end < stored_end or not ending or (ending == "finished" and old.ended_by):
            ending, budget = was, old.budget or budget
        end = stored_end
    elif not ending and was == "unfinished" and budget and end < budget:
        ending = was
    if budget is not None and end > budget:  # It was trained on, under a budget that no log gives.
        budget, ending = None, None if ending == "budget" and not is_stated else ending
    if end == budget and not is_stated:
        ending = "budget"
    ending = stated or ending

    schedule = old.schedule
    if any(log.rate_falls or log.facts.rate_is_scheduled for log in run.logs):
        schedule = (end if budget is None else budget) + (unit == "epoch" and _counts_from_zero(history))
    kept_by = (log.facts.kept_by for log in reversed(run.logs))
    starts = [log.facts.started for log in run.logs if log.facts.started]
    facts = old._replace(
        ended_by=ending if ending == "budget" or ending == "dev rule" else None,
        budget=end if stated == "budget" else budget,
        schedule=schedule,
        kept_by=next((metric for metric in kept_by if ("dev", metric) in history.curves), old.kept_by),
        started=old.started or (_in_utc(min(starts)) if starts else None),
    )
    others = {name: value for name, value in before.provenance.items() if name not in (*old._fields, _STATED)}
    provenance = others | facts.as_provenance() | ({_STATED: True} if is_stated else {})
    return State("interrupted" if ending == "unfinished" else "complete", provenance)


def _budget(run: Run, history: History, unit: str) -> int | None:
    stated = (getattr(log.facts.budget, unit) for log in reversed(run.logs))
    if (budget := next((one for one in stated if one is not None), None)) is not None:
        return int(budget)
    lengths = [value for name, value in (run.hyperparameters or {}).items() if _EPOCHS.fullmatch(name)]
    if unit != "epoch" or len(lengths) != 1 or type(lengths[0]) is not int or not 0 < lengths[0] < 2**53:
        return None
    # Only a curve that has every epoch shows how they are numbered.
    curves = history.evaluations.values()
    if any(len(one.at) > 1 and one.at[0] <= 1 and (np.diff(one.at) == 1).all() for one in curves):
        return lengths[0] - _counts_from_zero(history)
    return None


def _counts_from_zero(history: History) -> bool:
    return history.untrained_epoch is None and any(one.at[0] == 0 for one in history.evaluations.values())


def _in_utc(seconds: float) -> str | None:
    try:
        return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
    except (ValueError, OverflowError, OSError):
        return None
