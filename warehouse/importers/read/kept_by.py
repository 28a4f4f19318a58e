"""Which metric a library kept its best checkpoint by, where its log only shows the outcome."""

from collections.abc import Mapping, Sequence

from .names import Vocabulary


def dev_metric(vocabulary: Vocabulary, split: str | None, name: str) -> str | None:
    """The name under which a score is stored, if it is a dev score."""
    found = vocabulary.series([(split, name)]).get((split, name))
    return found[1] if found and found[0] == "dev" else None


def only_one(fitting: Mapping[str, Sequence[float]]) -> str | None:
    """Of the metrics that fit what was kept. Those with one curve, as accuracy and micro F1 have, are one."""
    if len({tuple(curve) for curve in fitting.values()}) != 1:
        return None
    return min(fitting, key=lambda metric: (metric != "accuracy", len(metric), metric))
