"""What the user asks of an import."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from ..errors import ReplayError
from ..run_facts import Ending

Rule = tuple[int | None, int | None]  # rule_epochs, rule_extend


@dataclass(frozen=True)
class Options:
    labels: Mapping[str, str]  # by role
    layout: str | None
    mapping: Mapping[str, str]
    encoding: str | None
    restarts: str | None
    shared_model: bool | None
    unit: str | None
    directions: Mapping[str, bool]
    rule: Rule | None
    replace: bool
    dry_run: bool
    ended: Ending | None = None

    def __post_init__(self) -> None:
        if empty := [role for role, label in self.labels.items() if not label]:
            raise ReplayError(f"The {empty[0]} is empty. Give it a name, or leave the option out.")
        if self.restarts not in (None, "runs", "stages"):
            raise ReplayError(f"Restarts are runs or stages, not {self.restarts!r}.")
        if self.unit not in (None, "epoch", "step"):
            raise ReplayError(f"The unit is epoch or step, not {self.unit!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ReplayError(
                f"There is no encoding {self.encoding!r}. Try utf-8, utf-16 or cp1252."
            ) from None


def parse_ending(text: str) -> Ending:
    endings: dict[str, Ending] = {ending: ending for ending in get_args(Ending)}
    if (ending := endings.get(re.sub("[-_]", " ", text.strip().lower()))) is None:
        raise ReplayError(f"--ended is budget, dev-rule, finished or unfinished, not {text!r}.")
    return ending


def parse_rule(text: str | int) -> Rule:
    if str(text).strip().lower() == "none":
        return None, None
    found = re.fullmatch(r"\s*([1-9]\d{0,17})\s*(?:\+\s*([1-9]\d{0,17})\s*)?", str(text))
    if not found:
        raise ReplayError(
            f"Cannot read the rule {text!r}. Write 50 for a budget of 50 epochs, 300+100 for 300 epochs "
            "and then 100 more while the best is fewer than 100 back, or none."
        )
    return int(found[1]), int(found[2]) if found[2] else None
