"""Which runs a sweep needs, given what the warehouse already has."""

import hashlib
import json
import logging
import platform
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from importlib import metadata
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from warehouse.compatibility import join_sweep, require_swept
from warehouse.database import opening
from warehouse.database.records import RunRecord, read_runs, read_tasks
from warehouse.errors import ReplayError
from warehouse.keys import KEY, RunKey, by_key, fold_number
from warehouse.run_facts import FACTS, read_deferred
from warehouse.storage.journals import task_log
from warehouse.storage.task_record import TaskRecord
from warehouse.wording import some

from ..data import folds, overlaps
from ..data.datasets import find_languages, load_dataset
from ..data.readers.locate import expected, split_files
from ..examples import Dataset
from ..spec import TaskSpec
from . import grid

log = logging.getLogger(__name__)

MAX_RUNS = 100_000
_PACKAGES = ("checkpoint-replay", "duckdb", "numpy", "opennmt-py", "torch")


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    root: Path
    spec: TaskSpec
    data_dir: Path
    # The arguments of `replay sweep` that name this task again.
    command: list[str]
    languages: Sequence[str] | None = None
    # None takes the default. Empty skips the selection phase.
    dev_languages: Sequence[str] | None = None
    seeds: Sequence[int] = (1,)
    # `KEY=a,b` strings. Without any, the task's stored configs are trained.
    grid: Sequence[str] = ()
    train_to: int = 0
    device: str = "cpu"
    # None adds no folds, but finishes those that are stored.
    folds: int | None = None
    # The seeds that get them. None stands for all.
    folded_seeds: Collection[int] | None = None
    defer_test: bool = False


class Stored(NamedTuple):
    task: TaskRecord | None
    runs: dict[RunKey, RunRecord]
    unswept: Collection[RunKey] = ()  # the runs that no sweep trained, here or elsewhere
    folds: Mapping[str, int] = {}  # how many each language's training file was dealt into
    # The epochs that lack their deferred test scores, and whether their weights are here.
    deferred: Mapping[RunKey, Mapping[int, bool]] = {}


@dataclass(frozen=True)
class Plan:
    request: Request
    task: TaskRecord
    targets: list[str]
    datasets: dict[str, Dataset]
    configs: dict[str, TaskSpec]
    selection: list[RunKey]
    main: list[RunKey]
    folds: list[RunKey]
    parts: dict[str, list[Dataset]]  # language -> the data of each fold

    @property
    def runs(self) -> list[RunKey]:
        return self.selection + self.main + self.folds


def read_stored(root: Path, task: str) -> Stored:
    if not opening.exists(root):
        return Stored(None, {})
    with opening.reading(root) as db:
        # An export keeps a run's provenance, where a sweep has noted its torch.
        query = f"""SELECT {KEY} FROM runs
                    WHERE task = ? AND origin != 'sweep' AND (provenance ->> 'torch') IS NULL"""
        unswept = by_key(db.execute(query, [task]).fetchall())
        # A fold that has not begun has noted nothing, but was declared with all the others.
        query = f"""SELECT language, max(coalesce({FACTS}.folds, try_cast(phase[5:] AS BIGINT)))
                    FROM run_index WHERE task = ? AND starts_with(phase, 'fold') GROUP BY language"""
        dealt = dict(db.execute(query, [task]).fetchall())
        return Stored(read_tasks(db).get(task), read_runs(db, task), unswept, dealt, read_deferred(db, task))


def make_plan(request: Request, stored: Stored) -> Plan:
    """Reads and checks every data file, and refuses a task that the warehouse holds in another form."""
    spec = request.spec
    require_swept(stored.task)
    if request.defer_test and spec.checkpoints == "none":
        raise ReplayError("--defer-test scores checkpoints later, and checkpoints=none keeps none. Drop one.")
    available = find_languages(spec, request.data_dir)
    targets = _known(request.languages or available, available, "--languages", request.data_dir)
    dev_languages = _dev_languages(request, stored, targets, available)
    earlier = {key.config for key in stored.runs}
    configs = grid.configs(spec, request.grid, earlier)
    # Sliced, because a range may be too long to have a length.
    widest = max(len({*targets, *dev_languages}), len(targets) * (request.folds or 0))
    if widest * len(request.seeds[: MAX_RUNS + 1]) * len(configs) > MAX_RUNS:
        raise ReplayError(
            f"A sweep takes at most {MAX_RUNS:,} runs in each phase. Use fewer seeds or configs."
        )
    selection, main = (
        [RunKey(*key) for key in product([spec.name], languages, request.seeds, [phase], configs)]
        for phase, languages in (("selection", dev_languages), ("main", targets))
    )
    if taken := [key for key in selection + main if key in stored.unswept]:
        raise ReplayError(
            f"{taken[0]} came from imported logs or a recorder, and cannot stand in for a run of this sweep. "
            "Give this experiment its own --name, or leave that language or seed out."
        )
    # A development language whose runs are all there needs no files.
    unfinished = [
        k.language for k in selection if k not in stored.runs or stored.runs[k].status != "complete"
    ]
    needed = {*targets, *_known(unfinished, available, "--dev-languages", request.data_dir)}
    datasets = {name: load_dataset(spec, request.data_dir, name) for name in sorted(needed)}
    overlaps.check(spec, request.data_dir, datasets)
    fold_runs = _fold_runs(request, stored, main)
    parts = {
        name: _dealt(spec, name, datasets[name], request.folds or stored.folds[name])
        for name in sorted({key.language for key in fold_runs})
    }
    _announce_limits(datasets)
    _announce_absent(request, datasets)
    task = TaskRecord(
        task=spec.name,
        rule_epochs=spec.epochs,
        rule_extend=spec.extend,
        dev_languages=dev_languages or None,
        settings=_shared_settings(spec, {*earlier, *configs}),
        data={name: _checksum(dataset) for name, dataset in datasets.items()},
        versions=dict(_versions()),
        command=request.command,
    )
    if stored.task:
        _warn_of_changes(stored.task, task)
    return Plan(
        request, _joined(request, stored, task), targets, datasets, configs, selection, main, fold_runs, parts
    )


def declare(plan: Plan) -> None:
    """Store the task, checking again in case another sweep has just defined it."""
    root = plan.request.root
    with task_log.declaring(root):
        stored = read_stored(root, plan.task.task)
        new = [key for key in plan.runs if key not in stored.runs]
        _require_same_folds(plan.request, stored)
        task = _joined(plan.request, stored, plan.task)
        if new or task != stored.task:
            task_log.declare(root, task, new)


def _fold_runs(request: Request, stored: Stored, main: list[RunKey]) -> list[RunKey]:
    _require_same_folds(request, stored)
    folded = {key._replace(phase="main") for key in stored.runs if fold_number(key.phase)}
    return [
        key._replace(phase=f"fold{number + 1}")
        for key in main
        if key in folded or (request.folds and key.seed in (request.folded_seeds or request.seeds))
        for number in range(request.folds or stored.folds[key.language])
    ]


def _require_same_folds(request: Request, stored: Stored) -> None:
    if request.folds and (others := set(stored.folds.values()) - {request.folds}):
        raise ReplayError(
            f"Task {request.spec.name!r} has {min(others)} folds, and you gave {request.folds}. "
            "Repeat the first number, or give this experiment its own --name."
        )


def _dealt(spec: TaskSpec, language: str, dataset: Dataset, count: int) -> list[Dataset]:
    if (examples := len(set(folds.tickets(dataset.train, spec.data)))) < count:
        raise ReplayError(f"{language} has too few training examples for {count} folds: {examples}.")
    return folds.deal(dataset, spec.data, count)


def _shared_settings(spec: TaskSpec, configs: set[str]) -> dict[str, Any]:
    """The spec, less the values that the grid replaces in every run."""
    record = spec.to_record()
    for key in grid.always_set(configs):
        del record["settings"][key]
    return record


def _joined(request: Request, stored: Stored, task: TaskRecord) -> TaskRecord:
    """Refuses other settings or data, but not another way of reading the same examples."""
    before = stored.task
    if before and before.settings:
        edited = replace(before, settings=request.spec.with_own_reading(before.settings))
        if edited != before and _reads_the_same(request, before.data, task.data):
            before = edited
    return join_sweep(before, task)


def _reads_the_same(request: Request, stored: Mapping[str, str], loaded: Mapping[str, str]) -> bool:
    """Whether the spec gives the stored examples in every language, even those that are not swept now."""
    try:
        return all(
            checksum == (loaded.get(name) or _checksum(load_dataset(request.spec, request.data_dir, name)))
            for name, checksum in stored.items()
        )
    except ReplayError:
        return False


def _known(names: Sequence[str], available: Sequence[str], option: str, data_dir: Path) -> list[str]:
    if missing := sorted(set(names) - set(available)):
        guess = "".join(f" Did you mean {close}?" for close in get_close_matches(missing[0], available, n=1))
        raise ReplayError(
            f"{data_dir} has no training file for {', '.join(missing)}.{guess} "
            f"Add the files, or choose {option} from: {', '.join(available)}."
        )
    return sorted(set(names))


def _dev_languages(request: Request, stored: Stored, targets: list[str], available: list[str]) -> list[str]:
    def lacks_dev(name: str) -> bool:
        return name in available and not split_files(request.spec.files, request.data_dir, name, "dev")

    targets = [name for name in targets if not lacks_dev(name)]
    before = (stored.task.dev_languages if stored.task else None) or []
    if request.dev_languages is not None:
        asked = sorted(set(request.dev_languages))
        if asked and not set(before) <= set(asked):
            raise ReplayError(
                f"Task {request.spec.name!r} has the development languages {', '.join(before)}, and you gave "
                f"{', '.join(asked)}. A sweep can add to them but not remove any. Use another --name, or "
                "choose among them when you replay (see `replay policies`)."
            )
        if lacking := [name for name in asked if name not in before and lacks_dev(name)]:
            raise ReplayError(f"{lacking[0]} has no dev file, so it cannot be among --dev-languages.")
        return asked
    if not before:
        usual = targets if request.spec.dev_languages is None else request.spec.dev_languages
        has_any = targets or not all(map(lacks_dev, available))
        return sorted({name for name in usual if has_any and not lacks_dev(name)})
    earlier_targets = {key.language for key in stored.runs if key.phase == "main"}
    earlier_targets -= {name for name in earlier_targets - set(before) if lacks_dev(name)}
    follows_targets = request.spec.dev_languages is None and earlier_targets == set(before)
    return sorted({*before, *targets}) if follows_targets else before


def _announce_limits(datasets: Mapping[str, Dataset]) -> None:
    for split in ("train", "dev", "test"):
        if cut := {name: dataset for name, dataset in datasets.items() if split in dataset.cut_from}:
            limit = len(getattr(next(iter(cut.values())), split))
            sizes = some([f"{name} has {dataset.cut_from[split]}" for name, dataset in cut.items()], 4)
            log.warning(
                "%s_limit keeps only %s of a language's examples (%s). --set %s_limit=0 keeps all.",
                split, f"{limit:,}", sizes, split,
            )  # fmt: skip


def _announce_absent(request: Request, datasets: Mapping[str, Dataset]) -> None:
    """A file that the spec names may only be misnamed."""
    files = request.spec.files
    for split, outcome in (("dev", "Training lasts the plain budget"), ("test", "There is no test score")):
        lacking = [name for name, dataset in datasets.items() if not getattr(dataset, split)]
        if lacking and getattr(files, split):
            log.warning(
                "No %s file for %s in %s: expected %s. %s.",
                split, some(lacking, 4), request.data_dir, expected(files, lacking[0], split), outcome,
            )  # fmt: skip


def _warn_of_changes(stored: TaskRecord, new: TaskRecord) -> None:
    if added := sorted(set(new.dev_languages or ()) - set(stored.dev_languages or ())):
        log.warning("Adding the development languages %s, which moves DevLang's epochs.", ", ".join(added))
    before, now = stored.versions.get("torch"), new.versions.get("torch")
    if before and before != now:
        log.warning(
            "Task %r began on torch %s, and this is %s: sums may round differently.", new.task, before, now
        )


def _checksum(dataset: Dataset) -> str:
    # Of the examples, not the files: saving a file with other line ends does not change the experiment.
    return hashlib.sha256(json.dumps([dataset.train, dataset.dev, dataset.test]).encode()).hexdigest()


def _versions() -> Iterator[tuple[str, str]]:
    yield "python", platform.python_version()
    for package in _PACKAGES:
        for distribution in metadata.distributions(name=package):
            yield package, distribution.version
            break
