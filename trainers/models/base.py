"""What the training loop asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import torch

from ..examples import Example, Source, Symbols

# Symbols by role, such as "source" and "target". Plain lists, so that they are stored as JSON.
Vocabulary = dict[str, list[str]]

SettingsT = TypeVar("SettingsT")
ItemT = TypeVar("ItemT")


class Model(torch.nn.Module, ABC, Generic[SettingsT, ItemT]):
    """A network with its vocabulary. All its weights are float32 parameters, and it has no other state.

    All randomness comes from torch's global generator, which the loop seeds. The loop also owns
    the optimizer, the device (`model.to`) and the train or eval mode.
    """

    def __init__(self, settings: SettingsT, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.settings = settings
        self.vocabulary = vocabulary

    @classmethod
    def build_vocabulary(cls, train: Sequence[Example]) -> Vocabulary:
        """The symbols of the training set, in an order that does not depend on hashing."""
        return {
            "source": sorted_symbols(example.source.symbols for example in train),
            "tags": sorted_symbols(example.source.tags for example in train),
            "target": sorted_symbols(example.answers[0] for example in train),
        }

    @abstractmethod
    def training_items(self, train: Sequence[Example]) -> list[ItemT]:
        """One item an example: whatever can be worked out once. It may not depend on weights or chance."""

    def batches(self, items: Sequence[ItemT], size: int) -> Iterable[Sequence[ItemT]]:
        """One epoch's batches: each item once, in random order."""
        return chunks([items[index] for index in torch.randperm(len(items)).tolist()], size)

    @abstractmethod
    def loss(self, batch: Sequence[ItemT]) -> torch.Tensor:
        """The scalar to minimize for one batch."""

    def backward(self, batch: Sequence[ItemT]) -> torch.Tensor | float:
        """Add the gradient of the batch's loss to each parameter's `grad`, in place, and return the loss."""
        loss = self.loss(batch)
        loss.backward()
        return loss.detach()

    @abstractmethod
    def prepare(self, sources: Sequence[Source]) -> Any:
        """Index and batch distinct sources once, for any number of `decode` calls. Independent of weights."""

    @abstractmethod
    def decode_with_chances(self, prepared: Any) -> list[tuple[Symbols, float]]:
        """The greedy output for each prepared source, in their order, and the probability of its steps."""

    def decode(self, prepared: Any) -> list[Symbols]:
        return [output for output, _ in self.decode_with_chances(prepared)]

    @abstractmethod
    def decode_one(self, source: Source) -> Symbols:
        """The plain version of `decode`, which tests hold it equal to."""

    @property
    def decodes_independently(self) -> bool:
        """Whether `decode` rounds a source's numbers alike whatever other sources it is given."""
        return False

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def sorted_symbols(sequences: Iterable[Symbols]) -> list[str]:
    return sorted({symbol for sequence in sequences for symbol in sequence})


def chunks(items: Sequence[ItemT], size: int) -> Iterator[Sequence[ItemT]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def steps_per_check(device: torch.device) -> int:
    """How often a decoder looks for finished rows. Doing so makes the host wait for an accelerator."""
    return 1 if device.type == "cpu" else 8
