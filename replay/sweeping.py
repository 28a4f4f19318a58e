"""A sweep, given what it needs from this package: the policies that say how far to train."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .own import coordinator, plan


def open_sweep(request: "plan.Request", processes: int | None, cluster: str | None) -> "coordinator.Sweep":
    from .engine.run_lengths import devlang_epochs, rule_has_fired
    from .own import coordinator, workers

    # Only workers import torch, and they start after every file has been read.
    if find_spec("torch") is None:
        raise ModuleNotFoundError(name="torch")
    return coordinator.Sweep(
        request,
        coordinator.Policies(devlang_epochs, rule_has_fired),
        lambda runs: (
            workers.cluster_workers(cluster)
            if cluster
            else workers.local_workers(min(runs, processes or workers.available_cores()))
        ),
    )
