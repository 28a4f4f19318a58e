"""Packing a split's right and wrong answers, few of which change from one epoch to the next."""

import numpy as np
import zstandard

_ZERO = ord("0")
_LEVEL = 15


def pack(rows: list[str]) -> bytes:
    """`rows` holds one string of 0 and 1 an epoch, all of one length."""
    correct = (
        np.frombuffer("".join(rows).encode(), np.uint8).reshape(len(rows), -1) != _ZERO
    )  # [epoch, example]
    flips = np.diff(correct, axis=0, prepend=False)
    # By example, those that never flip are runs of zeros, and equal examples are repeats.
    return zstandard.compress(np.packbits(flips.T, axis=1).tobytes(), _LEVEL)


def unpack(packed: bytes, epochs: int, examples: int) -> list[str]:
    by_example = np.frombuffer(zstandard.decompress(packed), np.uint8).reshape(examples, -1)
    flips = np.unpackbits(by_example, axis=1, count=epochs).T  # [epoch, example]
    return [row.tobytes().decode() for row in np.bitwise_xor.accumulate(flips, axis=0) + _ZERO]
