"""Decoding evaluation sets, and scoring what comes out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count, repeat
from typing import Any, NamedTuple

import torch
from rapidfuzz.distance import Levenshtein

from warehouse.storage.journals.run_log import ExampleRow

from ..examples import Example
from ..models.base import Model, chunks
from ..spec import TaskSpec
from .error_rates import error_rates


class Evaluation(NamedTuple):
    scores: dict[str, dict[str, float]]  # split -> metric -> value
    predictions: dict[str, list[str]]  # split -> one text for each of the scorer's rows


def rows_of(spec: TaskSpec, examples: Sequence[Example]) -> list[ExampleRow]:
    """As a journal keeps them."""
    return [
        ExampleRow(spec.show_source(source), [spec.show_target(answer) for answer in answers], copies)
        for (source, answers), copies in Counter(examples).items()
    ]


class Scorer:
    """Scores a model's present weights on some splits. Equal sources are decoded once.

    A split must give the same predictions whatever it is scored along with. So where a product's rounding
    can depend on its batch, each split is decoded by itself.
    """

    def __init__(
        self, model: Model[Any, Any], spec: TaskSpec, splits: Mapping[str, Sequence[Example]]
    ) -> None:
        self._model, self._spec = model, spec
        self._counts = {split: Counter(examples) for split, examples in splits.items()}
        self._prepared = []
        self._places: dict[str, list[int]] = {}  # each example's place among the outputs of all passes
        start = 0
        for together in chunks(list(splits), max(1, len(splits)) if model.decodes_independently else 1):
            sources = dict.fromkeys(example.source for split in together for example in self._counts[split])
            places = dict(zip(sources, count(start)))
            self._places |= {split: [places[e.source] for e in self._counts[split]] for split in together}
            self._prepared.append(model.prepare(list(sources)))
            start += len(sources)
        self.rows = {split: rows_of(spec, examples) for split, examples in splits.items()}

    def evaluate(self) -> Evaluation:
        self._model.eval()
        evaluation = Evaluation({}, {})
        with torch.no_grad():
            outputs = [output for prepared in self._prepared for output in self._model.decode(prepared)]
        for split, counts in self._counts.items():
            texts, right, distance = [], 0, 0
            for example, row, place in zip(counts, self.rows[split], self._places[split], strict=True):
                output = outputs[place]
                texts.append(self._spec.show_target(output))
                if texts[-1] in row.answers:
                    right += row.copies
                else:
                    distance += row.copies * min(map(Levenshtein.distance, repeat(output), example.answers))
            total = counts.total()
            evaluation.scores[split] = {"accuracy": right / total, "edit_distance": distance / total}
            if self._spec.error_rates:
                placed = zip(counts.items(), self._places[split], strict=True)
                rows = [(outputs[place], example.answers, copies) for (example, copies), place in placed]
                evaluation.scores[split] |= error_rates(rows)
            evaluation.predictions[split] = texts
        return evaluation
