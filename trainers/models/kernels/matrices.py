"""Products of a few rows with a weight matrix, as a recurrence makes at every step.

A BLAS call would lay the weights out anew each time, and round a row differently in another batch.
"""

from typing import Any

import numpy as np
import torch
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .bounds import require, require_row
from .compiling import part
from .instructions import (
    HAS_AVX512,
    LANES,
    MATRIX,
    address,
    emit_load,
    emit_spread,
    emit_store,
    multiply_add,
    shape,
)
from .vectors import load, spread, store

_PANEL = 2 * LANES


def zeros(*shape: int) -> np.ndarray:
    # torch starts an array on a cache line, and numpy does not.
    return torch.zeros(shape, dtype=torch.float32).numpy()


def packed(weight: torch.Tensor) -> np.ndarray:
    """A matrix [K, N] as `add_product` reads it: panels of columns [panels, K, width], padded with zeros."""
    depth, columns = weight.shape
    whole, rest = divmod(columns, _PANEL)
    matrix, panels = weight.detach().numpy(), torch.empty(whole + bool(rest), depth, _PANEL).numpy()
    panels[whole:] = 0
    panels[:whole] = matrix[:, : columns - rest].reshape(depth, whole, _PANEL).transpose(1, 0, 2)
    panels[whole:, :, :rest] = matrix[:, columns - rest :]
    return panels


def _block(height: int) -> Any:
    """Multiplies `height` rows from `first` on by one panel. All the sums stay in registers meanwhile."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, rows, first, panel, column = values
        number, places, sums = first.type, [], []
        for row in (builder.add(first, number(offset)) for offset in range(height)):
            for at in (builder.add(column, number(offset)) for offset in (0, LANES)):
                places.append((out, row, at, builder.sub(shape(context, builder, out)[1], at)))
                sums.append(cgutils.alloca_once_value(builder, emit_load(context, builder, places[-1])))
        with cgutils.for_range(builder, shape(context, builder, panel)[0]) as loop:
            weights = [
                emit_load(context, builder, (panel, loop.index, number(at), number(LANES)))
                for at in (0, LANES)
            ]
            for index, (place, pointer) in enumerate(zip(places, sums, strict=True)):
                factor = emit_spread(
                    builder, builder.load(address(context, builder, rows, place[1], loop.index))
                )
                builder.store(
                    multiply_add(builder, factor, weights[index % 2], builder.load(pointer)), pointer
                )
        for place, pointer in zip(places, sums, strict=True):
            emit_store(context, builder, place, builder.load(pointer))

    def block(typing: Any, out: Any, rows: Any, first: Any, panel: Any, column: Any) -> Any:
        return types.void(MATRIX, MATRIX, types.intp, MATRIX, types.intp), lower

    return intrinsic(block)


# Two sums a row, in 32 wide registers or 16 narrow ones.
_TALL = 8 if HAS_AVX512 else 6
_tall_block, _short_block, _one_row = _block(_TALL), _block(3), _block(1)


@part
def add_product(out: np.ndarray, rows: np.ndarray, panels: np.ndarray) -> None:
    """out[:, :N] += rows[:, :K] @ matrix. Either array may have more columns."""
    count, depth, width = panels.shape
    require(len(out) == len(rows) and rows.shape[1] >= depth)
    require(width == _PANEL and out.shape[1] > (count - 1) * _PANEL)
    for index in range(count):
        panel, column, first = panels[index], index * _PANEL, 0
        while first + _TALL <= len(rows):
            _tall_block(out, rows, first, panel, column)
            first += _TALL
        while first + 3 <= len(rows):
            _short_block(out, rows, first, panel, column)
            first += 3
        for row in range(first, len(rows)):
            _one_row(out, rows, row, panel, column)


@part
def copy_row(out: np.ndarray, to: int, source: np.ndarray, row: int) -> None:
    size = source.shape[1]
    require_row(source, row, size)
    require_row(out, to, size)
    for at in range(0, size, LANES):
        store(out, to, at, size - at, load(source, row, at, size - at))


@part
def clear_row(out: np.ndarray, row: int) -> None:
    size = out.shape[1]
    require_row(out, row, size)
    for at in range(0, size, LANES):
        store(out, row, at, size - at, spread(0))
