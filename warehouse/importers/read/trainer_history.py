"""What transformers' Trainer logs, whether to trainer_state.json or to TensorBoard."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from ...run_facts import Ending
from ..log import Facts
from ..points import is_evaluation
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


def ending_of(entries: list[Mapping[str, Any]], rows: list[Score], *, was_told: bool = False) -> Ending:
    """Of a run short of its budget. `was_told` says that a callback had asked it to stop."""
    steps = [entry["step"] for entry in entries if type(entry.get("step")) is int]
    end = max(steps, default=0)
    if not was_told and not any("train_runtime" in entry and entry.get("step") == end for entry in entries):
        return "unfinished"
    epochs = {row.step: row.epoch for row in rows if is_evaluation((row.split, row.metric))}
    # SIGTERM ends training in good order too, but at any step. A run by epochs is then evaluated there.
    is_whole = [type(epoch) in (int, float) and epoch % 1 == 0 for epoch in epochs.values()]
    is_cut = len(is_whole) > 1 and all(is_whole[:-1]) and not is_whole[-1]
    return "dev rule" if end in epochs and not is_cut else "unfinished"


def table_of(
    path: Path, format: str, row_name: str, rows: list[Score], checkpoints: Mapping[int, str], facts: Facts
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
    return Table(
        path, format, names, [pl.DataFrame(columns)], row_name, replace(facts, zero_is_untrained=True)
    )
