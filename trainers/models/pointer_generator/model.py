"""The pointer-generator as the training loop sees it: symbols in, symbols out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch

from ...examples import Example, Source, Symbols
from ...runtime import uses_kernels
from ..base import Model, Vocabulary, sorted_symbols
from ..settings import PointerGeneratorSettings
from . import plain
from .network import RESERVED, START, STOP, UNKNOWN, Item, Network

if TYPE_CHECKING:
    from .decoding import Sources


class Prepared(NamedTuple):
    items: list[Item]
    limits: list[int]
    alphabets: list[list[str]]
    for_kernels: "Sources | None"


class PointerGenerator(Model[PointerGeneratorSettings, Item]):
    def __init__(self, settings: PointerGeneratorSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self._alphabet = [""] * RESERVED + vocabulary["symbols"]
        self._symbols = {symbol: RESERVED + n for n, symbol in enumerate(vocabulary["symbols"])}
        self._tags = {tag: UNKNOWN + 1 + n for n, tag in enumerate(vocabulary["tags"])}
        self._growth = int(vocabulary["largest_growth"][0])
        self.network = Network(settings, len(self._alphabet), len(self._tags) + 1)

    @classmethod
    def build_vocabulary(cls, train: Sequence[Example]) -> Vocabulary:
        growth = max(len(answers[0]) - len(source.symbols) for source, answers in train)
        return {
            "symbols": sorted_symbols(source.symbols + answers[0] for source, answers in train),
            "tags": sorted_symbols(source.tags for source, _ in train),
            "largest_growth": [str(max(growth, 0))],
        }

    def training_items(self, train: Sequence[Example]) -> list[Item]:
        return [self._item(source, answers[0]) for source, answers in train]

    def loss(self, batch: Sequence[Item]) -> torch.Tensor:
        return plain.batch_loss(self.network, batch, self._dropout)

    def backward(self, batch: Sequence[Item]) -> torch.Tensor | float:
        if not uses_kernels(self.device):
            return super().backward(batch)
        from . import training

        return training.backward(self.network, batch, self._dropout)

    def prepare(self, sources: Sequence[Source]) -> Prepared:
        items, limits = list(map(self._item, sources)), list(map(self.output_limit, sources))
        for_kernels = None
        if uses_kernels(self.device):
            from .decoding import Sources

            for_kernels = Sources(items, limits)
        return Prepared(items, limits, list(map(self._alphabet_of, sources)), for_kernels)

    @torch.inference_mode()
    def decode_with_chances(self, prepared: Prepared) -> list[tuple[Symbols, float]]:
        if prepared.for_kernels:
            from . import decoding

            outputs = decoding.decode(self.network, prepared.for_kernels)
        else:
            outputs = plain.decode(self.network, prepared.items, prepared.limits)
        return [
            (tuple(map(alphabet.__getitem__, output)), chance)
            for (output, chance), alphabet in zip(outputs, prepared.alphabets, strict=True)
        ]

    def decode_one(self, source: Source) -> Symbols:
        return self.decode(self.prepare([source])._replace(for_kernels=None))[0]

    @property
    def decodes_independently(self) -> bool:
        return uses_kernels(self.device)

    def output_limit(self, source: Source) -> int:
        """Ends a decoder that loops, well past the longest form that the training set suggests."""
        return len(source.symbols) + self._growth + 15

    @property
    def _dropout(self) -> float:
        return self.settings.dropout if self.training else 0

    def _alphabet_of(self, source: Source) -> list[str]:
        """The vocabulary, then the lemma's unknown symbols, which can be copied though not generated."""
        unknown = [symbol for symbol in dict.fromkeys(source.symbols) if symbol not in self._symbols]
        return self._alphabet + unknown if unknown else self._alphabet

    def _item(self, source: Source, form: Symbols = ()) -> Item:
        alphabet = self._alphabet_of(source)
        copied = [self._symbols.get(symbol) or alphabet.index(symbol, RESERVED) for symbol in source.symbols]
        return Item(
            lemma=[START, *(self._symbols.get(symbol, UNKNOWN) for symbol in source.symbols), STOP],
            copied=[START, *copied, STOP],
            # Without tags, the tag encoder reads one constant symbol.
            tags=[self._tags.get(tag, UNKNOWN) for tag in source.tags] or [UNKNOWN],
            form=[self._symbols[symbol] for symbol in form],
        )
