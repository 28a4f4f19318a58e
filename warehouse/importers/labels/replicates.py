"""What the saved seeds and folds say: which runs are one draw that was started twice, and which are folds."""

import json
from dataclasses import replace

from ...batching import grouped
from ...errors import ReplayError
from ..log import Notices, Run
from ..precedence import Proposal, Source
from ..read.hyperparameters import is_fold
from ..read.paths import seed_of_fold
from ..runs.resumes import starts_late
from ..runs.rhythm import curve_of
from ..stored import StoredRun
from .folder_names import without_numbers


def without_reruns(runs: list[Run], notices: Notices) -> list[Run]:
    """Of launches with equal settings and an equal, stated seed, one stands. They are not several seeds."""

    def draw(run: Run) -> object:
        is_stated = run.saved_seed is not None or run.origin.seed is not None or "seed" in run.stated
        if not is_stated or "language" in run.labels.stated or not curve_of(run.logs):
            return run
        key = run.key._replace(language=without_numbers(run.key.language))
        # Without saved settings, only a logger's own folders are known to hold one experiment.
        place = None if run.hyperparameters or run.draws else run.family or run
        values = json.dumps(run.hyperparameters or {}, sort_keys=True)
        return key, place, values, run.draws

    def progress(run: Run) -> tuple[bool, float, int]:
        curve = curve_of(run.logs)
        return run.ending != "unfinished", float(curve.clock.max()) if curve else 0, run.logs[-1].order

    standing: dict[Run, Run] = {}
    for alike in grouped(runs, draw).values():
        if len({(run.key, run.tracker_name) for run in alike}) == 1:
            standing |= {run: run for run in alike}
            continue
        kept = max(alike, key=progress)
        _refuse_lost_start(kept, alike)
        # The first may have been stored before the others were trained.
        standing[alike[0]] = replace(kept, labels=alike[0].labels)
        notices[
            "A run was started again with the same seed and settings, and only the launch that got furthest "
            "is kept (--layout can say otherwise). Left out"
        ] += [run.tracker_name or str(run.path) for run in alike if run is not kept]
    return [standing[run] for run in runs if run in standing]


def _refuse_lost_start(kept: Run, alike: list[Run]) -> None:
    for other in alike:
        curve, start = curve_of(kept.logs), curve_of(other.logs)
        if curve and start and starts_late(curve, start):
            raise ReplayError(
                f"{kept.tracker_name or kept.path} starts late, with the seed and settings of "
                f"{other.tracker_name or other.path}. If it resumes that run, import the two with one "
                "--language and --seed."
            )


def with_folds(runs: list[Run], stored: list[StoredRun], notices: Notices) -> list[Run]:
    """A fold has one seed in every config, so that configs compete on the same rows."""
    has_folds = {run.key.language for run in stored if run.provenance.get("is_fold")}
    marked = {run: replace(run, is_fold=True) for run in runs if run.origin.fold is not None}
    for language, own in grouped(runs, lambda run: run.key.language).items():
        folds = {run: fold for run in own if (fold := tuple(v for name, v in run.draws if is_fold(name)))}
        if len(set(folds.values())) < 2 and language not in has_folds:
            continue
        order = sorted(set(folds.values()))
        is_numbered = all(len(fold) == 1 and fold[0].isdecimal() and len(fold[0]) < 3 for fold in order)
        seeded = {
            run: _with_fold(run, int(fold[0]) if is_numbered else order.index(fold), own)
            for run, fold in folds.items()
            if run not in marked
        }
        # With repeats of a fold, the seeds that they have already are the ones that tell them apart.
        is_clear = len({run.key for run in seeded.values()}) == len({run.key for run in seeded})
        marked |= {run: replace(new if is_clear else run, is_fold=True) for run, new in seeded.items()}
    if marked:
        notices["Folds are stored as seeds, and marked as folds"] += [str(run.key) for run in marked.values()]
    return [marked.get(run, run) for run in runs]


def _with_fold(run: Run, fold: int, neighbours: list[Run]) -> Run:
    seed = run.origin.seed
    if seed is None and len({other.saved_seed for other in neighbours}) > 1:
        seed = run.saved_seed
    return run.given(Proposal("seed", seed_of_fold(fold, seed), Source.FOLD, "its fold"))
