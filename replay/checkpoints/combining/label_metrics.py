"""The usual ways to compute a metric from predictions. A name such as `f1` does not say which is meant."""

import re
from collections.abc import Sequence

import numpy as np


def readings(
    metric: str, texts: Sequence[str], answers: Sequence[Sequence[str]], chances: np.ndarray | None
) -> dict[str, float]:
    """The metric's value by each formula that goes by such a name. chances: [examples, classes]."""
    words = set(re.findall(r"[a-z]+1?", metric.lower()))
    meant = [text if text in right else right[0] for text, right in zip(texts, answers, strict=True)]
    if words & {"loss", "nll", "logloss"}:
        if chances is None:
            return {}
        with np.errstate(divide="ignore"):
            return {"cross-entropy": -np.log(chances[np.arange(len(meant)), list(map(int, meant))]).mean()}
    labels = {label: number for number, label in enumerate(sorted({*texts, *meant}))}
    said, true = (np.array([labels[text] for text in column]) for column in (texts, meant))
    hits, guesses, support = (
        np.bincount(numbers, minlength=len(labels)).astype(float)
        for numbers in (true[said == true], said, true)
    )
    total, accuracy = len(true), hits.sum() / len(true)

    def averaged(each: np.ndarray) -> dict[str, float]:
        return {
            "micro": accuracy,
            "macro": each.mean(),
            "macro over the references' classes": each[support > 0].mean(),
            "weighted": each @ support / total,
        } | {f"class {label}": each[number] for label, number in labels.items() if support[number]}

    recall = hits / np.maximum(support, 1)
    if words & {"f1", "f", "fscore", "fmeasure"}:
        found = averaged(2 * hits / (guesses + support))
    elif "precision" in words:
        found = averaged(hits / np.maximum(guesses, 1))
    elif "recall" in words:
        found = averaged(recall)
    elif words & {"mcc", "matthews"}:
        spread = np.sqrt((total**2 - guesses @ guesses) * (total**2 - support @ support))
        found = {"matthews": (hits.sum() * total - guesses @ support) / spread if spread else 0.0}
    elif words & {"balanced", "macro"} and words & {"accuracy", "acc"}:
        found = {"balanced": recall[support > 0].mean()}
    elif words & {"accuracy", "acc", "acc1", "top1", "exact", "em"}:
        found = {"accuracy": accuracy}
    else:
        found = {"error": 1 - accuracy} if words & {"error", "err"} else {}
    for kind in words & {"micro", "macro", "weighted"}:
        found = {way: value for way, value in found.items() if way.startswith((kind, "balanced"))}
    return found | {f"{way} %": 100 * value for way, value in found.items()}


def fits(way: str, value: float, recorded: float) -> bool:
    """A recorded score may be rounded to a hundredth of a percent."""
    return abs(value - recorded) <= (5.1e-3 if way.endswith("%") else 5.1e-5)
