"""Runs that repeat one setting, and that only a logger's or a tracker's own naming tells apart."""

import json
from collections.abc import Container
from dataclasses import replace
from itertools import count

from ...batching import grouped
from ...keys import RunKey
from ..log import Notices, Run
from ..precedence import Proposal, Source
from ..read.hyperparameters import is_replicate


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


def replicates_as_seeds(runs: list[Run]) -> list[Run]:
    """Folders of any name whose settings differ only in a fold or a repeat. Languages may differ in seed."""

    def setting(run: Run) -> object:
        return run.key.language.rpartition("/")[0], json.dumps(run.hyperparameters or {}, sort_keys=True)

    def replicate(run: Run) -> object:
        return tuple(draw for draw in run.draws if is_replicate(draw[0]))

    taken, seeded = {run.key for run in runs}, {}
    free = (run for run in runs if run.labels.source("language") is Source.PATH and not run.origin.seed_below)
    repeated = {run.family for run in runs if run.labels.source("language") is Source.REPEAT}
    for alike in grouped(
        (run for run in free if "language" not in run.stated and run.family not in repeated), setting
    ).values():
        if not 1 < len({run.key.language for run in alike}) == len(set(map(replicate, alike))) == len(alike):
            continue
        for run in alike:
            language = run.key.language.rpartition("/")[0] or "default"
            taken.add(key := with_free_seed(run.key._replace(language=language), taken))
            reason = "only its fold or repeat differs from its neighbours'"
            seeded[run] = replace(
                run,
                labels=run.labels.given_by(
                    Source.FOLDER_NAME, reason, {"language": language, "seed": key.seed}
                ),
            )
    return [seeded.get(run, run) for run in runs]
