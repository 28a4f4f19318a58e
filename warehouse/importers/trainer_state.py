"""The `log_history` in transformers' trainer_state.json."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .names import SPLITS

_CHECKPOINT = re.compile(r"checkpoint-(\d+)")


def history_records(path: Path, state: dict[str, Any]) -> Iterator[tuple[int, dict[str, Any]]]:
    """One record a score, with the split spelled out."""
    history = [entry for entry in state["log_history"] if isinstance(entry, dict)]
    checkpoints = _checkpoints(path, state)
    ended_at = None
    for number, entry in enumerate(history, 1):
        if "train_runtime" in entry:
            # Totals over the whole of training, whose `train_loss` belongs to no epoch.
            ended_at = entry.get("step")
            continue
        place = {name: entry.get(name) for name in ("epoch", "step")}
        for key, value in entry.items():
            split, metric = split_and_metric(key, entry)
            if key in place or (split == "train" and "loss" not in metric and "accuracy" not in metric):
                continue
            # After training the best weights may have been loaded, though the step still reads the last.
            if ended_at is not None and entry.get("step") == ended_at:
                split = f"final_{SPLITS.get(split, split)}"
            checkpoint = checkpoints.get(entry.get("step", -1))
            yield number, place | {"split": split, "metric": metric, "value": value, "checkpoint": checkpoint}


def split_and_metric(key: str, entry: dict[str, Any]) -> tuple[str, str]:
    # What stands before `runtime` names the set: `eval_`, or `eval_NAME_` where there are several.
    prefix = next((name.removesuffix("runtime") for name in entry if name.endswith("_runtime")), "")
    if prefix and key.startswith(prefix):
        return prefix.removeprefix("eval_").rstrip("_") or "eval", key.removeprefix(prefix)
    first, _, rest = key.partition("_")
    second, _, metric = rest.partition("_")
    if first == "eval" and second in SPLITS and metric:
        return second, metric
    return (first, rest) if first in SPLITS and rest else ("train", key)


def _checkpoints(path: Path, state: dict[str, Any]) -> dict[int, str]:
    """Step -> the folder that the log names for it, or that lies in the same output folder."""
    folder = path.absolute().parent
    output = folder.parent if _CHECKPOINT.fullmatch(folder.name) else folder
    names = [state.get("best_model_checkpoint") or "", *map(str, output.glob("checkpoint-*"))]
    return {int(found[1]): name for name in names if (found := re.search(r"checkpoint-(\d+)[/\\]?$", name))}
