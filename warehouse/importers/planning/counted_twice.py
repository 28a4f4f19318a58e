"""Keeping a log that is stored under other labels from being counted twice."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from ...errors import ReplayError
from ...keys import RunKey
from ...wording import some
from ..curves import Curve, History, is_telling, relate
from ..log import Log, Notices, Run
from ..options import Options
from ..precedence import Source
from ..stored import Stored, StoredRun


def refuse_stored_parts(runs: list[Run], parts: list[Log], unread: list[Path], stored: Stored) -> None:
    """Stop at a run that was imported by itself, and proves to be a part of another run, or none at all."""
    parts = parts + [run.named_by for run in runs if run.labels.source("language") is Source.REPEAT]
    own_keys, planned = {log.labels.key for log in parts}, {run.key for run in runs}
    others = _unmatched({key.task for key in own_keys | planned}, planned, stored) if parts or unread else []
    files = {path.resolve() for path in (*unread, *(log.path for log in parts))} if others else set()
    if stale := [run.key for run in others if run.key in own_keys or set() < _files(run) <= files]:
        drops = (f"`replay drop {shlex.quote(task)}`" for task in sorted({key.task for key in stale}))
        raise ReplayError(
            f"An earlier import stored {some([str(key) for key in stale], 3)} from files that are a part of "
            "another run, or no run at all. Beside the runs that these logs really hold, they would count "
            f"too. Import the logs under another --task, or first run {' and '.join(drops)}. If they are "
            "runs of their own, label them with --layout."
        )


def refuse_stored_logs(
    task: str, histories: Mapping[Run, History], options: Options, stored: Stored, notices: Notices
) -> None:
    """Stop at a new run that is stored already, unless the options ask for it under a second name."""
    new = {run: history for run, history in histories.items() if run.key not in stored.runs(task)}
    others = _unmatched([task], {run.key for run in histories}, stored)
    for run, other in _stored_as(new, others, stored) if new and others else []:
        file = new[run].files[0]
        is_asked = options.labels.keys() & {"language", "seed", "phase"}
        if not is_asked or other.config != run.key.config or _is_split_off(run):
            raise ReplayError(
                f"{file} is already stored as {other}, and would count twice as {run.key}. To read it the "
                "new way, import it under another --task, or first remove the task with `replay drop`. To "
                "keep the stored labels, name them with --layout, as in '{language}/trial_{seed}/*', or "
                "leave a column out with --map config=ignore."
            )
        notices["A log that is stored under other labels now counts twice"].append(f"{file} ({other})")


def _stored_as(
    new: Mapping[Run, History], others: list[StoredRun], stored: Stored
) -> Iterator[tuple[Run, RunKey]]:
    """Equal scores alone prove little, since runs may be deterministic. The file must be the same too, or
    else the labels must have changed in kind, as when seeds become configs: the logs may have been moved."""
    files = {run: {Path(file).resolve() for file in history.files} for run, history in new.items()}
    every_file, kinds = set().union(*files.values()), {bool(run.key.config) for run in new}
    any_split_off = any(map(_is_split_off, new))
    their_files = {other.key: _files(other) for other in others}
    suspects = [
        other
        for other in others
        if any_split_off or kinds - {bool(other.key.config)} or their_files[other.key] & every_file
    ]
    curves = {key: [*history.evaluations.values()] for key, history in stored.histories(suspects).items()}
    by_start = defaultdict(set)  # So that not every pair is compared.
    for key, theirs in curves.items():
        for curve in theirs:
            by_start[_start(curve)].add(key)
    for run, history in new.items():
        ours = [*history.evaluations.values()]
        for key in sorted({key for curve in ours for key in by_start[_start(curve)]}):
            theirs, same_file = curves[key], bool(files[run] & their_files[key])
            other_kind = _is_split_off(run) or bool(run.key.config) != bool(key.config)
            if same_file and other_kind:  # Under another --map, the same file gives other scores besides.
                is_same = any(_among(ours, theirs))
            else:
                # Runs that never learned are alike without being the same.
                learned = any(len(curve.at) == 1 or is_telling(curve.value) for curve in theirs)
                is_same = (same_file or (other_kind and learned)) and (
                    all(_among(ours, theirs)) or all(_among(theirs, ours))
                )
            if is_same:
                yield run, key
                break


def _unmatched(tasks: Iterable[str], planned: Collection[RunKey], stored: Stored) -> list[StoredRun]:
    runs = (run for task in sorted(tasks) for run in stored.runs(task).values())
    return [run for run in runs if run.is_imported and run.key not in planned]


def _files(run: StoredRun) -> set[Path]:
    return {Path(file).resolve() for file in run.provenance.get("files", [])}


def _is_split_off(run: Run) -> bool:
    return run.labels.source("language") is Source.SCORE_NAME


def _start(curve: Curve) -> str:
    return f"{curve.at[0]:.0f} {curve.value[0]:.5g}"


def _among(curves: list[Curve], others: list[Curve]) -> Iterator[bool]:
    """Whether each is one of the others, under any name."""
    for curve in curves:
        yield any(_start(curve) == _start(one) and relate(curve, one).departs_at is None for one in others)
