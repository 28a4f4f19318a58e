"""The `log_history` in transformers' trainer_state.json."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path, PureWindowsPath
from typing import Any

from ....batching import grouped
from ....directions import known_direction
from ...log import Facts, Position
from ..kept_by import dev_metric, only_one
from ..log_file import Format, LogFile, Together
from ..table import Table
from ..trainer_history import Score, ending_of, scores, table_of

_OF_TRAINING = re.compile("loss|accuracy|learning_rate")


def read(files: list[LogFile]) -> Iterator[Table]:
    """Each checkpoint's state repeats the history so far, so only those that add something are read."""
    outputs = defaultdict(list)
    for file in files:
        folder = file.path.absolute().parent
        is_checkpoint = re.fullmatch(r"checkpoint-\d+", folder.name)
        outputs[folder.parent if is_checkpoint else folder, file.path.name].append(file)
    for states in outputs.values():
        for file, later in zip_longest(states, states[1:]):
            history = file.json_object["log_history"]
            if later is None or later.json_object["log_history"][: len(history)] != history:
                yield _table(file)


def _table(file: LogFile) -> Table:
    entries = (item for item in enumerate(file.json_object["log_history"], 1) if isinstance(item[1], dict))
    rows = [row for row in scores(entries) if row.split != "train" or _OF_TRAINING.search(row.metric)]
    table = table_of(file.path, "transformers", "entry", rows, _checkpoints(file), _facts(file, rows))
    return replace(table, claims=["*_results.json"])


def _facts(file: LogFile, rows: list[Score]) -> Facts:
    state = file.json_object
    kept_by = _kept_by(file, rows)
    step, steps, epochs = map(state.get, ("global_step", "max_steps", "num_train_epochs"))
    if type(step) is not int or type(steps) is not int or steps <= 0:
        return Facts(kept_by=kept_by)
    # Over a stream of data, the number of epochs is the largest that there is.
    budget = Position(epochs if type(epochs) is int and 0 < epochs <= steps else None, steps)
    entries = [entry for entry in state["log_history"] if isinstance(entry, dict)]
    was_told = _callback(state, "TrainerControl", "args", "should_training_stop") is True
    ending = ending_of([*entries, {"step": step}], rows, was_told=was_told)
    return Facts(ending="budget" if step >= steps else ending, budget=budget, kept_by=kept_by)


def _callback(state: Any, *names: str) -> Any:
    for name in ("stateful_callbacks", *names):
        state = state.get(name) if isinstance(state, dict) else None
    return state


def _kept_by(file: LogFile, rows: list[Score]) -> str | None:
    """The state gives the best value, and not its metric."""
    if type(best := file.json_object.get("best_metric")) not in (int, float):
        return None
    fitting = {}
    for (split, name), own in grouped(rows, lambda row: (row.split, row.metric)).items():
        curve = [row.value for row in own if type(row.value) in (int, float)]
        if best in curve and (metric := dev_metric(file.vocabulary, split, name)):
            fitting[metric] = curve
    at_best = {
        metric: curve
        for metric, curve in fitting.items()
        if best == (min if known_direction(metric) is False else max)(curve)
    }
    return only_one(at_best or fitting)


def _checkpoints(file: LogFile) -> dict[int, str]:
    """Step -> the folder that lies in the same output folder, or that the log names for it."""
    folder = file.path.absolute().parent.resolve()
    output = folder.parent if re.fullmatch(r"checkpoint-\d+", folder.name) else folder
    names = [str(path) for path in output.glob("checkpoint-*") if path.is_dir()]
    if best := file.json_object.get("best_model_checkpoint"):
        names.insert(0, _located(str(best), output))
    return {int(found[1]): name for name in names if (found := re.search(r"checkpoint-(\d+)[/\\]?$", name))}


def _located(name: str, output: Path) -> str:
    """The log names its best checkpoint from the folder where training ran, which it does not name."""
    if "\\" in name:
        name = PureWindowsPath(name).as_posix()
    named = Path(name)
    if named.parent.name in ("", output.name):
        return str(output / named.name)
    return next(
        (str((start / named).resolve()) for start in (output, *output.parents) if (start / named).is_dir()),
        name,
    )


FORMAT = Format(
    ("trainer_state.json",), lambda file: type(file.json_object.get("log_history")) is list, Together(read)
)
