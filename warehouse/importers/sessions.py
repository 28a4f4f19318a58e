"""A run that was logged in several sittings: which of them resumes which."""

import re
from pathlib import Path

import numpy as np

from ..errors import ReplayError
from .curves import Notices, can_lead, lead_of
from .event_files import tidy_event_files
from .names import plain
from .outside import withdraw
from .pieces import Pieces, curve_of, interval_of, is_due, is_one_evaluation
from .points import Points
from .runs import LoggedRun
from .trials import differing_names, grouped

# How loggers name the folder or file that they make at each start: Lightning, PyTorch, and by the date.
_STAMP = re.compile(
    r"(?<![^/])(version_\d+(?![^/])|[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d|20\d\d-?\d\d-?\d\d[-_T]\d\d([-:]?\d\d){1,2})"
)
# What a user changes in order to resume.
_OF_THE_LENGTH = re.compile(
    r"(.*_)?((max|num|n|total|train)_(epochs?|steps|iters?|time)|epochs|ckpt.*|resume.*)"
)


def join_sittings(runs: list[LoggedRun], notices: Notices) -> None:
    """Give a resumed sitting its run's labels, and take out of the curves what is no part of them."""
    folders = grouped(runs, lambda run: (run.home, run.key, run.table.format))
    for (_, _, format), pieces in folders.items():
        if len(pieces) > 1 and format == "TensorBoard":
            tidy_event_files(pieces, notices)
    sittings = [pieces for pieces in folders.values() if _STAMP.match(_sitting(pieces[0]).name)]
    for run in (run for pieces in sittings for run in pieces if "language" not in run.stated):
        language = run.key.language
        if run.table.zero_is_untrained and run.table.format == "TensorBoard":
            language = re.sub(r"(\d\d_\d\d-\d\d-\d\d)_[^/]*$", r"\1", language)  # transformers adds the host.
        run.siblings = run.key.task, without_stamps(language)
    for siblings in grouped(sittings, _family).values():
        if len(siblings) > 1:
            _chain(sorted(siblings, key=_started), notices)


def join_tracked(runs: list[LoggedRun], notices: Notices) -> None:
    """A script that is started again opens a new MLflow run. Ray Tune resumes a trial in its own log."""
    tracked = (run for run in runs if run.table.format == "MLflow")
    for siblings in grouped(tracked, lambda run: run.key).values():
        if len(siblings) > 1:
            _chain([[run] for run in siblings], notices)


def without_stamps(language: str) -> str:
    return _STAMP.sub("*", language)


def _sitting(run: LoggedRun) -> Path:
    """Its folder, unless the file is named after the time alone, as mmcv's is."""
    return run.table.path if _STAMP.fullmatch(run.table.path.name.partition(".")[0]) else run.home


def _family(pieces: Pieces) -> tuple[object, ...]:
    """Labels that the user gave, or a seed in the path, keep sittings apart."""
    run = pieces[0]
    stated = [label for role, label in run.key._asdict().items() if role in run.stated or role == "seed"]
    return (
        _sitting(run).parent,
        run.table.format,
        re.sub(r"\d+", "", run.table.path.name.partition(".")[0]),
        *stated,
    )


def _started(pieces: Pieces) -> int:
    """`Nov30` sorts after `Dec01`, but an event file's name has the time. Other logs are in order."""
    found = re.search(r"tfevents\.(\d+)", pieces[0].table.path.name)
    return int(found[1]) if found and not pieces[0].home.name.startswith("version_") else 0


def _chain(sittings: list[Pieces], notices: Notices) -> None:
    runs: list[tuple[Pieces, Points]] = []
    curves = [curve_of(pieces) for pieces in sittings]
    starts = {curve.clock[0] for curve in curves if curve and len(curve.line) > 1}
    for pieces, curve in zip(sittings, curves, strict=True):
        is_lone = all(is_one_evaluation(piece) or not lead_of(piece) for piece in pieces)
        resumed = [
            run for run in runs if curve and _continues(curve, run[1]) and _alike(run[0][0], pieces[0])
        ]
        next_up = [run for run in resumed if curve and is_due(curve, run[1])]
        if is_lone and starts and not next_up and not (curve and curve.clock[0] in starts - {0}):
            for piece in pieces:
                piece.is_left_out = True
                notices["Evaluations that lie beside the runs, with no training, are left out"].append(
                    _place(piece)
                )
        elif len(resumed := next_up or resumed) > 1:
            raise _ambiguous(pieces[0], resumed[0][0][-1], resumed[1][0][-1])
        elif resumed and curve:
            earlier = resumed[0][0]
            _resume(earlier, pieces, notices)
            runs = [(own, (curve_of(own) or curve) if own is earlier else old) for own, old in runs]
        elif curve:
            if runs and _starts_late(curve, runs[0][1]):
                what = "A log starts late, and continues none of the runs with its hyperparameters beside it"
                notices[what].append(_place(pieces[0]))
            runs.append((list(pieces), curve))


def _place(run: LoggedRun) -> str:
    return run.table.trial or str(_sitting(run))


def _name(run: LoggedRun) -> str:
    return run.table.trial or _sitting(run).name


def _ambiguous(later: LoggedRun, one: LoggedRun, other: LoggedRun) -> ReplayError:
    advice = (
        "Give each its seed as a parameter in MLflow, as by MlflowClient().log_param(run_id, 'seed', 1)."
        if later.table.trial
        else "Import each run by itself: name its folders or files, and give it a --language and a --seed."
    )
    return ReplayError(
        f"{_place(later)} resumes a run, which may be that of {_name(one)} or of {_name(other)}. {advice}"
    )


def _starts_late(curve: Points, other: Points) -> bool:
    if curve.clock[0] <= other.clock[0]:
        return False
    interval = interval_of(curve if len(curve.line) > 1 else other)
    return bool(curve.clock[0] > interval - (other.clock[0] == 0))


def _continues(curve: Points, earlier: Points) -> bool:
    if not _starts_late(curve, earlier):
        return False
    interval = max(interval_of(earlier), interval_of(curve) if len(curve.line) > 1 else 0)
    # With another batch size, the same step falls in another epoch.
    before, after = earlier.step <= curve.step[0], earlier.step >= curve.step[0]
    at_odds = (before & (earlier.epoch > curve.epoch[0])) | (after & (earlier.epoch < curve.epoch[0]))
    # A crash may cost the log its last evaluation.
    return bool(curve.clock[0] <= earlier.clock.max() + 2 * interval and not at_odds.any())


def _alike(earlier: LoggedRun, later: LoggedRun) -> bool:
    if not (later.table.trial or (earlier.hyperparameters and later.hyperparameters)):
        return True  # They were not saved, whereas a tracker has all that were logged.
    same_seed = earlier.saved_seed == later.saved_seed
    return same_seed and all(
        _OF_THE_LENGTH.fullmatch(plain(name)) for name in differing_names([earlier, later])
    )


def _resume(earlier: Pieces, later: Pieces, notices: Notices) -> None:
    notices["A resumed run is joined to its start"].append(f"{_place(later[0])} (to {_name(earlier[0])})")
    # A test set may have been scored at any step, before or after.
    timed = [points for piece in later for name, points in piece.series.items() if can_lead(name)]
    # Dev scores may go by epochs alone, beside training scores that have steps too.
    unit = "epoch" if any(np.isnan(points.step[0]) for points in timed) else "step"
    start = np.nanmin([getattr(points, unit)[0] for points in timed])
    for piece in earlier:
        if withdraw(piece, start, unit):
            notices["What a resume went back over is left out"].append(str(piece.table.path))
    for piece in later:
        piece.adopt(earlier[0])
    earlier += later
