"""The compiled loops under `layers`. N is the number of rows, and H a GRU's hidden size."""

import numpy as np

from ..kernels.bounds import require, require_row
from ..kernels.compiling import kernel, part
from ..kernels.vectors import LANES, load, sigmoid, store, tanh


@kernel
def add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray, transpose: bool) -> None:
    """out += left @ right, or left.T @ right. These matrices are too small to be worth packing."""
    height, depth = left.shape[::-1] if transpose else left.shape
    require(len(out) == height and len(right) == depth and out.shape[1] == right.shape[1])
    _add_product(out, left, right, transpose)


@part
def _add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray, transpose: bool) -> None:
    """Its callers check the shapes, the GRU once for all its steps."""
    depth, size = right.shape
    for a in range(0, len(out), 4):
        # Four rows share each load. Past the end, the last row is worked out again.
        b, c, d = min(a + 1, len(out) - 1), min(a + 2, len(out) - 1), min(a + 3, len(out) - 1)
        # An unsigned index spares the check for a negative one.
        ua, ub, uc, ud = np.uintp(a), np.uintp(b), np.uintp(c), np.uintp(d)
        for at in range(0, size, LANES):
            count = size - at
            sa, sb = load(out, a, at, count), load(out, b, at, count)
            sc, sd = load(out, c, at, count), load(out, d, at, count)
            for k in range(depth):
                row, uk = load(right, k, at, count), np.uintp(k)
                if transpose:
                    xa, xb, xc, xd = left[uk, ua], left[uk, ub], left[uk, uc], left[uk, ud]
                else:
                    xa, xb, xc, xd = left[ua, uk], left[ub, uk], left[uc, uk], left[ud, uk]
                sa, sb, sc, sd = sa + xa * row, sb + xb * row, sc + xc * row, sd + xd * row
            store(out, a, at, count, sa)
            store(out, b, at, count, sb)
            store(out, c, at, count, sc)
            store(out, d, at, count, sd)


@kernel
def add_rows(out: np.ndarray, numbers: np.ndarray, rows: np.ndarray, column: int) -> None:
    """Add each of `rows`, from this column on, to the row of `out` that its number names."""
    size = out.shape[1]
    require(len(numbers) == len(rows) and 0 <= column <= rows.shape[1] - size)
    for row in range(len(rows)):
        require_row(out, numbers[row], size)
        for at in range(0, size, LANES):
            added = load(out, numbers[row], at, size - at) + load(rows, row, column + at, size - at)
            store(out, numbers[row], at, size - at, added)


@part
def _check_gru(
    gates: np.ndarray, from_state: np.ndarray, lengths: np.ndarray, earlier: np.ndarray, states: np.ndarray
) -> None:
    rows, size = states.shape
    require(len(gates) == len(from_state) == len(earlier) == rows)
    require(gates.shape[1] == from_state.shape[1] == 3 * size and earlier.shape[1] == size)
    for sequence in range(len(lengths)):
        require(0 <= lengths[sequence] <= rows)
        rows -= lengths[sequence]


@kernel
def gru_forward(
    gates: np.ndarray,  # [N, 3H]: the input's share of the sums, replaced by the three activations
    from_state: np.ndarray,  # [N, 3H]: the bias, to which the state's share is added
    transposed: np.ndarray,  # [H, 3H]
    lengths: np.ndarray,
    earlier: np.ndarray,  # [N, H]: zeros, filled with the state before each row
    states: np.ndarray,  # [N, H], filled
) -> None:
    size, end = states.shape[1], 0
    _check_gru(gates, from_state, lengths, earlier, states)
    require(len(transposed) == size and transposed.shape[1] == 3 * size)
    for sequence in range(len(lengths)):
        start, end = end, end + lengths[sequence]
        for row in range(start, end):
            _add_product(from_state[row : row + 1], earlier[row : row + 1], transposed, np.bool_(False))
            for at in range(0, size, LANES):
                count, second, third = size - at, size + at, 2 * size + at
                reset = sigmoid(load(gates, row, at, count) + load(from_state, row, at, count))
                update = sigmoid(load(gates, row, second, count) + load(from_state, row, second, count))
                candidate = tanh(load(gates, row, third, count) + reset * load(from_state, row, third, count))
                state = candidate + update * (load(earlier, row, at, count) - candidate)
                store(gates, row, at, count, reset)
                store(gates, row, second, count, update)
                store(gates, row, third, count, candidate)
                store(states, row, at, count, state)
                if row + 1 < end:
                    store(earlier, row + 1, at, count, state)


@kernel
def gru_backward(
    gates: np.ndarray,  # [N, 3H]: the activations, replaced by the gradient of the input's share
    from_state: np.ndarray,  # [N, 3H]: the state's share, replaced by its gradient
    weight: np.ndarray,  # [3H, H]
    lengths: np.ndarray,
    earlier: np.ndarray,  # [N, H]
    d_states: np.ndarray,  # [N, H], to which the gradient from later steps is added
) -> None:
    size, end = earlier.shape[1], 0
    _check_gru(gates, from_state, lengths, earlier, d_states)
    require(len(weight) == 3 * size and weight.shape[1] == size)
    for sequence in range(len(lengths)):
        start, end = end, end + lengths[sequence]
        for row in range(end - 1, start - 1, -1):
            for at in range(0, size, LANES):
                count, second, third = size - at, size + at, 2 * size + at
                reset, update = load(gates, row, at, count), load(gates, row, second, count)
                candidate, d_state = load(gates, row, third, count), load(d_states, row, at, count)
                d_renewed = d_state * (1 - update)
                d_candidate = d_renewed * (1 - candidate * candidate)
                d_reset = d_candidate * load(from_state, row, third, count) * reset * (1 - reset)
                d_update = d_renewed * (load(earlier, row, at, count) - candidate) * update
                store(gates, row, at, count, d_reset)
                store(gates, row, second, count, d_update)
                store(gates, row, third, count, d_candidate)
                store(from_state, row, at, count, d_reset)
                store(from_state, row, second, count, d_update)
                store(from_state, row, third, count, d_candidate * reset)
                if row > start:
                    store(d_states, row - 1, at, count, load(d_states, row - 1, at, count) + d_state * update)
            if row > start:
                _add_product(d_states[row - 1 : row], from_state[row : row + 1], weight, np.bool_(False))
