"""Encoding many sequences for decoding. Each distinct prefix, and backwards each suffix, is read once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..base import chunks
from ..kernels.bounds import require, require_row
from ..kernels.compiling import kernel
from ..kernels.matrices import add_product, clear_row, copy_row, empty, packed
from ..kernels.trie import Trie, TrieReader
from ..kernels.vectors import LANES, load, store
from .attention import Memory, factor
from .network import Encoder
from .shares import Side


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
    positions: np.ndarray,
) -> None:
    """A position's value and key are each the sum of its two nodes' products."""
    bounds, size = (0, block.forward_nodes, len(block.nodes)), key_bias.shape[1]
    width = positions.shape[1] - size
    require(0 <= block.forward_nodes <= len(block.nodes) and block.places.shape[1] == 2)
    require(len(block.places) <= len(positions) and width >= 0 and width % LANES == size % LANES == 0)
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
            both = load(products, one, at, LANES) + load(products, other, at, LANES)
            store(positions, position, at, LANES, both)
        for at in range(width, width + size, LANES):
            both = load(products, one, at, LANES) + load(products, other, at, LANES)
            store(positions, position, at, LANES, factor(both + load(key_bias, 0, at - width, LANES)))


class Encoded:
    """Sequences as the present weights read them."""

    def __init__(self, sequences: Sequences, encoder: Encoder, side: Side) -> None:
        self._blocks, self._side = sequences.blocks, side
        self._weights = tuple(packed(half.T) for half in np.hsplit(side.projection, 2))
        states = [
            TrieReader(encoder.embedding.weight, weights).states(trie)
            for trie, weights in zip(sequences.tries, encoder.directions(), strict=True)
        ]
        self.hidden, self.cells = zip(*states, strict=True)  # for each direction, [nodes, H]

    def memories(self) -> Iterator[Memory]:
        """One for each block. Each overwrites the one before."""
        side, width = self._side, len(self._side.projection)
        nodes = max(len(block.nodes) for block in self._blocks)
        scratch = empty(nodes, self.hidden[0].shape[1]), empty(nodes, width)
        positions = empty(max(len(block.places) for block in self._blocks), width)
        for block in self._blocks:
            _project(block, self.hidden, self._weights, side.key_bias, *scratch, positions)
            yield Memory(positions, side.energy, block.spans, side.query_column)
