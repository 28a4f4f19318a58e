"""Runs that repeat one setting, and that only a logger's or a tracker's own naming tells apart."""

import json
import re
from collections.abc import Container
from itertools import count

from ...batching import grouped
from ...keys import RunKey
from ..log import Notices, Run
from ..precedence import Proposal, Source
from ..runs.resumes import without_stamps
from ..stored import StoredRun

# Hydra's day and time, Ultralytics's `train2`, YOLOv5's `exp2`, and `run_2`.
_NUMBERED = re.compile(r"(?<![^/])(20\d\d-\d\d-\d\d/\d\d-\d\d-\d\d|(train|exp|run)[-_]?\d+)(?![^/])")


def with_free_seed(key: RunKey, taken: Container[RunKey]) -> RunKey:
    """The key itself if it is free, or else with the next seed that is."""
    return next(free for seed in count(key.seed) if (free := key._replace(seed=seed)) not in taken)


def repeats_as_seeds(runs: list[Run], notices: Notices) -> list[Run]:
    """As languages, `version_0` and `version_1` would pass for independent evidence in a test."""

    def setting(run: Run) -> tuple[object, ...]:
        values = json.dumps(run.hyperparameters or {}, sort_keys=True)
        return run.family, run.key.phase, run.key.config, values

    taken, repeats = {run.key for run in runs}, {}
    stamped = (run for run in runs if run.family and "language" not in run.stated)
    for alike in grouped(stamped, setting).values():
        # The first keeps its labels, which it may have been stored under before the others were trained.
        first = min(alike, key=lambda run: len(run.home.parts))
        reason = f"it starts from the beginning like {first.path}, and has no other hyperparameters"
        for key, own in grouped(alike, lambda run: run.key).items():
            if (key.task, key.language) == (first.key.task, first.key.language):
                continue
            taken.add(free := with_free_seed(first.key._replace(seed=key.seed), taken))
            for run in own:
                source = Source.SEED_TAKEN if "seed" in run.stated else Source.REPEAT
                repeats[run] = run.given(
                    Proposal("task", free.task, Source.REPEAT, "that of the run which it repeats"),
                    Proposal("language", free.language, Source.REPEAT, reason),
                    Proposal("seed", free.seed, source, "the next that is free, for a repeat"),
                )
            notices[
                "Runs that start from the beginning again, with no other hyperparameters saved, are read as "
                "seeds (--layout can say otherwise)"
            ].append(f"{own[0].path} ({free})")
    return [repeats.get(run, run) for run in runs]


def with_tracked_seeds(runs: list[Run], notices: Notices) -> list[Run]:
    """A tracker's runs that are no configs of a search repeat one setting."""
    taken: set[RunKey] = set()
    seeded = {}
    for run in runs:
        if run.tracker_name and not run.key.config and "seed" not in run.stated:
            own = run.key if run.saved_seed is None else run.key._replace(seed=run.saved_seed)
            taken.add(free := with_free_seed(own, taken))
            if free != own:
                reason = "the next that is free, as an earlier run has the same parameters"
                seeded[run] = run.given(Proposal("seed", free.seed, Source.SETTINGS, reason))
                notices["Runs with equal parameters are read as seeds"].append(
                    f"{run.tracker_name} ({free.seed})"
                )
            elif run.saved_seed is not None:
                seeded[run] = run.given(Proposal("seed", own.seed, Source.SETTINGS, "a parameter of the run"))
    return [seeded.get(run, run) for run in runs]


def note_numbered_languages(runs: list[Run], stored: list[StoredRun], notices: Notices) -> None:
    """As where they were imported one by one, or a tool keeps their settings where replay does not look."""
    own = {run.key.language for run in runs if "language" not in run.stated}
    every = sorted(own | {run.key.language for run in stored})
    for names in grouped(every, lambda name: _NUMBERED.sub("*", without_stamps(name))).values():
        if len(names) > 1 and own.intersection(names):
            notices[
                "Folders that differ only in a number or time are read as languages, and count as "
                "independent in a test. If they are runs of one language, import them together under another "
                "--task, with --language NAME --restarts runs"
            ] += names
