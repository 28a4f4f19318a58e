"""One row's additive attention, forwards and backwards, for the kernels that train and decode.

tanh(key + query) is 2 / (1 + (exp(-key / 2) exp(-query / 2))^4) - 1. So each key and each query needs one
exponential, and not each pair of them. The halves keep that exact for keys and queries up to 174.
"""

from typing import Any, NamedTuple

import numpy as np

from ..kernels.bounds import require, require_row
from ..kernels.compiling import part
from ..kernels.softmax import softmax
from ..kernels.vectors import LANES, exp, load, spread, store, total


class Memory(NamedTuple):
    """What an encoder made of some sequences, whose P positions lie one after another."""

    positions: np.ndarray  # [P, W + K]: each one's share of the decoder's sums, then its key's `factor`
    energy: np.ndarray  # [1, K], where K is H in whole vectors
    spans: np.ndarray  # [examples, 2]: the first position, and how many
    query_column: int


@part
def factor(key_or_query: Any) -> Any:
    return exp(key_or_query * -0.5)


@part
def _sigmoid_of_twice(key_factor: Any, query_factor: Any) -> Any:
    both = key_factor * query_factor
    squared = both * both
    return 1 / (1 + squared * squared)


@part
def _check(
    memory: Memory, example: int, queries: np.ndarray, row: int, weights: np.ndarray, sums: np.ndarray
) -> None:
    positions, energy, spans, query_column = memory
    require_row(spans, example, 2)
    first, length, size, width = spans[example, 0], spans[example, 1], energy.shape[1], sums.shape[1]
    require(0 <= first <= len(positions) - length and positions.shape[1] == width + size)
    require(query_column >= 0 and width % LANES == size % LANES == 0)
    require_row(energy, 0, size)
    require_row(queries, row, query_column + size)
    require_row(weights, row, length)
    require_row(sums, row, width)


@part
def add_weighted(
    out: np.ndarray, row: int, width: int, source: np.ndarray, first: int, weights: np.ndarray
) -> None:
    """Add rows of `source` from `first` on, each times its weight, to the start of one of `out`."""
    require_row(out, row, width)
    require(0 <= first <= len(source) - len(weights) and width <= source.shape[1] and width % LANES == 0)
    # Four vectors at a time, so that one sum's additions do not wait for each other.
    whole = width - width % (4 * LANES)
    for at in range(0, whole, 4 * LANES):
        one, two = load(out, row, at, LANES), load(out, row, at + LANES, LANES)
        three, four = load(out, row, at + 2 * LANES, LANES), load(out, row, at + 3 * LANES, LANES)
        for index in range(len(weights)):
            weight = weights[np.uintp(index)]
            one += weight * load(source, first + index, at, LANES)
            two += weight * load(source, first + index, at + LANES, LANES)
            three += weight * load(source, first + index, at + 2 * LANES, LANES)
            four += weight * load(source, first + index, at + 3 * LANES, LANES)
        store(out, row, at, LANES, one)
        store(out, row, at + LANES, LANES, two)
        store(out, row, at + 2 * LANES, LANES, three)
        store(out, row, at + 3 * LANES, LANES, four)
    for at in range(whole, width, LANES):
        one = load(out, row, at, LANES)
        for index in range(len(weights)):
            one += weights[np.uintp(index)] * load(source, first + index, at, LANES)
        store(out, row, at, LANES, one)


@part
def attend(
    memory: Memory, example: int, queries: np.ndarray, row: int, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Write the row's attention weights, and add the values that they average to its sums.

    Its query is left as a factor.
    """
    _check(memory, example, queries, row, weights, sums)
    positions, energy, spans, query_column = memory
    first, length, size, width = spans[example, 0], spans[example, 1], energy.shape[1], sums.shape[1]
    for at in range(query_column, query_column + size, LANES):
        store(queries, row, at, LANES, factor(load(queries, row, at, LANES)))
    for position in range(length):
        score = spread(0)
        for at in range(0, size, LANES):
            key = load(positions, first + position, width + at, LANES)
            active = _sigmoid_of_twice(key, load(queries, row, query_column + at, LANES))
            score += load(energy, 0, at, LANES) * active
        # v . tanh(x) is 2v . sigmoid(2x) less a constant, which the softmax drops.
        weights[row, position] = 2 * total(score)
    softmax(weights, row, length)
    add_weighted(sums, row, width, positions, first, weights[row, :length])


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
    """Write the query's gradient, and add to those of the keys and the energy, though not of the values.

    `weight_grads` comes with what the weights get from elsewhere.
    """
    _check(memory, example, queries, row, weights, sum_grads)
    _check(grads, example, query_grads, row, weight_grads, sum_grads)
    require(grads.positions.shape == memory.positions.shape)
    positions, energy, spans, query_column = memory
    first, length, size, width = spans[example, 0], spans[example, 1], energy.shape[1], sum_grads.shape[1]
    require(grads.query_column == query_column and grads.spans[example, 1] == length)
    mean = np.float32(0)
    for position in range(length):
        source, even, odd = first + position, spread(0), spread(0)
        for at in range(0, width - LANES, 2 * LANES):
            even += load(sum_grads, row, at, LANES) * load(positions, source, at, LANES)
            odd += load(sum_grads, row, at + LANES, LANES) * load(positions, source, at + LANES, LANES)
        if width % (2 * LANES):
            even += load(sum_grads, row, width - LANES, LANES) * load(positions, source, width - LANES, LANES)
        weight_grads[row, position] += total(even + odd)
        mean += weights[row, position] * weight_grads[row, position]
    for position in range(length):  # From here on, they are the gradients of the scores.
        weight_grads[row, position] = weights[row, position] * (weight_grads[row, position] - mean)
    for at in range(0, size, LANES):
        query, scale = load(queries, row, query_column + at, LANES), load(energy, 0, at, LANES)
        to_query, to_energy = spread(0), spread(0)
        for position in range(length):
            source, to_score = first + position, weight_grads[np.uintp(row), np.uintp(position)]
            # Working this out again is quicker than storing it.
            active = 2 * _sigmoid_of_twice(load(positions, source, width + at, LANES), query) - 1
            to_both = to_score * scale * (1 - active * active)
            to_key = load(grads.positions, source, width + at, LANES) + to_both
            store(grads.positions, source, width + at, LANES, to_key)
            to_query, to_energy = to_query + to_both, to_energy + to_score * active
        store(query_grads, row, query_column + at, LANES, to_query)
        store(grads.energy, 0, at, LANES, load(grads.energy, 0, at, LANES) + to_energy)
