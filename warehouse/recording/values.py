"""What a user's loop gives the recorder: each value checked, and made plain."""

import json
import numbers
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import ReplayError
from ..run_facts import RunFacts

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def checked_name(label: object, role: str) -> str:
    if not isinstance(label, str) or not label.strip() or _NOT_TEXT.search(label):
        raise ReplayError(f"The {role} must be a name, not {label!r}.")
    return label.strip()


def checked_split(name: object) -> str:
    split = checked_name(name, "split")
    if split.lower() in ("val", "valid", "validation", "eval"):
        raise ReplayError(f"Policies select on the split named dev. Write dev= in place of {split}=.")
    return split


def checked_whole(number: Any, role: str) -> int:
    is_number = isinstance(number, numbers.Real)
    if not is_number or not abs(number) < 2**63 or number % 1:
        raise ReplayError(f"The {role} must be a whole number, not {number!r}.")
    return int(number)


def checked_facts(ended_by: Any, budget: object, schedule: object, kept_by: object) -> dict[str, Any]:
    if ended_by not in (None, "budget", "dev rule"):
        raise ReplayError(f'A run is ended by "budget" or "dev rule", not {ended_by!r}.')
    return RunFacts(
        ended_by,
        None if budget is None else checked_whole(budget, "budget"),
        None if schedule is None else checked_whole(schedule, "schedule"),
        None if kept_by is None else checked_name(kept_by, "metric"),
    ).as_provenance()


def checked_hyperparameters(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """As JSON holds them. What it cannot hold, such as a path, becomes text."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return dict(value)
        return value.tolist() if hasattr(value, "tolist") else str(value)

    if not isinstance(given, Mapping | None):
        raise ReplayError(f'Pass hyperparameters as a dictionary, such as {{"lr": 0.1}}, not {given!r}.')
    try:
        return dict(json.loads(json.dumps(dict(given or {}), default=plain)))
    except (TypeError, ValueError, RecursionError) as error:
        raise ReplayError(f"The hyperparameters cannot be stored as JSON: {error}") from None


def checked_scores(split: str, metrics: Any) -> dict[str, float]:
    if not isinstance(metrics, Mapping):
        raise ReplayError(
            f'Give scores by split and metric, as in dev={{"accuracy": 0.8}}, not {split}={metrics!r}.'
        )
    scores = {}
    for metric, value in metrics.items():
        try:
            scores[checked_name(metric, "metric")] = float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, OverflowError, RuntimeError):
            raise ReplayError(f"{split} {metric} must be one number, not {value!r}.") from None
    return scores


def checked_outcomes(split: str, right: Any) -> list[bool]:
    array = as_array(right if hasattr(right, "__len__") else list(right))
    if array.ndim != 1 or not array.size or not np.isin(array, (0, 1)).all():
        raise ReplayError(f"The outcomes of {split} must be one True or False an example.")
    return list(array.astype(bool))


def as_array(tensor: Any) -> np.ndarray:
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
        # NumPy has no bfloat16 or float8, and float32 holds every such number exactly.
        tensor = (tensor.float() if re.search("bfloat16|float8", str(tensor.dtype)) else tensor).numpy()
    array = np.asarray(tensor)
    is_narrow = array.dtype.type.__module__ == "ml_dtypes" and np.can_cast(array.dtype, np.float32)
    return array.astype(np.float32) if is_narrow else array
