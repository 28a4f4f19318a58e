"""Scoring any weights of a swept run on the examples in its journal, so that no data file is needed."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from warehouse.keys import RunKey
from warehouse.storage.checkpoints import Weights
from warehouse.storage.journals.run_log import ExampleRow, RunHistory

from ..examples import Example, Source, Symbols
from ..runtime import use_device
from ..spec import DataFormat
from .scoring import Evaluation, Scorer
from .stored import Blueprint, load_weights


class RecordedSplits:
    def __init__(self, key: RunKey, history: RunHistory) -> None:
        self._blueprint, self._examples = Blueprint.of_run(key, history), history.examples
        with as_in_a_sweep():
            self._model = self._blueprint.build()
        self._scorers: dict[str, Scorer] = {}

    def evaluate(self, weights: Weights, split: str) -> Evaluation:
        with as_in_a_sweep():
            if split not in self._scorers:
                examples = [
                    example
                    for row in self._examples[split]
                    for example in [example_of(self._blueprint.spec.data, row)] * row.copies
                ]
                self._scorers[split] = Scorer(self._model, self._blueprint.spec, {split: examples})
            load_weights(self._model, weights)
            return self._scorers[split].evaluate()

    def score(self, weights: Weights, split: str) -> tuple[dict[str, float], list[bool]]:
        """The split's metrics, and whether each example is right."""
        scores, predictions = self.evaluate(weights, split)
        judged = zip(self._examples[split], predictions[split], strict=True)
        return scores[split], [right for row, text in judged for right in [text in row.answers] * row.copies]


def example_of(data: DataFormat, row: ExampleRow) -> Example:
    """The reverse of `show_source` and `show_target`."""
    text, tags = row.source.rsplit("\t", 1) if "tags" in data.columns else (row.source, "")
    source = Source(_symbols(text, data.source_separator), _symbols(tags, data.tag_separator))
    return Example(source, tuple(_symbols(answer, data.target_separator) for answer in row.answers))


def _symbols(text: str, separator: str) -> Symbols:
    return tuple(text.split(separator) if separator and text else text)


@contextmanager
def as_in_a_sweep() -> Iterator[None]:
    """Only for a moment: the process may be a user's, with threads and random numbers of its own."""
    threads, flushed = torch.get_num_threads(), sys.float_info.min / 2 == 0
    try:
        with torch.random.fork_rng(devices=[]):
            use_device("cpu")
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(flushed)
