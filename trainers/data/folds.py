"""Dealing a training file into parts, by its rows alone."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ..examples import Dataset, Example
from ..spec import DataFormat
from .datasets import by_source


def tickets(train: Sequence[Example], data: DataFormat) -> list[bytes]:
    """A hash for each row, whatever their order. Rows that must stay together share one."""
    seen: Counter[Example] = Counter()
    names = []
    for example in train:
        seen[example] += 1
        names.append(json.dumps(example.source if data.several_answers else [example, seen[example]]))
    return [hashlib.sha256(name.encode()).digest() for name in names]


def deal(dataset: Dataset, data: DataFormat, folds: int) -> list[Dataset]:
    """The data of each fold, which trains on all parts but its own."""
    drawn = tickets(dataset.train, data)
    part = {ticket: rank % folds for rank, ticket in enumerate(sorted(set(drawn)))}
    dealt = []
    for fold in range(folds):
        train: list[Example] = []
        heldout: list[Example] = []
        for example, ticket in zip(dataset.train, drawn, strict=True):
            (heldout if part[ticket] == fold else train).append(example)
        dealt.append(
            replace(dataset, train=train, heldout=by_source(heldout) if data.several_answers else heldout)
        )
    return dealt
