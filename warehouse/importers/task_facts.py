"""What a log cannot say about its task, and the user can: directions and the original stopping rule."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

import duckdb

from ..errors import ReplayError
from ..layout import TASK_JOURNAL, task_folder
from ..records import require_task
from ..summary import counted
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


def state_rule(db: duckdb.DuckDBPyConnection, root: Path, task: str, rule: Rule) -> None:
    record = require_task(db, task)
    if rule != (record.rule_epochs, record.rule_extend) and (
        record.settings or (task_folder(root, task) / TASK_JOURNAL).exists()
    ):
        raise ReplayError(
            f"Task {task!r} was trained by `replay sweep`, and its rule is the one it ran under."
        )
    db.execute("UPDATE tasks SET rule_epochs = ?, rule_extend = ? WHERE task = ?", [*rule, task])


def state_directions(db: duckdb.DuckDBPyConnection, tasks: list[str], directions: Mapping[str, bool]) -> None:
    stored = [
        row
        for row in db.execute("SELECT task, metric FROM metrics ORDER BY ALL").fetchall()
        if row[0] in tasks
    ]
    for name, higher in directions.items():
        matches = [row for row in stored if row[1] == name]
        matches = matches or [row for row in stored if metric_name(row[1]) == metric_name(name)]
        if not matches:
            known = ", ".join(sorted({metric for _, metric in stored}))
            raise ReplayError(
                f"There is no metric {name!r} to give a direction to. The metrics are: {known}."
            )
        for task, metric in matches:
            db.execute(
                "UPDATE metrics SET higher_is_better = ? WHERE task = ? AND metric = ?",
                [higher, task, metric],
            )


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
               WHERE task = ? AND unit = 'epoch' AND split = 'dev' AND epoch <= 1 GROUP BY run_id)""",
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
    if record.rule_epochs:
        extension = f"+{record.rule_extend}" if record.rule_extend else ""
        lines.append(f"original rule: {record.rule_epochs}{extension}")
    directions = dict(
        db.execute(
            """SELECT higher_is_better, string_agg(metric, ', ' ORDER BY metric)
               FROM metrics WHERE task = ? GROUP BY ALL""",
            [task],
        ).fetchall()
    )
    headings = {
        True: "higher is better",
        False: "lower is better",
        None: "direction unknown (pass --higher-is-better or --lower-is-better)",
    }
    lines += [
        f"{heading}: {directions[higher]}" for higher, heading in headings.items() if higher in directions
    ]
    return "\n".join(f"  {line}" for line in lines)
