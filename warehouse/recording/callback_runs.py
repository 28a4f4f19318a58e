"""What both callbacks share: a recorder for each language that one training is scored on."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from ..errors import ReplayError
from .recorder import Recorder

log = logging.getLogger(__name__)

Value = TypeVar("Value")


class Runs:
    """One run, or with a list of languages, one for each, as scores of a shared model."""

    def __init__(
        self, task: str, language: str | Sequence[str], seed: int, options: Mapping[str, Any]
    ) -> None:
        self.several = isinstance(language, list | tuple)
        self._languages: list[Any] = list(dict.fromkeys(language)) if self.several else [language]
        if self.several and not (self._languages and options.get("shared_model", True)):
            raise ReplayError("A list of languages names the scores of one shared model. Give one or more.")
        self._task, self._seed = task, seed
        self._options = {"shared_model": self.several, **options}
        self._scored: set[str] = set()
        self.recorders: dict[str, Recorder] = {}  # empty outside training, and in all processes but the first
        self.unit = "epoch"

    def open(self, *, unit: str, resume: bool) -> None:
        """The user's keywords go before these two."""
        options: dict[str, Any] = {"unit": unit, "resume": resume} | self._options
        self.unit, self._scored = options["unit"], set()
        with ExitStack() as opened:
            self.recorders = {
                language: opened.enter_context(Recorder(self._task, language, self._seed, **options))
                for language in self._languages
            }
            opened.pop_all()

    def close(self, error: BaseException | None = None) -> None:
        recorders, self.recorders = self.recorders, {}
        for language, recorder in recorders.items():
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
