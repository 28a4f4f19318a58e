"""What transformers' Trainer logs, whether to trainer_state.json or to TensorBoard."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from ..log import Facts
from .names import SPLITS, split_and_metric
from .table import LINE, Record, Table


class Score(NamedTuple):
    line: int
    epoch: Any
    step: Any
    split: str
    metric: str
    value: Any


def scores(entries: Iterable[Record]) -> Iterator[Score]:
    ended_at = None
    for number, entry in entries:
        step = entry.get("step")
        if "train_runtime" in entry:
            ended_at = step  # These are totals, whose `train_loss` belongs to no epoch.
            continue
        epoch = 0 if step == 0 else entry.get("epoch")  # Some versions log no epoch before training.
        # After training the best weights may have been loaded, though the step still reads the last.
        for key, split, metric in _names(tuple(entry), ended_at is not None and step == ended_at):
            yield Score(number, epoch, step, split, metric, entry[key])


@lru_cache(maxsize=256)
def _names(keys: tuple[str, ...], is_final: bool) -> list[tuple[str, str, str]]:
    named = ((key, *split_and_metric(key, keys)) for key in keys if key not in ("epoch", "step"))
    return [
        (key, f"final_{SPLITS.get(split, split)}" if is_final else split, metric)
        for key, split, metric in named
    ]


def table_of(
    path: Path, format: str, row_name: str, rows: list[Score], checkpoints: Mapping[int, str]
) -> Table:
    cells = dict(zip(Score._fields, zip(*rows, strict=True), strict=False))
    columns = [pl.Series(LINE, cells.pop("line", ()), pl.UInt32)]
    if checkpoints:
        cells["checkpoint"] = tuple(checkpoints.get(row.step) for row in rows)
    for name, own in cells.items():
        kinds = set(map(type, own)) - {type(None)}
        if kinds - {int, float}:
            texts = own if kinds == {str} else [None if cell is None else str(cell) for cell in own]
            columns.append(pl.Series(name, texts, pl.String))
        elif kinds:
            columns.append(pl.Series(name, own, pl.Float64, strict=False))
    names = [column.name for column in columns[1:]]
    return Table(path, format, names, [pl.DataFrame(columns)], row_name, Facts(zero_is_untrained=True))
