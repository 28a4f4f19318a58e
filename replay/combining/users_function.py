"""Scoring with the function that a user gave `replay.score`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from warehouse.errors import ReplayError
from warehouse.journals.run_log import RunHistory
from warehouse.keys import RunKey
from warehouse.recorder import checked_outcomes, checked_scores

from .averaging import Weights
from .combination import Combination
from .sources import Source

ScoringFunction = Callable[[Weights, str, RunKey], Mapping[str, Any]]
Judgement = tuple[dict[str, float], list[bool]]  # a split's metrics, and its outcomes if they are known


@dataclass
class UsersJudge:
    function: ScoringFunction
    key: RunKey
    history: RunHistory
    source: Source
    names: Mapping[int, str]
    metrics: Mapping[str, set[str]]  # split -> those that its scores must have
    scratch: Path  # a folder that lasts as long as one call of `replay.score`

    def score(self, weights: Weights, combination: Combination, split: str) -> Judgement:
        # Copies, since `torch.from_numpy` shares memory, and a model may then write to its buffers. Torch
        # cannot take NumPy's bfloat16, and float32 holds every such number exactly.
        own = {
            name: array.astype(np.float32 if array.dtype == ml_dtypes.bfloat16 else array.dtype)
            for name, array in weights.items()
        }
        returned = self.function(own, split, self.key)
        if not isinstance(returned, Mapping):
            raise ReplayError(
                f'The scoring function must return scores such as {{"accuracy": 0.8}}, not {returned!r}.'
            )
        scores = checked_scores(
            split, {name: value for name, value in returned.items() if name != "outcomes"}
        )
        if lacking := sorted(self.metrics[split] - scores.keys()):
            raise ReplayError(
                f"The scoring function gave no {lacking[0]} for {split}. Name metrics as the run's curves "
                f"do. It gave: {', '.join(scores) or 'none'}."
            )
        return scores, checked_outcomes(split, returned["outcomes"]) if "outcomes" in returned else []
