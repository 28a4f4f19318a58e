"""A run's labels. Each rule proposes some, and one table settles which stand."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cached_property
from typing import Any, NamedTuple

from ..keys import RunKey


class Source(IntEnum):
    """Where a label comes from. The earlier in this table wins."""

    SEED_TAKEN = auto()  # the next free seed, for a second run that was given the first one's
    OPTION = auto()
    LAYOUT = auto()
    COLUMN = auto()
    SCORE_NAME = auto()  # `eval_de_f1`, where the task is of one shared model
    FOLD = auto()  # among the saved settings
    SEARCH = auto()  # hyperparameters that differ from one run to the next
    SETTINGS = auto()  # a tracker's parameters
    FOLDER_NAME = auto()  # `run3` is a seed, and `lr0.1` a config
    REPEAT = auto()  # `version_1` is another seed of `version_0`
    TRACKER = auto()
    PATH = auto()
    DEFAULT = auto()


class Proposal(NamedTuple):
    role: str  # a field of RunKey
    value: Any
    source: Source
    reason: str


@dataclass(frozen=True)
class Labels:
    chosen: Mapping[str, Proposal] = field(default_factory=dict)  # by role

    def given(self, *proposals: Proposal) -> "Labels":
        """Of two proposals from one source, the later stands. An empty label gives way to any."""
        chosen = dict(self.chosen)
        for new in proposals:
            old = chosen.get(new.role)
            if old is None or old.value == "" or new.source <= old.source:
                chosen[new.role] = new
        return Labels(chosen)

    def given_by(self, source: Source, reason: str, labels: Mapping[str, Any]) -> "Labels":
        return self.given(*(Proposal(role, value, source, reason) for role, value in labels.items()))

    def source(self, role: str) -> Source:
        return self.chosen[role].source

    @cached_property
    def key(self) -> RunKey:
        return RunKey(*(self.chosen[role].value for role in RunKey._fields))

    @cached_property
    def stated(self) -> frozenset[str]:
        """The roles that the user gave, by an option, the layout or a column."""
        return frozenset(role for role in self.chosen if self.source(role) <= Source.COLUMN)
