"""AllenNLP's `metrics_epoch_N.json`, one for each epoch."""

import re
from collections.abc import Iterator
from typing import Any

from ....batching import grouped
from ...log import Facts
from ..kept_by import dev_metric, only_one
from ..log_file import Format, LogFile, Together
from ..table import Table

_NO_SCORE = re.compile(r"(best|peak)_.*|training_(duration|start_epoch|epochs)|.*_memory_MB")


def recognises(file: LogFile) -> bool:
    is_named = bool(re.fullmatch(r"(?i)metrics_epoch_\d+\.json", file.path.name))
    return is_named and {"epoch", "training_duration"} <= file.json_object.keys()


def read(files: list[LogFile]) -> Iterator[Table]:
    for own in grouped(files, lambda file: file.path.parent).values():
        epochs = [file.json_object for file in own]
        scores = ({name: one[name] for name in one if not _NO_SCORE.fullmatch(name)} for one in epochs)
        # The totals are written when training ends.
        has_ended = own[0].path.with_name("metrics.json").is_file()
        facts = Facts(ending="finished" if has_ended else None, kept_by=_kept_by(own[0], epochs))
        claims = ["metrics.json", "metrics_epoch_*.json", "meta.json", "log/*tfevents*", "*.log"]
        yield Table.of_records(
            own[-1].path, "AllenNLP", enumerate(scores, 1), "file", facts=facts, claims=claims, is_named=False
        )


def _kept_by(file: LogFile, epochs: list[dict[str, Any]]) -> str | None:
    """The score that sets a record, one way or the other, in just the epochs that are called the best."""
    is_best = [epoch.get("best_epoch") == epoch["epoch"] for epoch in epochs]
    fitting = {}
    for name in (name for name in epochs[0] if name.startswith("validation_")):
        curve: list[Any] = [epoch.get(name) for epoch in epochs]
        metric = dev_metric(file.vocabulary, None, name)
        if metric and all(type(value) in (int, float) for value in curve):
            for best in (min, max):
                records = [n == 0 or best(curve[: n + 1]) != best(curve[:n]) for n in range(len(curve))]
                if records == is_best:
                    fitting[metric] = curve
    return only_one(fitting)


FORMAT = Format(("metrics_epoch_*.json",), recognises, Together(read))
