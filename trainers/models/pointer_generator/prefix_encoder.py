"""Encoding many sequences for decoding. Each distinct prefix, and backwards each suffix, is read once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..base import chunks
from ..kernels.bounds import require, require_row
from ..kernels.compiling import kernel
from ..kernels.matrices import add_product, clear_row, copy_row, packed, zeros
from ..kernels.trie import Trie, TrieReader
from ..kernels.vectors import LANES, load, store
from .attention import Memory
from .network import Encoder


class _Block(NamedTuple):
    """Some sequences. Each distinct one has a run of positions, and a position has a node in either trie."""

    spans: np.ndarray  # [sequences, 2]: the first position, and how many
    nodes: np.ndarray  # those in use: of the forward trie, then of the backward one
    forward_nodes: int
    places: np.ndarray  # [positions, 2]: where in `nodes` a position's two are


class Sequences:
    """The lemmas, or the tag bundles, of the sources to decode, in blocks of `block_size`."""

    def __init__(self, sequences: Sequence[list[int]], block_size: int) -> None:
        numbers: dict[tuple[int, ...], int] = {}
        which = [numbers.setdefault(tuple(sequence), len(numbers)) for sequence in sequences]
        self.tries = Trie(list(numbers)), Trie([sequence[::-1] for sequence in numbers])
        self.ends = [np.array([path[-1] for path in trie.paths])[which] for trie in self.tries]
        self.blocks = [self._block(block) for block in chunks(which, block_size)]

    def _block(self, numbers: Sequence[int]) -> _Block:
        distinct, which = np.unique(numbers, return_inverse=True)
        (forwards, forward_places), (backwards, backward_places) = (
            np.unique([node for n in distinct for node in trie.paths[n][::way]], return_inverse=True)
            for trie, way in zip(self.tries, (1, -1), strict=True)
        )
        lengths = np.array([len(self.tries[0].paths[n]) for n in distinct])
        return _Block(
            np.stack([np.cumsum(lengths) - lengths, lengths], 1)[which],
            np.concatenate([forwards, backwards]),
            len(forwards),
            np.stack([forward_places, len(forwards) + backward_places], 1),
        )


@kernel
def _project(
    block: _Block,
    hidden: tuple[np.ndarray, ...],
    weights: tuple[np.ndarray, ...],
    key_bias: np.ndarray,
    states: np.ndarray,
    products: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
) -> None:
    """A position's value and key are each the sum of its two nodes' products."""
    bounds, width, size = (0, block.forward_nodes, len(block.nodes)), values.shape[1], keys.shape[1]
    require(0 <= block.forward_nodes <= len(block.nodes) and block.places.shape[1] == 2)
    require(len(block.places) <= min(len(keys), len(values)) and width % LANES == 0)
    require_row(key_bias, 0, size)
    for way in range(2):
        start, end = bounds[way], bounds[way + 1]
        for row in range(start, end):
            copy_row(states, row, hidden[way], block.nodes[row])
            clear_row(products, row)
        add_product(products[start:end], states[start:end], weights[way])
    for position in range(len(block.places)):
        one, other = block.places[position, 0], block.places[position, 1]
        require_row(products, one, width + size)
        require_row(products, other, width + size)
        for at in range(0, width, LANES):
            store(
                values, position, at, LANES, load(products, one, at, LANES) + load(products, other, at, LANES)
            )
        for at in range(0, size, LANES):
            both = load(products, one, width + at, size - at) + load(products, other, width + at, size - at)
            store(keys, position, at, size - at, both + load(key_bias, 0, at, size - at))


class Encoded:
    """Sequences as the present weights read them."""

    def __init__(self, sequences: Sequences, encoder: Encoder, to_sums: Tensor, query_column: int) -> None:
        self._blocks, self._encoder, self._query_column = sequences.blocks, encoder, query_column
        self._weights = tuple(
            packed(half.t()) for half in torch.cat([to_sums, encoder.key.weight]).chunk(2, 1)
        )
        states = [
            TrieReader(encoder.embedding.weight, weights).states(trie)
            for trie, weights in zip(sequences.tries, encoder.directions(), strict=True)
        ]
        self.hidden, self.cells = zip(*states, strict=True)  # for each direction, [nodes, H]
        self._width = len(to_sums)

    def memories(self) -> Iterator[Memory]:
        """One for each block. Each overwrites the one before."""
        size, width = self._encoder.key.out_features, self._width
        nodes = max(len(block.nodes) for block in self._blocks)
        positions = max(len(block.places) for block in self._blocks)
        scratch = zeros(nodes, size), zeros(nodes, width + size + -size % LANES)
        keys, values = zeros(positions, size), zeros(positions, width)
        bias, energy = (
            self._encoder.key.bias.detach().numpy()[None],
            self._encoder.energy.weight.detach().numpy(),
        )
        for block in self._blocks:
            _project(block, self.hidden, self._weights, bias, *scratch, keys, values)
            yield Memory(keys, values, energy, block.spans, self._query_column)
