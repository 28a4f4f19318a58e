"""A task's definition as it travels, and the joining of two definitions under one name."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import duckdb

from ..errors import ReplayError
from ..records import TaskRecord, read_tasks


@dataclass(frozen=True)
class Definition:
    record: TaskRecord
    higher_is_better: dict[str, bool | None]

    @classmethod
    def stored(cls, db: duckdb.DuckDBPyConnection, task: str) -> Self | None:
        record = read_tasks(db).get(task)
        query = "SELECT metric, higher_is_better FROM metrics WHERE task = ? ORDER BY metric"
        return cls(record, dict(db.execute(query, [task]).fetchall())) if record else None

    @classmethod
    def from_json(cls, text: str, task: str) -> Self:
        fields = json.loads(text)
        directions = fields.pop("higher_is_better")
        return cls(TaskRecord(**fields | {"task": task}), directions)

    def to_json(self) -> str:
        return json.dumps(asdict(self.record) | {"higher_is_better": self.higher_is_better})

    def shareable(self, languages: set[str]) -> Self:
        """Without the command, which holds local paths, and with the checksums of these languages only."""
        data = {
            language: checksum for language, checksum in self.record.data.items() if language in languages
        }
        return replace(self, record=replace(self.record, command=None, data=data))

    def store(self, db: duckdb.DuckDBPyConnection) -> None:
        row = asdict(self.record)
        row |= {name: json.dumps(row[name]) for name in ("settings", "data", "versions")}
        db.execute(f"INSERT OR REPLACE INTO tasks ({', '.join(row)}) VALUES (${', $'.join(row)})", row)
        for metric, higher in self.higher_is_better.items():
            db.execute("INSERT OR REPLACE INTO metrics VALUES (?, ?, ?)", [self.record.task, metric, higher])

    def joined(self, other: "Definition", places: tuple[str, str], remedy: str) -> "Definition":
        """One definition for the runs of both. Refuses two that describe different experiments."""
        ours, theirs = self.record, other.record
        if differences := list(_differences(self._binding(other), other._binding(self))):
            lines = [f"  {name}: {a} in {places[0]}, {b} in {places[1]}" for name, a, b in differences]
            raise ReplayError("\n".join([f"Two different tasks are named {ours.task!r}:", *lines, remedy]))
        dev_languages = ours.dev_languages
        if theirs.dev_languages is not None:
            # Sweeps over different languages each take their own for development.
            dev_languages = list(dict.fromkeys([*(ours.dev_languages or []), *theirs.dev_languages]))
        record = replace(
            ours,
            dev_languages=dev_languages,
            data=theirs.data | ours.data,
            versions=theirs.versions | ours.versions,
            command=ours.command or theirs.command,
        )
        return Definition(record, other.higher_is_better | self.higher_is_better | other._known_directions())

    def _known_directions(self) -> dict[str, bool]:
        return {metric: higher for metric, higher in self.higher_is_better.items() if higher is not None}

    def _binding(self, other: "Definition") -> dict[str, Any]:
        """What must be equal in `other`: the settings, unit and rule, and whatever else both have stated."""
        record, known = self.record, other._known_directions()
        return {
            "unit": record.unit,
            # Having no rule is a rule too: `devset` then sees the whole curve.
            "rule": "+".join(str(part) for part in (record.rule_epochs, record.rule_extend) if part)
            or "none",
            "settings": record.settings,
            "data": {name: value for name, value in record.data.items() if name in other.record.data},
            "higher_is_better": {
                name: value for name, value in self._known_directions().items() if name in known
            },
        }


def _differences(
    ours: dict[str, Any], theirs: dict[str, Any], prefix: str = ""
) -> Iterator[tuple[str, str, str]]:
    for name in ours | theirs:
        a, b = ours.get(name), theirs.get(name)
        if isinstance(a, dict) and isinstance(b, dict):
            yield from _differences(a, b, f"{prefix}{name}.")
        elif a != b:
            yield prefix + name, json.dumps(a), json.dumps(b)
