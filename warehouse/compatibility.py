"""Whether runs may join a task, whichever way they come: a sweep, an export, a recorder or a log."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from .errors import ReplayError
from .storage.task_record import Definition, TaskRecord

Difference = tuple[str, Any, Any]  # a fact's dotted name, and its two values


def require_unit(task: str, stored: str | None, unit: str | None, remedy: str) -> None:
    if stored and unit and stored != unit:
        raise ReplayError(f"Task {task!r} counts {stored}s, not {unit}s. {remedy}")


def require_directions(task: str, stored: Mapping[str, bool | None], stated: Mapping[str, bool]) -> None:
    for metric, higher, _ in _contradictions(stated, stored):
        wanted, known = ("higher", "lower") if higher else ("lower", "higher")
        raise ReplayError(
            f"In task {task!r}, {metric} is better {known}. If that is wrong, change it with "
            f"`replay import --task {task} --{wanted}-is-better {metric}`."
        )


def require_hyperparameters(
    task: str, config: str, stored: Mapping[str, Any], new: Mapping[str, Any]
) -> None:
    """A config's name stands for one set of hyperparameters. An empty set is not stated."""
    if config and stored and new and (differences := list(_differences(stored, new))):
        lines = _lines(differences, "in one run", "in another")
        raise ReplayError(
            "\n  ".join([f"In task {task!r}, two different configs are named {config!r}:", *lines])
            + "\nGive each its own name."
        )


def require_may_share(record: TaskRecord | None) -> None:
    if record and record.settings:
        raise ReplayError(
            f"Task {record.task!r} was trained by `replay sweep`, which trains a model for each language."
        )


def join_copies(ours: Definition, theirs: Definition, places: tuple[str, str], remedy: str) -> Definition:
    """One definition for two warehouses' or exports' runs. Refuses two different experiments."""
    a, b = ours.record, theirs.record
    differences = [
        *_differences(_experiment(a), _experiment(b)),
        *_contradictions(a.data, b.data, "data."),
        *_contradictions(ours.higher_is_better, theirs.higher_is_better, "higher_is_better."),
    ]
    if differences:
        lines = _lines(differences, f"in {places[0]}", f"in {places[1]}")
        raise ReplayError("\n  ".join([f"Two different tasks are named {a.task!r}:", *lines]) + f"\n{remedy}")
    dev_languages = a.dev_languages
    if b.dev_languages is not None:
        # Sweeps over different languages each take their own for development.
        dev_languages = list(dict.fromkeys([*(a.dev_languages or []), *b.dev_languages]))
    record = replace(
        a,
        dev_languages=dev_languages,
        data=b.data | a.data,
        versions=b.versions | a.versions,
        command=a.command or b.command,
    )
    known = {metric: higher for metric, higher in theirs.higher_is_better.items() if higher is not None}
    return Definition(record, theirs.higher_is_better | ours.higher_is_better | known)


def require_swept(record: TaskRecord | None) -> None:
    """Runs of unknown settings and data can neither stand in for a sweep's nor be compared with them."""
    if record and not record.settings:
        raise ReplayError(
            f"Task {record.task!r} holds imported logs or recorded runs, which no sweep made. "
            "Give this experiment its own --name."
        )


def join_sweep(stored: TaskRecord | None, new: TaskRecord) -> TaskRecord:
    """The task once a sweep has added its runs. Refuses other settings or data."""
    if stored is None:
        return new
    require_swept(stored)
    differences = list(_differences(stored.settings, new.settings))
    lines = _lines(differences, "in the warehouse", "here") + [
        f"the data of {name}: checksum {before[:12]} in the warehouse, {now[:12]} here"
        for name, now, before in _contradictions(new.data, stored.data)
    ]
    if lines:
        raise ReplayError(
            "\n  ".join([f"The warehouse holds task {new.task!r} with other settings or data:", *lines])
            + "\nRepeat the first ones to carry on, or give this experiment its own --name."
        )
    return replace(
        new,
        dev_languages=sorted({*(stored.dev_languages or ()), *(new.dev_languages or ())}) or None,
        data=stored.data | new.data,
        versions=stored.versions or new.versions,
        shared_model=stored.shared_model,
    )


def _experiment(record: TaskRecord) -> dict[str, Any]:
    # Having no rule is a rule too: `devset` then sees the whole curve.
    rule = record.rule or "none"
    return {
        "unit": record.unit,
        "rule": rule,
        "shared_model": record.shared_model,
        "settings": record.settings,
    }


def _differences(a: Mapping[str, Any], b: Mapping[str, Any], prefix: str = "") -> Iterator[Difference]:
    for name in {**a, **b}:
        if isinstance(a.get(name), Mapping) and isinstance(b.get(name), Mapping):
            yield from _differences(a[name], b[name], f"{prefix}{name}.")
        # NaN is unequal to itself, but its text is not.
        elif a.get(name) != b.get(name) and repr(a.get(name)) != repr(b.get(name)):
            yield prefix + name, a.get(name), b.get(name)


def _contradictions(a: Mapping[str, Any], b: Mapping[str, Any], prefix: str = "") -> list[Difference]:
    """The differences in what both have stated."""
    return [difference for difference in _differences(a, b, prefix) if None not in difference]


def _lines(differences: list[Difference], first: str, second: str) -> list[str]:
    return [f"{name}: {json.dumps(a)} {first}, {json.dumps(b)} {second}" for name, a, b in differences]
