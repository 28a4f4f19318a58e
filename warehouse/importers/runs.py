"""A run as one log has it, before the logs are joined."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..keys import RunKey
from .names import Series
from .points import Points
from .table import Table

Labels = Mapping[str, str]  # role -> label


@dataclass
class Origin:
    """What a log's path says."""

    labels: dict[str, str]
    seed: int | None = None  # from `seed3`
    trial: str = ""  # such as `trial_3`, which the labels take for a seed
    seed_below: bool = False  # whether either stands in or below the language's folder


@dataclass(eq=False)
class LoggedRun:
    """What one file says about one run."""

    key: RunKey
    table: Table
    is_long: bool
    origin: Origin
    stated: frozenset[str]  # the roles that an option, the layout or a column gave
    series: dict[Series, Points] = field(default_factory=dict)
    checkpoints: list[tuple[float, float, str]] = field(default_factory=list)  # epoch, step, name
    hyperparameters: dict[str, Any] | None = None
    saved_seed: int | None = None  # the seed among the hyperparameters
    is_split_off: bool = False  # whether its language was read from the names of scores
    home: Path = Path()  # the run's own folder
    withdrawn: list[tuple[Series, Points]] = field(default_factory=list)  # what was taken out of `series`
    is_left_out: bool = False
    rate_falls: bool = False
    siblings: tuple[str, str] | None = None  # its task and language, less a logger's `version_N` or time
    # What a series is called where Lightning's loader stays in the metric's name, as format 1 stored it.
    loader_names: dict[Series, Series] = field(default_factory=dict)

    def adopt(self, other: "LoggedRun") -> None:
        """Become a part of that run."""
        self.key, self.origin, self.stated, self.home = other.key, other.origin, other.stated, other.home
        self.hyperparameters, self.saved_seed = other.hyperparameters, other.saved_seed
        self.siblings = other.siblings
        self.table.trial = other.table.trial
