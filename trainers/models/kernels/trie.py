"""Reading many sequences with an LSTM. Its state depends only on the prefix it has read, so each distinct
prefix is computed once."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from torch import Tensor

from .bounds import require_row
from .compiling import kernel
from .lstm import cell_forward
from .matrices import add_product, copy_row, empty, packed, product, zeros

# Nodes that go through the LSTM together: few enough to stay in cache.
_GROUP = 24


@kernel
def _read(
    groups: np.ndarray,
    nodes: np.ndarray,
    table: np.ndarray,
    weight: np.ndarray,
    before: np.ndarray,
    gates: np.ndarray,
    hidden: np.ndarray,
    cells: np.ndarray,
) -> None:
    for group in range(len(groups) - 1):
        start, size = groups[group], groups[group + 1] - groups[group]
        for row in range(size):
            require_row(nodes, start + row, 2)
            copy_row(before, row, hidden, nodes[start + row, 0])
            copy_row(gates, row, table, nodes[start + row, 1])
        add_product(gates[:size], before[:size], weight)
        for row in range(size):
            cell_forward(gates, row, hidden, cells, nodes[start + row, 0], start + row)


class Trie:
    """Nodes are numbered depth by depth. Node 0 is the empty prefix."""

    def __init__(self, sequences: Sequence[Sequence[int]]) -> None:
        levels: list[dict[tuple[int, int], int]] = [{} for _ in range(max(map(len, sequences)))]
        paths = []
        for sequence in sequences:
            path = [0]
            for level, symbol in zip(levels, sequence, strict=False):
                path.append(level.setdefault((path[-1], symbol), len(level)))
            paths.append(path[1:])
        starts = list(accumulate(map(len, levels), initial=1))
        self.paths = [[start + node for start, node in zip(starts, path, strict=False)] for path in paths]
        nodes = [(0, 0)]
        groups: list[int] = []
        for above, start, level in zip([0, *starts], starts, levels, strict=False):
            nodes += [(above + parent, symbol) for parent, symbol in level]
            groups += range(start, start + len(level), _GROUP)
        self.nodes = np.array(nodes)  # [nodes, 2]: the parent and the symbol
        self.groups = np.array([*groups, len(nodes)])


class TrieReader:
    """One direction of an LSTM over embedded symbols. `weights` are in the order of torch's `all_weights`."""

    def __init__(self, embeddings: Tensor, weights: Sequence[Tensor]) -> None:
        from_input, from_state, input_bias, state_bias = (weight.detach().numpy() for weight in weights)
        self._size = from_state.shape[1]
        self._table = product(embeddings.detach().numpy(), from_input.T, input_bias + state_bias)  # [V, 4H]
        self._weight = packed(from_state.T)

    def states(self, trie: Trie) -> np.ndarray:
        """Every node's hidden state and cell [2, nodes, H]."""
        states = empty(2, len(trie.nodes), self._size)
        states[:, 0] = 0
        scratch = zeros(_GROUP, self._size), zeros(_GROUP, 4 * self._size)
        _read(trie.groups, trie.nodes, self._table, self._weight, *scratch, *states)
        return states
