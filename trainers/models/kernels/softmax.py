"""The softmax of the first numbers of one row, in place."""

import numpy as np

from .bounds import require_row
from .compiling import part
from .vectors import LANES, exp, load, spread, store, total


@part
def softmax(scores: np.ndarray, row: int, size: int) -> None:
    require_row(scores, row, max(size, 1))
    largest = scores[row, 0]
    for at in range(1, size):
        largest = max(largest, scores[row, at])
    sums = spread(0)
    for at in range(0, size, LANES):
        store(scores, row, at, size - at, exp(load(scores, row, at, size - at) - largest))
        sums += load(scores, row, at, size - at)
    scale = spread(1) / total(sums)
    for at in range(0, size, LANES):
        store(scores, row, at, size - at, load(scores, row, at, size - at) * scale)
