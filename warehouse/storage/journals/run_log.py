"""One run's own files: its lock, its journal and its checkpoints. Nothing here opens DuckDB."""

import logging
import os
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, Self

from filelock import FileLock, Timeout

from ...errors import RunBusy
from ...keys import RunKey
from ...wording import counted
from ..changes import commit_lock
from ..checkpoints import CheckpointStore, Frame, Snapshot
from ..files import sync
from ..layout import RUN_JOURNAL, replaced_folder, run_folder
from ..saved_files import SavedFile
from . import combination_log, lines
from .lines import Event

log = logging.getLogger(__name__)

Scores = Mapping[str, Mapping[str, float]]  # split -> metric -> value

_RUN_LOCK = "run.lock"
# Long enough to outlast someone who only looks whether the run is busy.
_LOCK_PATIENCE_SECONDS = 0.5


class ExampleRow(NamedTuple):
    source: str
    answers: Sequence[str]
    copies: int = 1


@dataclass
class RunHistory:
    """What a run's journal adds up to."""

    status: str | None = None
    provenance: dict[str, Any] = field(default_factory=dict)
    last_epoch: int | None = None
    model: dict[str, Any] | None = None  # what our trainers need to rebuild the network
    scores: dict[int, dict[tuple[str, str], float]] = field(default_factory=dict)  # epoch -> (split, metric)
    frames: dict[int, Frame] = field(default_factory=dict)
    had_weights: set[int] = field(default_factory=set)  # the epochs that have or had a frame
    outcomes: dict[int, dict[str, int]] = field(default_factory=dict)  # epoch -> split -> the hash of bits
    names: dict[int, tuple[str, str | None]] = field(default_factory=dict)  # a user's file, and its hash
    examples: dict[str, list[ExampleRow]] = field(default_factory=dict)
    predictions: dict[str, dict[int, str]] = field(default_factory=dict)  # split -> example -> the latest
    predicted_at: dict[str, int] = field(default_factory=dict)  # split -> the epoch of those
    predicted: dict[int, dict[str, int]] = field(default_factory=dict)  # epoch -> split -> the texts' hash

    @classmethod
    def read(cls, folder: Path) -> "RunHistory":
        events: list[Event] = []
        for event in lines.read_events(folder / RUN_JOURNAL):
            if event["event"] == "rewind":
                events = [e for e in events if e["event"] != "epoch" or e["epoch"] < event["epoch"]]
            events.append(event)
        history = cls()
        for event in events:
            history.apply(event)
        return history

    def curve(self, split: str, metric: str) -> dict[int, float]:
        """Epoch -> value, in order."""
        key = split, metric
        return {epoch: scores[key] for epoch, scores in sorted(self.scores.items()) if key in scores}

    def before(self, epoch: int) -> int | None:
        """The evaluation just before this one."""
        if self.last_epoch is None or self.last_epoch < epoch:
            return self.last_epoch
        return max((at for at in self.scores if at < epoch), default=None)

    def apply(self, event: Event) -> None:
        match event["event"]:
            case "start" | "status":
                self.status = event.get("status", "running")
                self.provenance |= event["provenance"]
                self.model = event.get("model") or self.model
            case "examples":
                rows = [ExampleRow(row["source"], row["answers"], row["copies"]) for row in event["examples"]]
                self.examples[event["split"]] = rows
            case "epoch":
                if self.last_epoch is None or event["epoch"] > self.last_epoch:
                    self.last_epoch = event["epoch"]
                scores = self.scores.setdefault(event["epoch"], {})
                scores |= {(score["split"], score["metric"]): score["value"] for score in event["scores"]}
                for change in event["changes"]:
                    changed = zip(change["examples"], change["predictions"], strict=True)
                    self.predictions.setdefault(change["split"], {}).update(changed)
                    self.predicted_at[change["split"]] = event["epoch"]
                    said = hash(tuple(change["predictions"]))
                    self.predicted.setdefault(event["epoch"], {})[change["split"]] = said
                for split in event["outcomes"]:
                    self.outcomes.setdefault(event["epoch"], {})[split["split"]] = hash(split["bits"])
                if name := event.get("checkpoint_name"):
                    self.names[event["epoch"]] = name, (event.get("saved") or {}).get("sha256")
                if event["frame"]:
                    self.frames[event["epoch"]] = Frame(**event["frame"])
                    self.had_weights.add(event["epoch"])
            case "rewind":
                self._keep([frame for frame in self.frames.values() if frame.epoch < event["epoch"]])
            case "checkpoints":
                self._keep([Frame(**frame) for frame in event["frames"]])

    def _keep(self, frames: list[Frame]) -> None:
        # In place: the checkpoint store holds the same dictionary.
        self.frames.clear()
        self.frames.update((frame.epoch, frame) for frame in frames)


def copy_folder(folder: Path, target: Path, *, link: bool = False) -> None:
    """Writable copies, even from a read-only warehouse. With `link`, files that never change take no room."""
    for path in folder.rglob("*"):
        if path.is_file() and path.suffix not in (".lock", ".partial"):
            copy = target / path.relative_to(folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if link and path.name != RUN_JOURNAL:
                with suppress(OSError):  # Not every file system has links.
                    os.link(path, copy)
            if not copy.exists():
                shutil.copyfile(path, copy)
    for path in (*target.rglob("*"), target) if link else ():
        sync(path)


def is_busy(root: Path, key: RunKey) -> bool:
    """Whether a live process is recording the run."""
    return is_locked(run_folder(root, key))


def is_locked(folder: Path) -> bool:
    if not (folder / _RUN_LOCK).exists():
        return False
    try:
        with FileLock(folder / _RUN_LOCK, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return False  # A read-only warehouse has no writers.


class RunLog:
    """The only writer of one run, for as long as it is open. The system frees the lock if we die."""

    def __init__(self, root: Path, key: RunKey) -> None:
        self._root, self.key = root, key
        self.folder = run_folder(root, key)
        self._lock = FileLock(self.folder / _RUN_LOCK, thread_local=False)
        deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
        while not self._try_to_lock():
            if time.monotonic() >= deadline:
                raise RunBusy(f"Another process is recording {key}. Wait for it, or use another seed.")
            time.sleep(0.05)
        try:
            self._journal = lines.JournalWriter(self.folder / RUN_JOURNAL)
            self._load()
        except BaseException:
            self._lock.release()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._journal.close()
        self._lock.release()

    def start(
        self,
        origin: str,
        provenance: Mapping[str, Any],
        *,
        unit: str = "epoch",
        higher_is_better: Mapping[str, bool] | None = None,
        model: Mapping[str, Any] | None = None,
        hyperparameters: Mapping[str, Any] | None = None,
    ) -> None:
        """Mark the run as running. A new run's first event."""
        if self.history.status is None:
            combination_log.forget_unmarked(self._root, self.key)
        directions = dict(higher_is_better or {})
        self._append(
            "start",
            key=self.key,
            origin=origin,
            provenance=provenance,
            unit=unit,
            higher_is_better=directions,
            model=model,
            hyperparameters=dict(hyperparameters or {}),
        )

    def mark_untrained(self, epoch: int) -> None:
        """Say that this evaluation was made before any training."""
        self._append("untrained", epoch=epoch)

    def finish(
        self, status: str, error: str | None = None, provenance: Mapping[str, Any] | None = None
    ) -> None:
        self._append("status", status=status, error=error, provenance=provenance or {})

    def add_examples(self, split: str, rows: Sequence[ExampleRow]) -> None:
        """Store a split's examples, unless they are there already."""
        if split not in self.history.examples:
            numbered = [
                {"example": at, **row._asdict()} for at, row in zip(_offsets(rows), rows, strict=True)
            ]
            self._append("examples", split=split, examples=numbered)

    def add_epoch(
        self,
        epoch: int,
        scores: Scores,
        *,
        predictions: Mapping[str, Sequence[str]] | None = None,
        probabilities: Mapping[str, Sequence[Sequence[float]] | None] | None = None,
        changes_only: bool = True,
        outcomes: Mapping[str, Iterable[bool]] | None = None,
        snapshot: Snapshot | None = None,
        checkpoint_name: str | None = None,
        saved: SavedFile | None = None,
    ) -> None:
        """Record one epoch, whole or not at all. A split's predictions come once an epoch.

        A sweep's are stored where they change, if they follow those of the evaluation just before. Otherwise
        all are stored, as a recorder's are, so that an epoch between can be scored later.
        """
        bits = {split: as_bits(values) for split, values in (outcomes or {}).items()}
        changes: list[dict[str, Any]] = []
        for split, predicted in (predictions or {}).items():
            rows = self.history.examples[split]
            follows = changes_only and self.history.predicted_at.get(split) == self.history.before(epoch)
            latest = self.history.predictions.get(split, {}) if follows else {}
            bits[split] = "".join(
                ("1" if text in row.answers else "0") * row.copies
                for row, text in zip(rows, predicted, strict=True)
            )
            changed = {
                at: text for at, text in zip(_offsets(rows), predicted, strict=True) if latest.get(at) != text
            }
            changes.append({"split": split, "examples": list(changed), "predictions": list(changed.values())})
            if chances := (probabilities or {}).get(split):
                changes[-1]["probabilities"] = chances
        self._append(
            "epoch",
            epoch=epoch,
            scores=[
                {"split": split, "metric": metric, "value": value}
                for split, metrics in scores.items()
                for metric, value in metrics.items()
            ],
            outcomes=[{"split": split, "bits": text} for split, text in bits.items()],
            changes=changes,
            frame=asdict(self.checkpoints.write(epoch, snapshot)) if snapshot else None,
            checkpoint_name=checkpoint_name,
            saved=saved and saved._asdict(),
        )

    def rewind(self, epoch: int) -> None:
        """Take `epoch` and all after it out of the run. A copy of the folder as it stands keeps them."""
        kept = replaced_folder(self._root, self.key)
        copy_folder(self.folder, kept, link=True)
        later = sorted(at for at in self.history.scores if at >= epoch)
        log.warning(
            "%s goes back to before %d, which sets aside %s (%d to %d). The run as it was is kept in %s, "
            "which you may delete.",
            self.key, epoch, counted(len(later), "evaluation"), later[0], later[-1], kept,
        )  # fmt: skip
        combination_log.forget_unmarked(self._root, self.key, epoch)
        self._append("rewind", epoch=epoch)
        self._load()
        self.checkpoints.remove_unindexed()

    def keep_checkpoints(self, frames: Iterable[Frame]) -> None:
        """These become the run's only checkpoints."""
        self._append("checkpoints", frames=[asdict(frame) for frame in frames])
        self.checkpoints.remove_unindexed()

    def _try_to_lock(self) -> bool:
        # A change to this folder either is complete by now, or will see that the run is busy.
        with commit_lock(self._root), suppress(Timeout):
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=0)
        return self._lock.is_locked

    def _load(self) -> None:
        self.history = RunHistory.read(self.folder)
        self.checkpoints = CheckpointStore(self.folder, self.history.frames)

    def _append(self, kind: str, **fields: Any) -> None:
        event = {"event": kind, **fields}
        self._journal.append(event)
        self.history.apply(event)


def as_bits(outcomes: Iterable[bool]) -> str:
    return "".join("1" if right else "0" for right in outcomes)


def _offsets(rows: Sequence[ExampleRow]) -> list[int]:
    return list(accumulate((row.copies for row in rows), initial=0))[:-1]
