"""Examples, as readers give them and models take them."""

from dataclasses import dataclass, field
from typing import NamedTuple

Symbols = tuple[str, ...]


class Source(NamedTuple):
    """What a model reads. Only inflection has tags."""

    symbols: Symbols
    tags: Symbols = ()


class Example(NamedTuple):
    """A source and its right answers. A training example has just one."""

    source: Source
    answers: tuple[Symbols, ...]


@dataclass(frozen=True)
class Dataset:
    """One language's examples, prepared and cut to the task's limits. Repeated tokens stay repeated."""

    train: list[Example]
    dev: list[Example]
    test: list[Example]
    # In a fold, the training rows that it leaves out.
    heldout: list[Example] = field(default_factory=list)
    # The splits that a limit has cut, and how many examples their files have, in words.
    cut_from: dict[str, str] = field(default_factory=dict, compare=False)
    # With `header = true`, the column names that the files began with, joined by tabs.
    headers: list[str] = field(default_factory=list, compare=False)
