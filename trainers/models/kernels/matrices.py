"""Products of a few rows with a weight matrix, as a recurrence makes at every step, and larger ones.

For a few rows, a BLAS call would lay the weights out anew each time, and round a row differently in another
batch. Larger products are left to it.
"""

from typing import Any

import numpy as np
import torch
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .bounds import require, require_row
from .compiling import kernel, part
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


def empty(*shape: int) -> np.ndarray:
    # torch starts an array on a cache line, and numpy does not.
    return torch.empty(shape, dtype=torch.float32).numpy()


def zeros(*shape: int) -> np.ndarray:
    array = empty(*shape)
    array.fill(0)
    return array


def whole_vectors(size: int) -> int:
    return size + -size % LANES


@kernel
def _pack(panels: np.ndarray, matrix: np.ndarray, is_transposed: bool) -> None:
    count, depth, width = panels.shape
    columns = matrix.shape[0 if is_transposed else 1]
    require(width == _PANEL and depth == matrix.shape[1 if is_transposed else 0])
    for index in range(count):
        panel, first = panels[index], index * _PANEL
        if not is_transposed:
            for row in range(depth):
                for at in (0, LANES):
                    store(panel, row, at, LANES, load(matrix, row, first + at, columns - first - at))
        elif first + _PANEL <= columns:
            for row in range(depth):
                for at in range(_PANEL):
                    panel[np.uintp(row), np.uintp(at)] = matrix[np.uintp(first + at), np.uintp(row)]
        else:
            for row in range(depth):
                for at in range(_PANEL):
                    panel[row, at] = matrix[first + at, row] if first + at < columns else 0


def packed(matrix: np.ndarray) -> np.ndarray:
    """A matrix [K, N] as `add_product` reads it: panels of columns [panels, K, width], padded with zeros."""
    depth, columns = matrix.shape
    panels, is_transposed = empty(-(-columns // _PANEL), depth, _PANEL), matrix.strides[0] < matrix.strides[1]
    _pack(panels, np.ascontiguousarray(matrix.T if is_transposed else matrix), is_transposed)
    return panels


def _block(height: int, vectors: int) -> Any:
    """Multiplies `height` rows from `first` on by one panel. All the sums stay in registers meanwhile.

    Where the rows end too soon, the first is worked out several times.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, rows, first, panel, column = values
        number, places, sums = first.type, [], []
        length, width = shape(context, builder, out)
        for row in (builder.add(first, number(offset)) for offset in range(height)):
            row = builder.select(builder.icmp_signed("<", row, length), row, first)
            for at in (builder.add(column, number(LANES * offset)) for offset in range(vectors)):
                places.append((out, row, at, builder.sub(width, at)))
                sums.append(cgutils.alloca_once_value(builder, emit_load(context, builder, places[-1])))
        with cgutils.for_range(builder, shape(context, builder, panel)[0]) as loop:
            weights = [
                emit_load(context, builder, (panel, loop.index, number(LANES * offset), number(LANES)))
                for offset in range(vectors)
            ]
            for index, (place, pointer) in enumerate(zip(places, sums, strict=True)):
                factor = emit_spread(
                    builder, builder.load(address(context, builder, rows, place[1], loop.index))
                )
                builder.store(
                    multiply_add(builder, factor, weights[index % vectors], builder.load(pointer)), pointer
                )
        for place, pointer in zip(places, sums, strict=True):
            emit_store(context, builder, place, builder.load(pointer))

    def block(typing: Any, out: Any, rows: Any, first: Any, panel: Any, column: Any) -> Any:
        return types.void(MATRIX, MATRIX, types.intp, MATRIX, types.intp), lower

    return intrinsic(block)


# Two sums a row, in 32 wide registers or 16 narrow ones. Fewer than eight sums would be no quicker.
_TALL, _SHORT = 8 if HAS_AVX512 else 6, 4
_tall_block, _short_block, _narrow_block = _block(_TALL, 2), _block(_SHORT, 2), _block(_TALL, 1)


@part
def add_product(out: np.ndarray, rows: np.ndarray, panels: np.ndarray) -> None:
    """out[:, :N] += rows[:, :K] @ matrix. Either array may have more columns."""
    count, depth, width = panels.shape
    require(len(out) == len(rows) and rows.shape[1] >= depth)
    require(width == _PANEL and out.shape[1] > (count - 1) * _PANEL)
    for index in range(count):
        panel, column = panels[index], index * _PANEL
        for first in range(0, len(rows), _TALL):
            if out.shape[1] - column <= LANES:
                _narrow_block(out, rows, first, panel, column)
            elif len(rows) - first <= _SHORT:
                _short_block(out, rows, first, panel, column)
            else:
                _tall_block(out, rows, first, panel, column)


def product(left: np.ndarray, right: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    """left @ right + bias. Unlike numpy's BLAS, torch's keeps to the one thread that it is given."""
    operands = torch.from_numpy(left), torch.from_numpy(right)
    return (torch.mm(*operands) if bias is None else torch.addmm(torch.from_numpy(bias), *operands)).numpy()


def accumulate(out: np.ndarray, left: np.ndarray, right: np.ndarray, *, keep: bool = True) -> None:
    """out += left @ right, or without `keep`, out = left @ right."""
    torch.from_numpy(out).addmm_(torch.from_numpy(left), torch.from_numpy(right), beta=int(keep))


@part
def add_row(out: np.ndarray, to: int, source: np.ndarray, row: int) -> None:
    size = source.shape[1]
    require_row(source, row, size)
    require_row(out, to, size)
    for at in range(0, size, LANES):
        store(out, to, at, size - at, load(out, to, at, size - at) + load(source, row, at, size - at))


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
