"""What Ultralytics and YOLOv5 mean by their scores, whether in `results.csv` or in events."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ...run_facts import Ending
from ..log import Log, Position, set_aside, without
from ..points import Points

Weights = Mapping[str, float]


def as_meant(log: Log, columns: Sequence[str]) -> Log:
    trained = next((points for (split, _), points in log.series.items() if split == "train"), None)
    log = _without_zeros(log)
    if trained is None or not (weightings := _weightings(log)):
        return log
    for series, points in log.series.items():
        if series[0] == "dev" and log.facts.file_per_call:
            # After training, best.pt is logged again: one epoch on, or in older versions at the last.
            again = np.diff(points.clock, prepend=np.nan) == 0
            log = set_aside(log, series, (points.line > trained.line[-1]) & (again | _after(points, trained)))
    fitness = [_sum(log, weights) for weights in weightings]
    if not (curves := [curve for curve in fitness if curve]) or len(curves) < len(fitness):
        return log
    settings = _settings(log.path.parent)
    # Up to 8.3.197, mAP50 had a tenth of the weight. `compile` came just before, and `time` in 8.3.
    is_recent = "compile" in settings if settings else log.facts.file_per_call or "time" in columns
    chosen = -1 if is_recent else 0
    kept_by = "fitness" if len(weightings[chosen]) > 1 else next(iter(weightings[chosen]))
    ending, budget = _ending(settings, trained, curves)
    return replace(
        log,
        series={("dev", kept_by): curves[chosen], **log.series},
        facts=replace(log.facts, kept_by=kept_by, ending=ending, budget=Position(budget, budget)),
    )


def _after(points: Points, trained: Points) -> np.ndarray:
    return np.asarray(points.clock > trained.clock[-1])


def _without_zeros(log: Log) -> Log:
    """With `val=False`, each epoch but the last gets 0 for every score, even for the losses."""
    dev = {series: points for series, points in log.series.items() if series[0] == "dev"}
    if len(dev) > 1 and any("loss" in metric for _, metric in dev):
        scored = np.concatenate([points.clock[points.value != 0] for points in dev.values()])
        for series, points in dev.items():
            if (unscored := ~np.isin(points.clock, scored) & np.isfinite(points.clock)).any():
                log = without(log, series, unscored)
    return log


def _weightings(log: Log) -> list[Weights]:
    """Those that the library's versions have given its `fitness`, the oldest first."""
    metrics = {metric for split, metric in log.series if split == "dev"}
    if ends := [end for end in ("", "_m", "_p") if {f"map50{end}", f"map50_95{end}"} <= metrics]:
        recent = {f"map50_95{end}": 1.0 for end in ends}
        return [dict.fromkeys(recent, 0.9) | {f"map50{end}": 0.1 for end in ends}, recent]
    fixed: list[tuple[set[str], Weights]] = [
        (set(), {"map_0_5": 0.1, "map_0_5_0_95": 0.9}),
        (set(), {"accuracy_top1": 0.5, "accuracy_top5": 0.5}),
        ({"pixel_acc"}, {"miou": 1}),
        ({"silog"}, {"delta1": 1}),
    ]
    return [weights for beside, weights in fixed if beside | weights.keys() <= metrics][:1]


def _sum(log: Log, weights: Weights) -> Points | None:
    parts = [points for metric in weights if (points := log.series.get(("dev", metric)))]
    if len(parts) < len(weights) or any(not np.array_equal(one.clock, parts[0].clock) for one in parts):
        return None
    return parts[0]._replace(value=np.array([*weights.values()]) @ np.stack([one.value for one in parts]))


def _settings(folder: Path) -> dict[str, Any]:
    path = next((path for name in ("args.yaml", "opt.yaml") if (path := folder / name).is_file()), None)
    try:
        settings = yaml.safe_load(path.read_bytes()) if path else None
    except (yaml.YAMLError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}


def _ending(
    settings: dict[str, Any], trained: Points, fitness: list[Points]
) -> tuple[Ending | None, int | None]:
    epochs, patience, last = settings.get("epochs"), settings.get("patience"), trained.clock[-1]
    # A limit of time replaces the number of epochs.
    if type(epochs) is not int or settings.get("time") or trained.clock[0] not in (0, 1):
        return None, None
    budget = epochs - 1 + int(trained.clock[0])
    if last >= budget:
        return "budget", budget
    best = min(curve.clock[np.argmax(np.nan_to_num(curve.value))] for curve in fitness)
    return "dev rule" if type(patience) is int and 0 < patience <= last - best else "unfinished", budget
