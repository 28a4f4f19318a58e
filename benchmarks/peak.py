"""How much arithmetic one core can do, and how much an inflection epoch needs."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from trainers.examples import Example
from trainers.models.kernels.compiling import kernel
from trainers.models.kernels.vectors import LANES, load, store

_ROUNDS = 5_000_000


@kernel
def _multiply_add(numbers: np.ndarray, rounds: int) -> None:
    """Ten sums that stay in registers: enough to keep two units busy whose results take five cycles."""
    x = load(numbers, 10, 0, LANES)
    a, b, c = load(numbers, 0, 0, LANES), load(numbers, 1, 0, LANES), load(numbers, 2, 0, LANES)
    d, e, f = load(numbers, 3, 0, LANES), load(numbers, 4, 0, LANES), load(numbers, 5, 0, LANES)
    g, h, i = load(numbers, 6, 0, LANES), load(numbers, 7, 0, LANES), load(numbers, 8, 0, LANES)
    j = load(numbers, 9, 0, LANES)
    for _ in range(rounds):
        a, b, c, d, e = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x
        f, g, h, i, j = f * x + x, g * x + x, h * x + x, i * x + x, j * x + x
    store(numbers, 0, 0, LANES, a + b + c + d + e + f + g + h + i + j)


def peak_flops() -> float:
    """Float32 operations a second, of nothing but fused multiply-adds."""
    seconds = []
    for _ in range(20):
        started = time.process_time()
        _multiply_add(np.full((11, LANES), 0.5, np.float32), _ROUNDS)
        seconds.append(time.process_time() - started)
    return 2 * 10 * LANES * _ROUNDS / min(seconds)


def training_flops(model: Any, train: Sequence[Example]) -> int:
    """The operations of an epoch's matrix products, without padding: each once forwards, twice backwards."""
    embedding, size, outputs = model.network.embedding_size, model.network.hidden_size, model.network.symbols
    sums = 4 * size + outputs + 1
    per_position = 2 * 4 * size * (embedding + size) + 2 * size * (size + sums)  # the LSTMs, key and value
    per_step = (embedding + size) * sums + 2 * size * size  # the symbol's and state's shares, and the queries
    products = 0
    for item in model.training_items(train):
        positions, steps = len(item.lemma) + len(item.tags), len(item.form) + 1
        products += positions * per_position + steps * (per_step + positions * sums)
    return 3 * 2 * products
