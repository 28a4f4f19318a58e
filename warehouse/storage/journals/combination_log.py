"""The scores of combined checkpoints: one journal a task, which any process may add to.

Each score names the weights that earned it: by a `mark` over the run's journal, and by the hashes of the
user's `files` that it read. It counts for as long as the run has those weights. Nothing is taken out of the
journal, so a run that is put back finds its scores again.

Scoring again on purpose sets `corrected_at`, and the latest correction wins in every copy.

Where the members lie in several runs, each run holds its own part, with the scores of the whole. The parts
share a digest, which goes on to name the weights of them all: see `digest_of_parts`. So each part is kept,
forgotten and passed on with its run, and the scores count only while every run has its part.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from ...keys import RunKey
from ..changes import Change, commit_lock
from ..layout import COMBINATION_JOURNAL, run_folder, task_folder
from ..saved_files import SavedFile, joint_hash
from . import lines
from .lines import Event
from .marks import mark_of, read_marks

# Where format 2 noted what users' files held.
_FINGERPRINTS = "fingerprints.journal"
WEIGHTS_FOLLOW = "/"  # in the digest of a part


def digest_of_parts(digest: str, parts: Iterable[tuple[str | None, Mapping[int, SavedFile]]]) -> str:
    """From each run's mark and files. Parts that were scored beside other weights do not fit together."""
    named = ";".join(
        ",".join([mark or "", *(f.sha256 or "" for f in files.values())]) for mark, files in parts
    )
    return digest + WEIGHTS_FOLLOW + hashlib.sha256(named.encode()).hexdigest()[:32]


def store_combination(
    root: Path,
    key: RunKey,
    digest: str,
    *,
    method: str,
    epochs: Sequence[int],
    weights: Sequence[float],
    scores: Mapping[str, Mapping[str, float]],
    outcomes: Mapping[str, Iterable[bool]] | None = None,
    mark: str | None = None,
    files: Mapping[int, SavedFile] | None = None,
    corrected_at: float | None = None,
) -> None:
    """Store one combination's scores (split -> metric -> value) durably. Calls for one digest add up."""
    event = {
        "event": "combination",
        "key": key,
        "digest": digest,
        "method": method,
        "epochs": [int(epoch) for epoch in epochs],
        "weights": [float(weight) for weight in weights],
        "mark": mark,
        "files": [{"epoch": epoch, **file._asdict()} for epoch, file in (files or {}).items()],
        "corrected_at": corrected_at,
        "scores": [
            {"split": split, "metric": metric, "value": float(value)}
            for split, metrics in scores.items()
            for metric, value in metrics.items()
        ],
        "outcomes": [
            {"split": split, "bits": bits}
            for split, values in (outcomes or {}).items()
            if (bits := "".join("1" if right else "0" for right in values))
        ],
    }
    with commit_lock(root):
        lines.append(journal_path(root, key.task), [event], all_or_none=True)


def forget_unmarked(root: Path, key: RunKey, from_epoch: int | None = None) -> None:
    """For a run that is trained again. Scores from format 2 cannot tell that by themselves."""
    with commit_lock(root):
        if (path := journal_path(root, key.task)).exists():
            event = {"event": "forget", "key": key, "epoch": from_epoch, "unmarked": True}
            lines.append(path, [event], all_or_none=True)


def add_in(change: Change, path: Path, events: Iterable[Event]) -> None:
    """Add those that say something new, when the change is committed."""
    scorings = _Scorings(path, _sound_events(path))
    if news := [event for event in events if scorings.apply(event)]:
        lines.append_in(change, path, news, all_or_none=True)


def journal_path(root: Path, task: str) -> Path:
    return task_folder(root, task) / COMBINATION_JOURNAL


def read(root: Path, path: Path, hashes: Mapping[tuple[RunKey, int], str]) -> list[Event]:
    """One event for each combination that counts. `hashes` are those noted for users' files, by epoch."""
    marks = cache(lambda key: read_marks(run_folder(root, key)))

    def counts(key: RunKey, scoring: Event) -> bool:
        same_files = (hashes.get((key, f["epoch"]), f["sha256"]) == f["sha256"] for f in scoring["files"])
        return all(same_files) and _agree(scoring["mark"], mark_of(scoring["epochs"], marks(key)))

    counting = {
        (key, scoring["digest"]): scoring
        | {"mark": scoring["mark"] or mark_of(scoring["epochs"], marks(key))}
        for key, scoring in sorted(
            _Scorings(path, _sound_events(path)), key=lambda one: one[1]["corrected_at"]
        )
        if counts(key, scoring)
    }
    return list(counting.values())


def migrate_in(change: Change, path: Path) -> None:
    """Tie the scores of format 2 to the weights that their runs have now."""
    add_in(change, path, read(change.root, path, {}))


class _Scorings:
    """What a journal adds up to: an event for each combination and each set of weights that it has had."""

    def __init__(self, path: Path, events: Iterable[Event]) -> None:
        self._by_run: dict[RunKey, dict[str, list[Event]]] = {}
        self._fingerprints = _fingerprints(path.with_name(_FINGERPRINTS))
        self._corrections: Counter[RunKey] = Counter()  # Format 2 corrected scores by forgetting them.
        with lines.interpreting(path):
            for event in events:
                self.apply(event)

    def __iter__(self) -> Iterator[tuple[RunKey, Event]]:
        return ((key, one) for key, run in self._by_run.items() for alike in run.values() for one in alike)

    def apply(self, event: Event) -> bool:
        """Returns whether it changed anything."""
        key = RunKey(*event["key"])
        run = self._by_run.setdefault(key, {})
        if event["event"] == "combination":
            if event.get("v") == 2 and _is_lora(self._fingerprints.get((key, event["epochs"][-1]))):
                # Format 2 averaged an adapter's factors, which is another model than today's mean.
                event = event | {"method": "factors", "digest": f"factors-{event['digest']}"}
            return self._add(key, run.setdefault(event["digest"], []), event)
        if event["event"] != "forget":
            raise lines.unknown(event)
        if event.get("v") == 2 and event["epoch"] is None:
            self._corrections[key] += 1
        before = sum(map(len, run.values()))
        for alike in run.values():
            alike[:] = [one for one in alike if _outlives(one, event)]
        return sum(map(len, run.values())) < before

    def _add(self, key: RunKey, alike: list[Event], event: Event) -> bool:
        noted = [self._fingerprints[key, at] for at in event["epochs"] if (key, at) in self._fingerprints]
        new: Event = {"mark": None, "files": noted, **event}
        new.pop("v", None)
        old = next((one for one in reversed(alike) if _of_same_weights(one, new)), None)
        if new.get("corrected_at") is None:
            new["corrected_at"] = old["corrected_at"] if old else self._corrections[key]
        if old is None or new["corrected_at"] > old["corrected_at"]:
            alike[:] = [*(one for one in alike if one is not old), new]
            return True
        before = dict(old)
        if new["corrected_at"] == old["corrected_at"]:
            scored = {(score["split"], score["metric"]) for score in old["scores"]}
            judged = {outcomes["split"] for outcomes in old["outcomes"]}
            old |= {
                "mark": old["mark"] or new["mark"],
                "files": old["files"] or new["files"],
                "scores": old["scores"]
                + [s for s in new["scores"] if (s["split"], s["metric"]) not in scored],
                "outcomes": old["outcomes"] + [o for o in new["outcomes"] if o["split"] not in judged],
            }
        return old != before


def _is_lora(file: Event | None) -> bool:
    """An adapter whose config is gone is taken to be of that, the usual kind."""
    if not file or (path := Path(file["path"])).name != "adapter_model.safetensors":
        return False
    with suppress(OSError):
        return b'"LORA"' in path.with_name("adapter_config.json").read_bytes()
    return True


def _outlives(scoring: Event, forget: Event) -> bool:
    is_earlier = forget["epoch"] is not None and max(scoring["epochs"]) < forget["epoch"]
    return is_earlier or bool(forget.get("unmarked") and scoring["mark"])


def _of_same_weights(one: Event, other: Event) -> bool:
    hashes = [[file["sha256"] for file in scoring["files"]] for scoring in (one, other)]
    return _agree(one["mark"], other["mark"]) and _agree(*hashes)


def _agree(one: object, other: object) -> bool:
    return not one or not other or one == other


def _sound_events(path: Path) -> Iterator[Event]:
    """None of a damaged journal: the lines after the damage may have taken back earlier ones."""
    return iter(()) if lines.is_damaged(path, lines.sound_bytes(path)) else lines.read_events(path)


def _fingerprints(path: Path) -> dict[tuple[RunKey, int], Event]:
    found = {}
    for event in lines.read_events(path):
        paths, stamps = zip(*event["files"], strict=True)
        where = paths[0] if len(paths) == 1 else str(Path(paths[0]).parent)
        file = SavedFile(where, ", ".join(stamps), joint_hash(event["hashes"]))
        found[RunKey(*event["key"]), event["epoch"]] = {"epoch": event["epoch"], **file._asdict()}
    return found
