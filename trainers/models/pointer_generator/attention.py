"""One row's additive attention, forwards and backwards, for the kernels that train and decode."""

from typing import NamedTuple

import numpy as np

from ..kernels.bounds import require, require_row
from ..kernels.compiling import part
from ..kernels.softmax import softmax
from ..kernels.vectors import LANES, load, sigmoid, spread, store, tanh, total


class Memory(NamedTuple):
    """What an encoder made of some sequences, whose P positions lie one after another."""

    keys: np.ndarray  # [P, H]
    values: np.ndarray  # [P, W]: each position's share of the decoder's sums
    energy: np.ndarray  # [1, H]
    spans: np.ndarray  # [examples, 2]: the first position, and how many
    query_column: int


@part
def _check(
    memory: Memory, example: int, queries: np.ndarray, row: int, weights: np.ndarray, sums: np.ndarray
) -> None:
    keys, values, energy, spans, query_column = memory
    require_row(spans, example, 2)
    first, length, size = spans[example, 0], spans[example, 1], keys.shape[1]
    require(0 <= first <= len(keys) - length and len(keys) == len(values))
    require(query_column >= 0 and values.shape[1] % LANES == 0)
    require_row(energy, 0, size)
    require_row(queries, row, query_column + size)
    require_row(weights, row, length)
    require_row(sums, row, values.shape[1])


@part
def attend(
    memory: Memory, example: int, queries: np.ndarray, row: int, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Write the row's attention weights, and add the values that they average to its sums."""
    _check(memory, example, queries, row, weights, sums)
    keys, values, energy, spans, query_column = memory
    first, length, size = spans[example, 0], spans[example, 1], keys.shape[1]
    for position in range(length):
        score = spread(0)
        for at in range(0, size, LANES):
            count = size - at
            both = load(keys, first + position, at, count) + load(queries, row, query_column + at, count)
            score += load(energy, 0, at, count) * sigmoid(both + both)
        # v . tanh(x) is 2v . sigmoid(2x) less a constant, which the softmax drops.
        weights[row, position] = 2 * total(score)
    softmax(weights, row, length)
    # Two vectors at a time, so that one sum's additions do not wait for each other.
    for left in range(0, values.shape[1], 2 * LANES):
        right = left + LANES
        rights = values.shape[1] - right
        one, other = load(sums, row, left, LANES), load(sums, row, right, rights)
        for position in range(length):
            weight = weights[np.uintp(row), np.uintp(position)]
            one += weight * load(values, first + position, left, LANES)
            other += weight * load(values, first + position, right, rights)
        store(sums, row, left, LANES, one)
        store(sums, row, right, rights, other)


@part
def attend_backward(
    memory: Memory,
    example: int,
    queries: np.ndarray,
    row: int,
    weights: np.ndarray,
    grads: Memory,
    query_grads: np.ndarray,
    weight_grads: np.ndarray,
    sum_grads: np.ndarray,
) -> None:
    """Add to `grads` and `query_grads`. `weight_grads` comes with what the weights get from elsewhere."""
    _check(memory, example, queries, row, weights, sum_grads)
    _check(memory, example, query_grads, row, weight_grads, sum_grads)
    require(grads.keys.shape == memory.keys.shape and grads.values.shape == memory.values.shape)
    require_row(grads.energy, 0, memory.keys.shape[1])
    keys, values, energy, spans, query_column = memory
    first, length, size = spans[example, 0], spans[example, 1], keys.shape[1]
    mean = np.float32(0)
    for position in range(length):
        source, weight, product = first + position, weights[row, position], spread(0)
        for at in range(0, values.shape[1], LANES):
            grad = load(sum_grads, row, at, LANES)
            product += grad * load(values, source, at, LANES)
            store(grads.values, source, at, LANES, load(grads.values, source, at, LANES) + weight * grad)
        weight_grads[row, position] += total(product)
        mean += weight * weight_grads[row, position]
    for at in range(0, size, LANES):
        count, column = size - at, query_column + at
        to_query, to_energy = spread(0), spread(0)
        for position in range(length):
            source, to_score = first + position, weights[row, position] * (weight_grads[row, position] - mean)
            # Working this out again is quicker than storing it.
            active = tanh(load(keys, source, at, count) + load(queries, row, column, count))
            to_both = to_score * load(energy, 0, at, count) * (1 - active * active)
            store(grads.keys, source, at, count, load(grads.keys, source, at, count) + to_both)
            to_query, to_energy = to_query + to_both, to_energy + to_score * active
        store(query_grads, row, column, count, to_query)
        store(grads.energy, 0, at, count, load(grads.energy, 0, at, count) + to_energy)
