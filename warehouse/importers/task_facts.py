"""What a log cannot say about its task, and the user can: directions and the original stopping rule."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace

import duckdb

from ..compatibility import require_may_share
from ..database import repository
from ..database.records import read_directions, require_task
from ..errors import ReplayError
from ..wording import counted, some
from .conventions import without_loader
from .names import metric_name

log = logging.getLogger(__name__)

Rule = tuple[int | None, int | None]  # rule_epochs, rule_extend


def parse_rule(text: str | int) -> Rule:
    if str(text).strip().lower() == "none":
        return None, None
    found = re.fullmatch(r"\s*([1-9]\d{0,17})\s*(?:\+\s*([1-9]\d{0,17})\s*)?", str(text))
    if not found:
        raise ReplayError(
            f"Cannot read the rule {text!r}. Write 50 for a budget of 50 epochs, 300+100 for 300 epochs "
            "and then 100 more while the best is fewer than 100 back, or none."
        )
    return int(found[1]), int(found[2]) if found[2] else None


def state_rule(db: duckdb.DuckDBPyConnection, task: str, rule: Rule) -> None:
    record = require_task(db, task)
    if rule != (record.rule_epochs, record.rule_extend) and record.settings:
        raise ReplayError(
            f"Task {task!r} was trained by `replay sweep`, and its rule is the one it ran under."
        )
    repository.set_task(db, replace(record, rule_epochs=rule[0], rule_extend=rule[1]))


def state_shared_model(db: duckdb.DuckDBPyConnection, task: str, shared: bool = True) -> None:
    record = require_task(db, task)
    if shared:
        require_may_share(record)
    repository.set_task(db, replace(record, shared_model=shared))


def state_directions(db: duckdb.DuckDBPyConnection, tasks: list[str], directions: Mapping[str, bool]) -> None:
    stored = [(task, metric) for task in tasks for metric in read_directions(db, task)]
    for name, higher in directions.items():
        matches = [row for row in stored if row[1] == name]
        matches = matches or [row for row in stored if metric_name(row[1]) == metric_name(name)]
        matches = matches or [row for row in stored if row[1] == metric_name(without_loader(name)[0])]
        if not matches:
            known = ", ".join(sorted({metric for _, metric in stored}))
            raise ReplayError(
                f"There is no metric {name!r} to give a direction to. The metrics are: {known}."
            )
        for task, metric in matches:
            repository.set_directions(db, task, {metric: higher})


def warn_of_lookalikes(db: duckdb.DuckDBPyConnection, task: str) -> None:
    """One language under two labels would count twice, and lend DevLang its own dev set."""
    for (labels,) in db.execute(
        """SELECT list(DISTINCT language ORDER BY language) AS labels FROM run_index WHERE task = ?
           GROUP BY lower(nfc_normalize(language)) HAVING len(labels) > 1 ORDER BY labels""",
        [task],
    ).fetchall():
        log.warning(
            "In task %r, %s differ only in letter case or Unicode form, and count as separate languages. "
            "If they are one, spell them alike and import them under another --task.",
            task,
            " and ".join(map(repr, labels)),
        )


def warn_of_numbering(db: duckdb.DuckDBPyConnection, task: str) -> None:
    """Epoch 0 may be the first one trained or the untrained model, so it cannot be renumbered."""
    [(from_zero, from_one)] = db.execute(
        """SELECT count(*) FILTER (first = 0), count(*) FILTER (first = 1) FROM (
               SELECT min(epoch) AS first
               FROM score_values JOIN run_index USING (run_id) JOIN tasks USING (task)
               WHERE task = ? AND unit = 'epoch' AND split = 'dev' AND epoch <= 1
                 AND epoch IS DISTINCT FROM untrained_epoch GROUP BY run_id)""",
        [task],
    ).fetchall()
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
            "Task %r starts at epoch 0, and keeps that numbering. If epoch 0 was trained, as in Keras and "
            "Lightning, a budget of 50 epochs is --rule 49, and `epochs` in a comparison is one too few.",
            task,
        )


def describe(db: duckdb.DuckDBPyConnection, task: str) -> str:
    record = require_task(db, task)
    lines = [f"counted in: {record.unit}s"]
    if record.rule:
        lines.append(f"original rule: {record.rule}")
    if record.shared_model:
        lines.append("each seed's languages are scores of one model")
    directions = read_directions(db, task)
    headings = {
        True: "higher is better",
        False: "lower is better",
        None: "direction unknown (pass --higher-is-better or --lower-is-better)",
    }
    for direction, heading in headings.items():
        if metrics := [metric for metric, higher in directions.items() if higher == direction]:
            lines.append(f"{heading}: {some(metrics, 30)}")
    return "\n".join(f"  {line}" for line in lines)
