"""Which model `fit` trains, for how long, and which checkpoints vote. docs/fit.md has the reasons."""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

from warehouse.errors import ReplayError
from warehouse.wording import counted

from ..own import labels, spec

SEEDS, FOLDS = 5, 5
# The last so many evaluations of each seed vote.
WINDOW = 5
EVALUATIONS = 40
# One language, whatever the file is called: a run's randomness comes from this name.
LANGUAGE = "labels"
_ROWS_TO_LEARN_COPYING = 500
_NOT_FOR_FIT = ("extend", "train_limit", "dev_limit", "test_limit")


class Length(NamedTuple):
    updates: int  # for 100 different rows. They grow with the square root of that number.
    least_epochs: int


LENGTHS = {
    "pointer-generator": Length(1600, 20),
    "hard-attention": Length(4000, 16),
    "opennmt": Length(1600, 30),
}


class Recipe(NamedTuple):
    spec: spec.TaskSpec
    seeds: int
    folds: int
    said: str

    @property
    def window(self) -> int:
        return min(WINDOW, math.ceil(self.spec.epochs / self.spec.evaluate_every / 2))

    @property
    def policy(self) -> str:
        return f"vote:{self.window}" + ",seeds=vote" * (self.seeds > 1)

    @property
    def epochs(self) -> range:
        """Those that vote."""
        return range(0, self.spec.epochs + 1, self.spec.evaluate_every)[-self.window :]

    def as_toml(self) -> str:
        def lines(table: dict[str, object]) -> str:
            kept = {key: value for key, value in table.items() if value not in (None, {})}
            return "".join(f"{key} = {json.dumps(value)}\n" for key, value in kept.items())

        record = self.spec.to_record()
        tables = "".join(f"\n[{name}]\n{lines(record.pop(name))}" for name in ("files", "data", "settings"))
        return f"# For replay fit, with {self.seeds} seeds and {self.folds} folds.\n{lines(record)}{tables}"


def choose_recipe(
    given: labels.Labels, model: str | None, seeds: int | None, folds: int | None, overrides: Sequence[str]
) -> Recipe:
    why = "as you asked"
    if model is None:
        model, why = _suitable_model(given)
    elif model not in LENGTHS:
        raise ReplayError(f"--model {model}: the models are {', '.join(LENGTHS)}.")
    seeds, folds = SEEDS if seeds is None else seeds, FOLDS if folds is None else folds
    if seeds < 1 or folds < 2:
        raise ReplayError("It takes at least 1 seed and 2 folds.")
    fields = {"model": model, "epochs": 1, "files": {"train": "{language}.tsv"}, "data": given.data}
    if model == "hard-attention":  # It takes an action for each symbol that it reads or writes.
        longest = max(len(source.symbols) + len(answer) for source, (answer,) in given.examples)
        fields["settings"] = {"max_actions": max(75, 2 * longest)}
    plain = spec.TaskSpec.from_record(LANGUAGE, fields)
    stated = dict(map(spec.parse_override, overrides))
    if refused := [key for key in _NOT_FOR_FIT if key in stated]:
        raise ReplayError(f"--set {refused[0]}: fit trains on every row, and has no dev or test set.")
    if stated.get("checkpoints") == "none":
        raise ReplayError("--set checkpoints=none: fit makes its model of checkpoints.")

    asked = spec.overridden(plain, [one for one in overrides if "evaluate_every" not in one])
    batches = math.ceil(len(given.examples) / asked.settings.batch_size)
    updates, least = LENGTHS[model]
    growth = math.sqrt(len(set(given.examples)) / 100)
    epochs = asked.epochs if "epochs" in stated else max(least, math.ceil(updates * growth / batches))
    every = max(1, epochs // EVALUATIONS)
    if "epochs" in stated:
        every = max(divisor for divisor in range(1, every + 1) if epochs % divisor == 0)
    epochs = round(epochs / every) * every
    task = spec.overridden(plain, [f"epochs={epochs}", f"evaluate_every={every}", *overrides])
    length = f"{counted(epochs, 'epoch')} ({counted(epochs * batches, 'update')})"
    return Recipe(task, seeds, folds, f"The model is {model}, {why}. Each run trains for {length}.")


def _suitable_model(given: labels.Labels) -> tuple[str, str]:
    if "tags" in given.data.columns:
        return "pointer-generator", "which reads tags and copies from the source"
    written = copied = 0
    for source, (answer,) in given.examples:
        written += len(answer)
        copied += sum(symbol in source.symbols for symbol in answer)
    if copied > written / 2 and len(given.examples) < _ROWS_TO_LEARN_COPYING:
        return "pointer-generator", "which can copy from the source even with so few rows"
    return "hard-attention", "which respells a word from left to right"
