"""What one evaluation of transformers' Trainer says. This does not import transformers."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import ReplayError
from ..importers.read.names import Vocabulary, split_and_metric
from ..recording.predictions import MOST_PROBABILITIES

# From an EvalPrediction to predictions and references, and perhaps sources, as the recorder takes them.
Reader = Callable[[Any], Sequence[Any]]


def classes(evaluation: Any) -> Sequence[Any]:
    """A classifier's probabilities, or its classes where `preprocess_logits_for_metrics` left only those."""
    given, labels = evaluation.predictions, evaluation.label_ids
    logits = given[0] if isinstance(given, tuple) else given
    if isinstance(logits, np.ndarray) and isinstance(labels, np.ndarray) and labels.ndim == 1:
        if logits.ndim == 1 and logits.dtype.kind in "iu":
            return logits, labels
        if logits.ndim == 2 and logits.shape[1] > 1 and logits.dtype.kind == "f":
            if logits.size > MOST_PROBABILITIES:
                return logits.argmax(axis=1), labels
            odds = np.exp(logits.astype(float) - logits.max(axis=1, keepdims=True))
            return odds / odds.sum(axis=1, keepdims=True), labels
    raise ReplayError("The model does not give one class an example. Give `with_predictions` a `read`.")


class WithPredictions:
    """A `compute_metrics` that keeps what it was given, which the Trainer shows to no callback."""

    def __init__(self, compute_metrics: Callable[..., Any], read: Reader | None = None) -> None:
        self.compute_metrics, self.read = compute_metrics, read or classes
        self.latest: Any = None

    def __call__(self, evaluation: Any, **batched: Any) -> Any:
        self.latest = evaluation
        return self.compute_metrics(evaluation, **batched)


def scores_by_split(metrics: Mapping[str, Any]) -> dict[str, Any]:
    logged = {
        split_and_metric(name, metrics): value
        for name, value in metrics.items()
        if isinstance(value, numbers.Real) and name.startswith("eval_")
    }
    scores: dict[str, Any] = {}
    for name, (split, metric) in Vocabulary({}).series(logged).items():
        scores.setdefault(split, {})[metric] = logged[name[0] or "", name[1]]
    return scores


def stand_ins(prefix: str) -> dict[str, float]:
    """Metrics from which `scores_by_split` tells the split of the set that is evaluated under `prefix`."""
    return {f"{prefix}_loss": 0.0, f"{prefix}_runtime": 0.0}
