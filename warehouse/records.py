"""Reading what the database says about tasks."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import duckdb

from .errors import ReplayError


@dataclass(frozen=True)
class TaskRecord:
    """A row of the `tasks` table, whose definition explains the fields."""

    task: str
    unit: str = "epoch"
    rule_epochs: int | None = None
    rule_extend: int | None = None
    dev_languages: list[str] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    data: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    command: list[str] | None = None


def read_tasks(db: duckdb.DuckDBPyConnection) -> dict[str, TaskRecord]:
    cursor = db.execute("SELECT * FROM tasks ORDER BY task")
    names = [column[0] for column in cursor.description]
    rows = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
    return {
        row["task"]: TaskRecord(
            **row | {name: json.loads(row[name]) for name in ("settings", "data", "versions")}
        )
        for row in rows
    }


def require_task(db: duckdb.DuckDBPyConnection, task: str) -> TaskRecord:
    tasks = read_tasks(db)
    if not isinstance(task, str):
        raise ReplayError(f"Name one task, not {task!r}. The warehouse has: {', '.join(tasks) or 'none'}.")
    if task not in tasks:
        raise ReplayError(f"There is no task {task!r}. The warehouse has: {', '.join(tasks) or 'none'}.")
    return tasks[task]


def setting_differences(stored: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> list[str]:
    """One line for each setting that differs, nested ones by their dotted names."""
    lines = []
    for name in dict.fromkeys([*stored, *new]):
        old, now = stored.get(name), new.get(name)
        if isinstance(old, Mapping) and isinstance(now, Mapping):
            lines += setting_differences(old, now, f"{prefix}{name}.")
        elif old != now:
            lines.append(f"{prefix}{name}: {json.dumps(old)} in the warehouse, {json.dumps(now)} here")
    return lines
