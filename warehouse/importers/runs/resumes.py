"""A run that was logged over several launches: which of them resumes which."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...batching import grouped
from ...errors import ReplayError
from ..log import Notices, Run
from ..points import Points, can_lead
from ..read.hyperparameters import differing_names
from ..read.names import plain
from ..read.paths import HYDRA_RUN
from .outside_training import cut_at
from .rhythm import curve_of, follows_the_end, interval_of, is_due, is_one_evaluation

# How loggers name the folder or file that they make at each start: Lightning, PyTorch, and by the date.
_STAMP = re.compile(
    r"(?<![^/])(version_\d+(?![^/])|[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d|20\d\d-?\d\d-?\d\d[-_T]\d\d([-:]?\d\d){1,2})"
)
# What a user changes in order to resume.
_OF_THE_LENGTH = re.compile(
    r"(.*_)?((max|num|n|total|train)_(epochs?|steps|iters?|time)|epochs|ckpt.*|resume.*"
    r"|checkpoint(_(name|path|file))?|load_from.*)"
)


def join_resumes(launches: list[Run], notices: Notices) -> list[Run]:
    """A launch that continues a run becomes a part of it. One with no training is left out."""
    runs = []
    for near in grouped(map(_with_family, launches), _neighbourhood).values():
        runs += _chained(sorted(near, key=_started), notices) if len(near) > 1 else near
    return runs


def without_stamps(language: str) -> str:
    return _STAMP.sub("*", language)


def _location(run: Run) -> Path:
    """Its folder, unless the file is named after the time alone."""
    path = run.named_by.path
    return path if _STAMP.fullmatch(path.name.partition(".")[0]) else run.home


def _is_stamped(run: Run) -> bool:
    return not run.tracker_name and bool(_STAMP.match(_location(run).name))


def _with_family(run: Run) -> Run:
    if not _is_stamped(run) or "language" in run.stated:
        return run
    language = run.key.language
    if run.named_by.facts.host_in_folder:
        language = re.sub(r"(\d\d_\d\d-\d\d-\d\d)_[^/]*$", r"\1", language)
    return replace(run, family=(run.key.task, without_stamps(language)))


def _neighbourhood(run: Run) -> object:
    """What launches that may resume each other have in common. Stated labels and seeds keep them apart."""
    log = run.named_by
    if log.facts.resumes_as_new_run:
        return log.format, run.key
    # Hydra makes a folder at each start, which may hold a logger's own.
    place = (_location(run).parent if _is_stamped(run) else _location(run)).as_posix()
    if not _is_stamped(run) and (run.tracker_name or not HYDRA_RUN.search(place)):
        return run
    stated = [label for role, label in run.key._asdict().items() if role in run.stated or role == "seed"]
    name = log.path.name.partition(".")[0]
    return (
        HYDRA_RUN.sub("*", place),
        log.format,
        re.sub(r"\d+", "", name) if _is_stamped(run) else name,
        *stated,
    )


def _started(run: Run) -> int:
    """`Nov30` sorts after `Dec01`. Numbered folders, and logs that give no time, are in order already."""
    return 0 if run.home.name.startswith("version_") else run.named_by.facts.opened_at


def _chained(launches: list[Run], notices: Notices) -> list[Run]:
    runs: list[tuple[Run, Points]] = []
    curves = [curve_of(launch.logs) for launch in launches]
    starts = {curve.clock[0] for curve in curves if curve and len(curve.line) > 1}
    without_curve = []
    previous = None  # the run that the launch before this one trained
    for launch, curve in zip(launches, curves, strict=True):
        is_lone = all(is_one_evaluation(log) or not log.lead for log in launch.logs)
        resumed = [
            n for n, (run, own) in enumerate(runs) if curve and _continues(curve, own) and _alike(run, launch)
        ]
        next_up = [n for n in resumed if curve and is_due(curve, runs[n][1])]
        if is_lone:
            next_up = [n for n in next_up if not follows_the_end(runs[n][0].logs, launch.logs)]
        if is_lone and starts and not next_up and not (curve and curve.clock[0] in starts - {0}):
            what = "Evaluations that lie beside the runs, with no training, are left out"
            notices[what].append(_place(launch))
        elif curve and len(resumed := _likeliest(curve, {n: runs[n] for n in resumed}, previous)) > 1:
            one, other = (_name(runs[n][0]) for n in resumed[:2])
            raise ReplayError(
                f"{_place(launch)} resumes a run, which may be that of {one} or of {other}. "
                f"{launch.named_by.facts.resume_advice}"
            )
        elif resumed and curve:
            run = _resumed(runs[resumed[0]][0], launch, notices)
            runs[resumed[0]] = run, curve_of(run.logs) or curve
            previous = resumed[0]
        elif curve:
            if runs and starts_late(curve, runs[0][1]):
                what = "A log starts late, and continues none of the runs with its hyperparameters beside it"
                notices[what].append(_place(launch))
            previous = len(runs)
            runs.append((launch, curve))
        else:
            without_curve.append(launch)
    return [run.with_logs(run.logs) for run, _ in runs] + without_curve


def _likeliest(curve: Points, runs: dict[int, tuple[Run, Points]], previous: int | None) -> list[int]:
    """A resume starts with the evaluation that was due, or repeats the last if that was never saved."""
    due = [n for n, (_, own) in runs.items() if is_due(curve, own)]
    repeated = [n for n, (_, own) in runs.items() if own.clock.max() == curve.clock[0]]
    if same := [n for n in repeated if runs[n][1].value[-1] == curve.value[0]]:
        return same
    # Where the two readings name different runs, the one that was trained last is taken.
    if due and repeated and [previous] in (due, repeated):
        return due if previous in due else repeated
    return due + repeated if due else list(runs)


def _place(run: Run) -> str:
    return run.tracker_name or str(_location(run))


def _name(run: Run) -> str:
    return run.tracker_name or _location(run).name


def starts_late(curve: Points, other: Points) -> bool:
    if curve.clock[0] <= other.clock[0]:
        return False
    interval = interval_of(curve if len(curve.line) > 1 else other)
    return bool(curve.clock[0] > interval - (other.clock[0] == 0))


def _continues(curve: Points, earlier: Points) -> bool:
    if not starts_late(curve, earlier):
        return False
    interval = max(interval_of(earlier), interval_of(curve) if len(curve.line) > 1 else 0)
    # With another batch size, the same step falls in another epoch.
    before, after = earlier.step <= curve.step[0], earlier.step >= curve.step[0]
    at_odds = (before & (earlier.epoch > curve.epoch[0])) | (after & (earlier.epoch < curve.epoch[0]))
    # A crash may cost the log its last evaluation.
    return bool(curve.clock[0] <= earlier.clock.max() + 2 * interval and not at_odds.any())


def _alike(earlier: Run, later: Run) -> bool:
    if not (later.tracker_name or (earlier.hyperparameters and later.hyperparameters)):
        return True  # They were not saved, whereas a tracker has all that were logged.
    same_seed = earlier.draws == later.draws
    return same_seed and all(
        _OF_THE_LENGTH.fullmatch(plain(name)) for name in differing_names([earlier, later])
    )


def _resumed(earlier: Run, later: Run, notices: Notices) -> Run:
    """Its logs stay in the order of their launches, for the next launch to be compared with."""
    notices["A resumed run is joined to its start"].append(f"{_place(later)} (to {_name(earlier)})")
    # A test set may have been scored at any step, before or after.
    timed = [points for log in later.logs for name, points in log.series.items() if can_lead(name)]
    # Dev scores may go by epochs alone, beside training scores that have steps too.
    unit = "epoch" if any(np.isnan(points.step[0]) for points in timed) else "step"
    start = np.nanmin([getattr(points, unit)[0] for points in timed])
    kept = [cut_at(log, start, unit) for log in earlier.logs]
    for log, cut in zip(earlier.logs, kept, strict=True):
        if len(cut.withdrawn) > len(log.withdrawn):
            notices["What a resume went back over is left out"].append(str(log.path))
    reason = f"{_place(later)} resumes {_name(earlier)}: it starts at {unit} {start:.0f}, with its settings"
    return replace(earlier, logs=(*kept, *later.logs), joins=(*earlier.joins, reason))
