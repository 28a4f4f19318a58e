"""Encoding many sequences for decoding. An LSTM's state depends only on the prefix it has read, so each
distinct prefix (and, backwards, each distinct suffix) is computed once."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from .network import Encoder
from .training import padded


def doubled_candidate(weight: Tensor) -> Tensor:
    """LSTM weights [4H, ...] whose candidate gate is doubled, as `sigmoid_cell` expects."""
    weight = weight.clone()
    weight.chunk(4)[2].mul_(2)
    return weight


def sigmoid_cell(gates: Tensor, cell: Tensor) -> Tensor:
    """One LSTM step by tanh(x) = 2 sigmoid(2x) - 1. Overwrites both arguments; returns the hidden state."""
    enter, forget, candidate, show = gates.sigmoid_().chunk(4, 1)
    cell.mul_(forget).addcmul_(enter, candidate, value=2).sub_(enter)
    return (cell * 2).sigmoid_().mul_(2).sub_(1).mul_(show)


class _Trie:
    def __init__(self, sequences: Sequence[Sequence[int]], device: torch.device) -> None:
        levels: list[dict[tuple[int, int], int]] = [{} for _ in range(max(map(len, sequences)))]
        paths = []
        for sequence in sequences:
            path = [0]
            for level, symbol in zip(levels, sequence, strict=False):
                path.append(level.setdefault((path[-1], symbol), len(level)))
            paths.append(path[1:])
        starts = list(accumulate(map(len, levels), initial=0))
        self.paths = [[start + node for start, node in zip(starts, path, strict=False)] for path in paths]
        # For each depth: every node's parent in the level above, and its symbol.
        self._levels = [
            torch.tensor(list(level), device=device).t().contiguous().unbind() for level in levels
        ]

    def states(self, embeddings: Tensor, *weights: Tensor) -> tuple[Tensor, Tensor]:
        """Every node's hidden state and cell [nodes, H]."""
        from_input, from_state, bias = map(doubled_candidate, weights)
        table, from_state = torch.addmm(bias, embeddings, from_input.t()), from_state.t().contiguous()
        hiddens, cells = [table.new_zeros(1, len(from_state))], [table.new_zeros(1, len(from_state))]
        for parents, symbols in self._levels:
            gates = table.index_select(0, symbols).addmm_(hiddens[-1].index_select(0, parents), from_state)
            cells.append(cells[-1].index_select(0, parents))
            hiddens.append(sigmoid_cell(gates, cells[-1]))
        return torch.cat(hiddens[1:]), torch.cat(cells[1:])


class Encoded(NamedTuple):
    memory: Tensor  # [positions, 2H], of the distinct sequences one after another
    hidden: Tensor  # [sequences, H]
    cell: Tensor  # [sequences, H]


class Sequences:
    """The lemmas, or the tag bundles, of the sources to decode."""

    def __init__(self, sequences: Sequence[list[int]], device: torch.device) -> None:
        numbers: dict[tuple[int, ...], int] = {}
        which = [numbers.setdefault(tuple(sequence), len(numbers)) for sequence in sequences]
        self._tries = _Trie(list(numbers), device), _Trie([sequence[::-1] for sequence in numbers], device)
        forwards, backwards = (trie.paths for trie in self._tries)
        self._nodes = [
            torch.tensor([node for path in paths for node in path], device=device)
            for paths in (forwards, [path[::-1] for path in backwards])
        ]
        self._ends = [
            torch.tensor([paths[n][-1] for n in which], device=device) for paths in (forwards, backwards)
        ]
        starts = list(accumulate(map(len, numbers), initial=0))
        positions = torch.from_numpy(padded([range(starts[n], starts[n + 1]) for n in which], fill=-1))
        self.lengths = (positions >= 0).sum(1)  # [sequences], on the CPU
        self.mask = torch.where(positions < 0, -torch.inf, 0.0).to(device)  # [sequences, longest]
        self.positions = positions.clamp_min(0).to(device)  # rows of `Encoded.memory`

    def encode(self, encoder: Encoder) -> Encoded:
        parts = []
        for trie, nodes, ends, weights in zip(
            self._tries, self._nodes, self._ends, encoder.directions(), strict=True
        ):
            hidden, cell = trie.states(encoder.embedding.weight, *weights)
            parts.append(
                Encoded(
                    hidden.index_select(0, nodes), hidden.index_select(0, ends), cell.index_select(0, ends)
                )
            )
        forwards, backwards = parts
        return Encoded(
            torch.cat([forwards.memory, backwards.memory], 1),
            forwards.hidden + backwards.hidden,
            forwards.cell + backwards.cell,
        )
