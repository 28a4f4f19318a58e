"""One row's LSTM cell, forwards and backwards. Gates lie in torch's order: enter, forget, candidate, show."""

import numpy as np

from .bounds import require_row
from .compiling import part
from .vectors import LANES, load, sigmoid, store, tanh


@part
def cell_forward(
    gates: np.ndarray, row: int, hidden: np.ndarray, cells: np.ndarray, parent: int, node: int
) -> None:
    """Write the state `node` that follows `parent`. The row's gates [4H] are left activated."""
    size = cells.shape[1]
    require_row(gates, row, 4 * size)
    require_row(hidden, node, size)
    require_row(cells, parent, size)
    require_row(cells, node, size)
    # Short loops, so that the processor overlaps their rounds.
    for start, stop in ((0, 2 * size), (3 * size, 4 * size)):
        for at in range(start, stop, LANES):
            store(gates, row, at, stop - at, sigmoid(load(gates, row, at, stop - at)))
    for at in range(2 * size, 3 * size, LANES):
        store(gates, row, at, 3 * size - at, tanh(load(gates, row, at, 3 * size - at)))
    for at in range(0, size, LANES):
        count = size - at
        enter, forget = load(gates, row, at, count), load(gates, row, size + at, count)
        candidate, show = load(gates, row, 2 * size + at, count), load(gates, row, 3 * size + at, count)
        cell = forget * load(cells, parent, at, count) + enter * candidate
        store(cells, node, at, count, cell)
        store(hidden, node, at, count, show * tanh(cell))


@part
def cell_backward(
    gates: np.ndarray,
    cells: np.ndarray,
    parent: int,
    node: int,
    gate_grads: np.ndarray,
    hidden_grads: np.ndarray,
    cell_grads: np.ndarray,
) -> None:
    """From the gradients of the state `node`, write those of its gates and add to its parent cell's."""
    size = cells.shape[1]
    require_row(gates, node, 4 * size)
    require_row(gate_grads, node, 4 * size)
    require_row(hidden_grads, node, size)
    for state in (parent, node):
        require_row(cells, state, size)
        require_row(cell_grads, state, size)
    for at in range(0, size, LANES):
        count = size - at
        enter, forget = load(gates, node, at, count), load(gates, node, size + at, count)
        candidate, show = load(gates, node, 2 * size + at, count), load(gates, node, 3 * size + at, count)
        squashed, to_hidden = tanh(load(cells, node, at, count)), load(hidden_grads, node, at, count)
        to_cell = load(cell_grads, node, at, count) + to_hidden * show * (1 - squashed * squashed)
        to_parent = to_cell * forget
        store(gate_grads, node, at, count, to_cell * candidate * enter * (1 - enter))
        store(gate_grads, node, size + at, count, to_parent * load(cells, parent, at, count) * (1 - forget))
        store(gate_grads, node, 2 * size + at, count, to_cell * enter * (1 - candidate * candidate))
        store(gate_grads, node, 3 * size + at, count, to_hidden * squashed * show * (1 - show))
        store(cell_grads, parent, at, count, load(cell_grads, parent, at, count) + to_parent)
