"""What compiled code checks before its loops, which then need check nothing.

A check at every load and store would slow training by up to a seventh.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _raise_unless(context: Any, builder: Any, condition: Any) -> None:
    with cgutils.if_unlikely(builder, builder.not_(condition)):
        context.call_conv.return_user_exc(builder, IndexError, ("A kernel's arrays do not fit each other.",))


@intrinsic
def require(typing: Any, condition: Any) -> Any:
    """Raise an IndexError unless the condition holds."""
    return types.void(types.boolean), lambda context, builder, _, values: _raise_unless(
        context, builder, *values
    )


@intrinsic
def require_row(typing: Any, matrix: Any, row: Any, columns: Any) -> Any:
    """Raise an IndexError unless the matrix has this row, and at least so many columns."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows, width = cgutils.unpack_tuple(
            builder, context.make_array(matrix)(context, builder, values[0]).shape
        )
        # Read as unsigned, a negative number is too large.
        fits = builder.icmp_unsigned("<", values[1], rows), builder.icmp_unsigned("<=", values[2], width)
        _raise_unless(context, builder, builder.and_(*fits))

    return (types.void(matrix, types.intp, types.intp), lower) if matrix.ndim == 2 else None
