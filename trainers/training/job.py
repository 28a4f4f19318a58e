"""What a sweep hands to a worker. Importing this loads no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from warehouse.keys import RunKey
from warehouse.run_facts import RunFacts

from ..examples import Dataset
from ..spec import TaskSpec

# Whether a stopping rule (budget, extension) has ended within a dev accuracy curve.
RuleCheck = Callable[[Sequence[float], int, int | None], bool]


@dataclass(frozen=True)
class Job:
    """Train one run until the task's rule has fired and `min_epochs` are recorded."""

    root: Path
    key: RunKey
    spec: TaskSpec
    dataset: Dataset
    device: str
    min_epochs: int
    rule_has_fired: RuleCheck
    folds: int | None = None  # how many there are, if the run is one of them
    defer_test: bool = False  # record the test examples, and leave their scores for later

    @property
    def facts(self) -> RunFacts:
        facts = RunFacts(defers_test=self.defer_test or None)
        if self.dataset.dev and not self.folds:
            return facts
        return facts._replace(ended_by="budget", folds=self.folds, lacks_dev=not self.dataset.dev or None)
