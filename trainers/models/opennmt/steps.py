"""All of one step's arithmetic but for the matrix products, compiled.

Arrays have a row for each step of each sequence. A step has `count` rows from `start` on, and the same
sequences' earlier states lie from `before` on. H is the hidden size and S the longest source.
"""

import numpy as np

from ..kernels.bounds import require, require_row
from ..kernels.compiling import kernel, part
from ..kernels.lstm import cell_backward, cell_forward
from ..kernels.softmax import softmax
from ..kernels.vectors import LANES, load, spread, store, tanh, total


@kernel
def lstm(
    gates: np.ndarray, hidden: np.ndarray, cells: np.ndarray, start: int, before: int, count: int
) -> None:
    """Fill in the step's states [rows, H]. Its sums in `gates` [rows, 4H] become activations."""
    for sequence in range(count):
        cell_forward(gates, start + sequence, hidden, cells, before + sequence, start + sequence)


@kernel
def lstm_backward(
    gates: np.ndarray,
    cells: np.ndarray,
    d_hidden: np.ndarray,
    d_cells: np.ndarray,
    start: int,
    before: int,
    count: int,
) -> None:
    """Replace the step's activations by their sums' gradient, and add to that of the earlier cells."""
    for sequence in range(count):
        cell_backward(gates, cells, before + sequence, start + sequence, gates, d_hidden, d_cells)


@part
def _dot(left: np.ndarray, row: int, right: np.ndarray, other: int) -> float:
    size, sums = left.shape[1], spread(0)
    require_row(left, row, size)
    require_row(right, other, size)
    for at in range(0, size, LANES):
        sums += load(left, row, at, size - at) * load(right, other, at, size - at)
    return total(sums)


@part
def _add(out: np.ndarray, to: int, factor: float, source: np.ndarray, row: int) -> None:
    size = out.shape[1]
    require_row(out, to, size)
    require_row(source, row, size)
    for at in range(0, size, LANES):
        store(
            out, to, at, size - at, load(out, to, at, size - at) + factor * load(source, row, at, size - at)
        )


@kernel
def attend(
    hidden: np.ndarray,  # [rows, H]
    keys: np.ndarray,  # [source symbols, H], the sources end to end
    values: np.ndarray,  # [source symbols, H]
    bounds: np.ndarray,  # [sequences + 1], where each source begins
    attention: np.ndarray,  # [rows, S], filled
    outputs: np.ndarray,  # [rows, H]: the state's share of the sums, replaced by the outputs
    start: int,
    count: int,
) -> None:
    size = hidden.shape[1]
    require(count < len(bounds))
    for sequence in range(count):
        row, first, length = start + sequence, bounds[sequence], bounds[sequence + 1] - bounds[sequence]
        require_row(attention, row, length)
        require_row(outputs, row, size)
        for place in range(length):
            attention[row, place] = _dot(hidden, row, keys, first + place)
        softmax(attention, row, length)
        for place in range(length):
            _add(outputs, row, attention[row, place], values, first + place)
        for at in range(0, size, LANES):
            store(outputs, row, at, size - at, tanh(load(outputs, row, at, size - at)))


@kernel
def attend_backward(
    hidden: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    bounds: np.ndarray,
    attention: np.ndarray,
    outputs: np.ndarray,
    dropout: np.ndarray,  # [rows, H], the factors of the outputs
    d_outputs: np.ndarray,  # [rows, H]: of the outputs after dropout, replaced by that of the sums
    d_attention: np.ndarray,  # filled
    d_hidden: np.ndarray,  # added to, like the next two
    d_keys: np.ndarray,
    d_values: np.ndarray,
    start: int,
    count: int,
) -> None:
    size = hidden.shape[1]
    require(count < len(bounds))
    for sequence in range(count):
        row, first, length = start + sequence, bounds[sequence], bounds[sequence + 1] - bounds[sequence]
        require_row(attention, row, length)
        require_row(d_attention, row, length)
        require_row(outputs, row, size)
        require_row(dropout, row, size)
        require_row(d_outputs, row, size)
        for at in range(0, size, LANES):
            output = load(outputs, row, at, size - at)
            slope = load(dropout, row, at, size - at) * (1 - output * output)
            store(d_outputs, row, at, size - at, load(d_outputs, row, at, size - at) * slope)
        mean = np.float32(0)
        for place in range(length):
            d_attention[row, place] = _dot(d_outputs, row, values, first + place)
            mean += attention[row, place] * d_attention[row, place]
            _add(d_values, first + place, attention[row, place], d_outputs, row)
        for place in range(length):
            d_score = attention[row, place] * (d_attention[row, place] - mean)
            _add(d_hidden, row, d_score, keys, first + place)
            _add(d_keys, first + place, d_score, hidden, row)
