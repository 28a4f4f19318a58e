"""Finding a search among runs whose hyperparameters differ, and naming its configs."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from ...batching import grouped
from ...errors import ReplayError
from ...keys import RunKey
from ...wording import some
from ..log import Notices, Run
from ..precedence import Proposal, Source
from ..read.hyperparameters import differing_names, spelled
from ..stored import StoredRun
from .config_folders import without_configs
from .seeds import with_free_seed

# As 0.1 * 3 leaves it. Only the name is tidied, and the hyperparameters keep every digit.
_DUSTY = re.compile(r"(?<==)-?\d+\.(?=\d{14})\d*(?:0{8}|9{8})\d{1,3}(?:e-\d+)?(?=,|$)")
_LONGEST_NAME = 60


def with_configs(runs: list[Run], stored: list[StoredRun], notices: Notices) -> list[Run]:
    """Give the runs of one task that have no config one, where their hyperparameters call for it."""
    free = [run for run in runs if not run.key.config]
    known = [run for run in stored if run.key.config and run.hyperparameters is not None]
    described = [run for run in free if run.hyperparameters is not None]
    languages = without_configs(described, stored, notices)
    searches = grouped(described, lambda run: languages[run.key.language])
    earlier = grouped(known, lambda run: run.key.language)
    varied = {
        name
        for language in searches.keys() | earlier.keys()
        for name in differing_names([*searches.get(language, []), *earlier.get(language, [])])
    }
    # One language's search makes configs of all, so that equal runs get equal names.
    searched = any(language in earlier or _is_search(own) for language, own in searches.items())
    if searched:
        _refuse_undescribed(free, described)
        trials = _as_trials(described, languages, known, sorted(varied), notices)
        runs = [trials.get(run, run) for run in runs]
    for run in runs:
        if not run.key.config and run.origin.trial and "seed" not in run.stated:
            notices[
                "Trials are read as seeds. If they differ in hyperparameters, make them configs with a "
                "layout such as --layout '{language}/trial_{config}/*'"
            ].append(str(run.path))
    return runs


def _is_search(runs: list[Run]) -> bool:
    """Runs that the user has told apart as seeds stay seeds."""
    if all("seed" in run.stated for run in runs):
        return any(map(differing_names, grouped(runs, lambda run: run.key).values()))
    return bool(differing_names(runs))


def _refuse_undescribed(runs: list[Run], trials: list[Run]) -> None:
    beside = {run.home.parent for run in trials}
    for run in runs:
        if run.hyperparameters is None and run.home.parent in beside:
            raise ReplayError(
                f"{run.path} has no hyperparameters that can be read, and the runs beside it are "
                "configs of a search. Give it an hparams.json, or name the configs by their folders, as in "
                "--layout '{language}/{config}/*'."
            )


def _as_trials(
    trials: list[Run],
    languages: dict[str, str],
    known: list[StoredRun],
    varied: list[str],
    notices: Notices,
) -> dict[Run, Run]:
    def point(run: Run | StoredRun) -> str:
        values = run.hyperparameters or {}
        return ",".join(f"{name}={spelled(values[name])}" for name in varied if values.get(name) is not None)

    def in_its_language(run: Run) -> Run:
        if (language := languages[run.key.language]) == run.key.language:
            return run
        reason = "its path less the config's folders, or its hyperparameters"
        return run.given(Proposal("language", language, Source.SEARCH, reason))

    # The same folder may hold a run's log in several formats.
    folders = grouped(trials, lambda run: (run.home, run.tracker_name, run.key)).values()
    firsts = _with_seeds([in_its_language(runs[0]) for runs in folders], known, point)
    names = _names(firsts, known, point)
    what = f"Runs that differ in {some(varied, 4)} are read as configs (--layout can say otherwise)"
    notices[what] += names
    reason = f"the task's runs differ in {some(varied, 4)}"
    return {
        run: run.given(*first.labels.chosen.values(), Proposal("config", name, Source.SEARCH, reason))
        for runs, first, name in zip(folders, firsts, names, strict=True)
        for run in runs
    }


def _with_seeds(trials: list[Run], known: list[StoredRun], point: Callable[[Run], str]) -> list[Run]:
    """Configs compete within a seed, so a seed that every trial drew for itself is not the run's."""
    saved = {(run.key.language, run.saved_seed) for run in trials}
    points = {(run.key.language, point(run)) for run in trials}
    use_saved = min(len(saved), len(points)) < len(trials) or any(run.key.seed for run in known)
    taken: set[RunKey] = set()
    seeded = []
    for run in trials:
        seed, reason = run.origin.seed if run.origin.fold is None else run.key.seed, "the path"
        if seed is None and "seed" not in run.stated:
            seed, reason = 0, "the same for every trial, so that they compete"
            if use_saved and run.saved_seed is not None:
                seed, reason = run.saved_seed, "its hyperparameters"
            taken.add(free := with_free_seed(run.key._replace(seed=seed, config=point(run)), taken))
            if free.seed != seed:
                seed, reason = free.seed, "the next that is free, as an earlier run has the same settings"
        seeded.append(run.given(Proposal("seed", seed, Source.SEARCH, reason)))
    return seeded


def _names(trials: list[Run], known: list[StoredRun], point: Callable[[Any], str]) -> list[str]:
    """Equal hyperparameters get one name. Where each seed drew its own, a trial is named after its folder."""
    folders = [run.tracker_name or run.origin.trial or run.home.name for run in trials]
    every: list[Run | StoredRun] = [*known, *trials]
    cells = grouped(every, lambda run: (run.key.language, run.key.seed)).values()
    shared = Counter(found for cell in cells for found in {point(run) for run in cell})
    places = [
        (run.key.language, run.key.seed, run.key.phase, name)
        for run, name in zip(trials, folders, strict=True)
    ]
    names = {point(run): run.key.config for run in known}
    # One point may be in every search, as the defaults often are.
    is_drawn = (
        len(cells) > 1 and len(shared) > max(map(len, cells)) and sum(n > 1 for n in shared.values()) <= 1
    )
    recurring = len(set(folders) | set(names.values())) <= max(map(len, cells))
    if is_drawn and recurring and len(set(places)) == len(places):
        return folders
    stored = {(run.key.language, run.key.seed, point(run)): run.key.config for run in known}
    taken = {run.key.config for run in known}
    for run, folder in zip(trials, folders, strict=True):
        if (found := point(run)) not in names:
            name = _DUSTY.sub(lambda number: f"{float(number[0]):.12g}", found) or "default"
            name = name if len(name) <= _LONGEST_NAME else folder
            if name in taken:
                name += "-" + hashlib.sha256(found.encode()).hexdigest()[:6]
            names[found] = name
            taken.add(name)
    return [stored.get((run.key.language, run.key.seed, point(run)), names[point(run)]) for run in trials]


def note_unlike_runs(runs: list[Run], stored: list[StoredRun], notices: Notices) -> None:
    """Seeds of one config are averaged, and compared with other configs, as if they were trained alike."""
    own = {run.key for run in runs}
    every: list[Run | StoredRun] = [*runs, *(run for run in stored if run.key not in own)]
    described = (run for run in every if run.hyperparameters is not None)
    for (_, config), seeds in grouped(described, lambda run: (run.key.language, run.key.config)).items():
        if (differing := differing_names(seeds)) and config:
            notices[
                "Some configs have other hyperparameters in each seed, as in a random search. tune=dev is "
                "sound, but tune=dev-mean and config= match them only by name"
            ].append(config)
        elif differing:
            notices[
                "Runs are averaged as seeds though they differ in hyperparameters (see {config} in --layout)"
            ] += sorted(differing)
