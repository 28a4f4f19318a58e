"""The layers, and the plain one-example arithmetic that the fast paths are held equal to."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..settings import PointerGeneratorSettings

# Symbol numbers. Tags have only UNKNOWN.
UNKNOWN, START, STOP = 0, 1, 2
RESERVED = 3


class Item(NamedTuple):
    """An example in numbers. `copied` is the lemma, with unknown symbols numbered past the vocabulary."""

    lemma: list[int]
    copied: list[int]
    tags: list[int]
    form: list[int]


class Encoder(nn.Module):
    """A BiLSTM, with the additive attention that the decoder reads it through."""

    def __init__(self, symbols: int, embedding: int, hidden: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(symbols, embedding)
        self.lstm = nn.LSTM(embedding, hidden, bidirectional=True)
        self.key = nn.Linear(2 * hidden, hidden)
        self.query = nn.Linear(hidden, hidden, bias=False)
        self.energy = nn.Linear(hidden, 1, bias=False)

    def directions(self) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Input weights, recurrent weights and bias: forwards, then backwards."""
        weights = dict(self.lstm.named_parameters())
        return [
            (
                weights[f"weight_ih_l0{suffix}"],
                weights[f"weight_hh_l0{suffix}"],
                weights[f"bias_ih_l0{suffix}"] + weights[f"bias_hh_l0{suffix}"],
            )
            for suffix in ("", "_reverse")
        ]

    def read(self, symbols: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
        indices = torch.tensor(symbols, device=self.embedding.weight.device)
        memory, (hidden, cell) = self.lstm(self.embedding(indices))
        return memory, hidden.sum(0), cell.sum(0)  # [length, 2H], [H], [H]

    def attend(self, memory: Tensor, state: Tensor) -> Tensor:
        return self.energy(torch.tanh(self.key(memory) + self.query(state))).squeeze(1).softmax(0)  # [length]


class Network(nn.Module):
    def __init__(self, settings: PointerGeneratorSettings, symbols: int, tags: int) -> None:
        super().__init__()
        embedding, hidden = settings.embedding_size, settings.hidden_size
        self.embedding_size, self.hidden_size, self.symbols = embedding, hidden, symbols
        self.lemma = Encoder(symbols, embedding, hidden)
        self.tags = Encoder(tags, embedding, hidden)
        self.first_hidden = nn.Linear(2 * hidden, hidden)
        self.first_cell = nn.Linear(2 * hidden, hidden)
        self.decoder = nn.LSTMCell(embedding + 4 * hidden, hidden)  # reads symbol, lemma and tag context
        self.output = nn.Linear(5 * hidden, symbols)  # reads state, lemma and tag context
        self.gate = nn.Linear(5 * hidden + embedding, 1)  # reads the same, and the symbol

    def stepper(self, item: Item) -> Callable[[int], Tensor]:
        """A function from the previous symbol to the next one's distribution, without dropout."""
        lemma_memory, lemma_hidden, lemma_cell = self.lemma.read(item.lemma)
        tag_memory, tag_hidden, tag_cell = self.tags.read(item.tags)
        hidden = self.first_hidden(torch.cat([lemma_hidden, tag_hidden]))
        cell = self.first_cell(torch.cat([lemma_cell, tag_cell]))
        copied = torch.tensor(item.copied, device=hidden.device)
        unseen = hidden.new_zeros(max(0, max(item.copied) + 1 - self.symbols))

        def step(previous: int) -> Tensor:
            nonlocal hidden, cell
            symbol = self.lemma.embedding.weight[previous if previous < self.symbols else UNKNOWN]
            pointer = self.lemma.attend(lemma_memory, hidden)
            context = torch.cat([pointer @ lemma_memory, self.tags.attend(tag_memory, hidden) @ tag_memory])
            hidden, cell = self.decoder(torch.cat([symbol, context]), (hidden, cell))
            generate = self.gate(torch.cat([hidden, context, symbol])).sigmoid()
            generated = generate * self.output(torch.cat([hidden, context])).softmax(0)
            return torch.cat([generated, unseen]).index_add(0, copied, (1 - generate) * pointer)

        return step
