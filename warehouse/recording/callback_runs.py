"""What both callbacks share: a recorder for each language that one training is scored on."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import numpy as np

from ..errors import ReplayError
from ..importers.read.hyperparameters import spelled
from ..importers.read.schedules import falls
from .recorder import Recorder

log = logging.getLogger(__name__)

Value = TypeVar("Value")


class Runs:
    """One run, or with a list of languages, one for each, as scores of a shared model."""

    def __init__(
        self,
        task: str,
        language: str | Sequence[str],
        seed: int,
        options: Mapping[str, Any],
        *,
        from_zero: bool = False,
    ) -> None:
        self.several = isinstance(language, list | tuple)
        self._languages: list[Any] = list(dict.fromkeys(language)) if self.several else [language]
        if self.several and not (self._languages and options.get("shared_model", True)):
            raise ReplayError("A list of languages names the scores of one shared model. Give one or more.")
        self._task, self._seed = task, seed
        self._options = {"shared_model": self.several, **options}
        self._scored: set[str] = set()
        self._unpredicted: set[str] = set()
        self.recorders: dict[str, Recorder] = {}  # empty outside training, and in all processes but the first
        self.unit = "epoch"
        self._from_zero = from_zero  # how the library numbers its epochs
        self._budget: int | None = None
        self._rates: list[tuple[int, float]] = []  # each step's learning rate
        self._trials: Counter[str] = Counter()

    def open(
        self,
        *,
        unit: str,
        resume: bool,
        budgets: Mapping[str, int | None],
        kept_by: str | None,
        trial: Mapping[str, Any] | None = None,
    ) -> None:
        """The user's keywords go before these. `budgets` are by unit, and `trial` is what a search chose."""
        self.unit, self._scored, self._rates = self._options.get("unit", unit), set(), []
        found = {"budget": budgets.get(self.unit), "kept_by": None if self.several else kept_by}
        options: dict[str, Any] = {"unit": unit, "resume": resume} | found | self._options
        self._budget = options["budget"]
        if trial is not None:
            options |= self._as_config(trial, resume=resume)
        with ExitStack() as opened:
            self.recorders = {
                language: opened.enter_context(Recorder(self._task, language, self._seed, **options))
                for language in self._languages
            }
            opened.pop_all()

    def _as_config(self, trial: Mapping[str, Any], *, resume: bool) -> dict[str, Any]:
        settings = (f"{name}={spelled(trial[name])}" for name in sorted(trial))
        name = ",".join(filter(None, [self._options.get("config"), *settings])) or "trial"
        self._trials[name] += not resume  # A search may draw the same settings again.
        return {
            "config": name if self._trials[name] < 2 else f"{name},draw={self._trials[name]}",
            "hyperparameters": {**(self._options.get("hyperparameters") or {}), **trial},
        }

    def note_rate(self, step: int, optimizer: Any) -> None:
        if self.recorders and (groups := getattr(optimizer, "param_groups", None)) and groups[0].get("lr"):
            self._rates.append((step, float(groups[0]["lr"])))

    def add_predictions(
        self, language: str, position: int, split: str, read: Callable[[], Mapping[str, Any]]
    ) -> None:
        """`read` gives keywords of `record` for one split. A fault in them must not end the training."""
        try:
            given: dict[str, Any] = {role: {split: rows} for role, rows in read().items()}
            self.recorders[language].record(position, **given)
        except ReplayError as problem:
            if split not in self._unpredicted:
                self._unpredicted.add(split)
                log.warning("The predictions of %s are not recorded. %s", split, problem)

    def close(self, error: BaseException | None = None, ended_by: str | None = None) -> None:
        recorders, self.recorders = self.recorders, {}
        is_falling = self._rates and "schedule" not in self._options and falls(*np.array(self._rates).T)
        for language, recorder in recorders.items():
            end = recorder.last_epoch if self._budget is None else self._budget
            length = (
                end + (self.unit == "epoch" and self._from_zero) if is_falling and end is not None else None
            )
            recorder.state(ended_by=ended_by, schedule=length)
            if self.several and language not in self._scored and not error:
                log.warning("No score that was logged has %r in its name.", language)
            recorder.__exit__(None, error, None)

    def of_language(self, language: str, logged: Mapping[str, Value], *, common: bool) -> dict[str, Value]:
        """The scores that name a language, without that name: `val_de_f1` is `val_f1` of `de`.

        `common` adds those that name no language.
        """
        if not self.several:
            return dict(logged)
        # Longest first, so that `pt_br` is not taken for `pt`.
        names = "|".join(map(re.escape, sorted(self._languages, key=len, reverse=True)))
        pattern = re.compile(rf"(?:^|[\W_])({names})(?![^\W_])")
        own, others = {}, {}
        for name, value in logged.items():
            if not (found := pattern.search(name)):
                others[name] = value
            elif found[1] == language:
                own[name[: found.start()] + name[found.end() + (not found.start()) :]] = value
                self._scored.add(language)
        return others | own if common else own
