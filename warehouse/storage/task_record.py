"""What is stated about a task."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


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
    shared_model: bool = False

    @property
    def rule(self) -> str:
        """As --rule spells it. Empty where there is none."""
        return "+".join(str(part) for part in (self.rule_epochs, self.rule_extend) if part)


class Definition(NamedTuple):
    """All that is stated about a task."""

    record: TaskRecord
    higher_is_better: dict[str, bool | None]
