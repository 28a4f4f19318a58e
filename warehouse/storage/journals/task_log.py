"""A task's journal: all that is stated about the task, its planned runs and where its imported runs lie."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from ...errors import DamagedFile
from ...keys import RunKey
from ..changes import commit_lock
from ..layout import TASK_JOURNAL, task_folder
from ..task_record import TaskRecord
from . import lines
from .lines import Event

# Readers of format 1 ignore a line's version, but refuse an event that they do not know.
HEADER = "format 2"


@dataclass
class TaskHistory:
    """What a task's journal adds up to."""

    task: str | None = None
    record: TaskRecord | None = None
    shared_model: bool = False
    directions: dict[str, bool | None] = field(default_factory=dict)  # None: a metric with no direction yet
    planned: list[RunKey] = field(default_factory=list)
    segments: dict[int, dict[str, str]] = field(default_factory=dict)  # number -> table -> checksum
    has_header: bool = False

    @classmethod
    def read(cls, root: Path, task: str) -> "TaskHistory":
        return cls.at(journal_path(root, task))

    @classmethod
    def at(cls, path: Path) -> "TaskHistory":
        require_sound(path)
        with lines.interpreting(path):
            return cls.of(lines.read_events(path))

    @classmethod
    def of(cls, events: Iterable[Event]) -> "TaskHistory":
        history = cls()
        for event in events:
            history._apply(event)
        return history

    def opening(self, task: str) -> list[Event]:
        """What must come before anything that we add."""
        return [] if self.has_header else [{"event": HEADER, "task": task}]

    def _apply(self, event: Event) -> None:
        self.task = event.get("task", self.task)
        match event["event"]:
            case "task":
                self.record = TaskRecord(
                    **{f.name: event[f.name] for f in fields(TaskRecord) if f.name in event}
                )
                self.shared_model = self.record.shared_model
            case "shared model":
                self.shared_model = True
            case "directions":
                self.directions |= event["higher_is_better"]
            case "plan":
                self.planned += [RunKey(*key) for key in event["runs"]]
            case "segment":
                self.segments[event["number"]] = event["checksums"]
                for number in event["obsolete"]:
                    del self.segments[number]
            case kind if kind == HEADER:
                self.has_header = True
            case _:
                raise lines.unknown(event)


def journal_path(root: Path, task: str) -> Path:
    return task_folder(root, task) / TASK_JOURNAL


def require_sound(path: Path) -> None:
    """Read only up to the damage, it could give a task an old rule, and so change answers."""
    if lines.is_damaged(path, sound := lines.sound_bytes(path)):
        raise DamagedFile(
            f"{path} is damaged after byte {sound}. Restore it from a copy, or move it away and do "
            "without the task's settings, rule and imported runs."
        )


def record_event(record: TaskRecord) -> Event:
    return {"event": "task", **asdict(record)}


@contextmanager
def declaring(root: Path) -> Iterator[None]:
    """Hold this from reading a task until `declare`, so that two sweeps cannot both define it."""
    from filelock import FileLock  # Slow to import, and most reads need no lock.

    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / "tasks.lock"):
        yield


def declare(root: Path, task: TaskRecord, planned: Sequence[RunKey] = ()) -> None:
    """Replace the task's record. Planned runs that do not exist yet appear as pending."""
    plan = [{"event": "plan", "runs": list(planned)}] if planned else []
    state(root, task.task, [record_event(task), *plan])


def state(root: Path, task: str, events: Sequence[Event]) -> None:
    """Add to the journal, which no DuckDB lock can block."""
    with commit_lock(root):
        if events := [*TaskHistory.read(root, task).opening(task), *events]:
            lines.append(journal_path(root, task), events)
