"""Curves as they are stored, and how two of them are related."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np

from ..storage.saved_files import SavedFile
from .points import Series, is_evaluation


class Curve(NamedTuple):
    at: np.ndarray  # whole numbers, rising
    value: np.ndarray

    @staticmethod
    def in_order(value: np.ndarray) -> "Curve":
        """For logs that may count their epochs differently."""
        return Curve(np.arange(len(value)), value)

    def where(self, chosen: np.ndarray) -> "Curve":
        return Curve(self.at[chosen], self.value[chosen])


class Tolerance(NamedTuple):
    relative: float
    least_size: float  # Smaller numbers may be as far apart as those of this size.


STORED = Tolerance(1e-6, 0)  # A log saved again by a spreadsheet, or in single precision, is the same log.
PRINTED = Tolerance(5.1e-5, 1)  # A text log may round to four decimals, or to five digits.


class Kind(IntEnum):
    SAME = auto()
    PREFIX = auto()  # One holds all of the other. Either log may have grown.
    CONTINUATION = auto()  # One goes on from the other, perhaps from an earlier epoch than its last.
    UNRELATED = auto()


class Relation(NamedTuple):
    kind: Kind
    departs_at: float | None  # the first epoch to which they give different values
    # The points on which they agree, as indices into each.
    in_earlier: np.ndarray
    in_later: np.ndarray


def relate(earlier: Curve, later: Curve, within: Tolerance = STORED) -> Relation:
    _, old, new = np.intersect1d(earlier.at, later.at, return_indices=True)
    same = agree(earlier.value[old], later.value[new], within)
    departs_at = None
    if not same.all():
        departs_at = float(later.at[new[~same][0]])
        goes_on = later.at[0] > earlier.at[0] or is_telling(later.value[later.at < departs_at])
        kind = Kind.CONTINUATION if goes_on else Kind.UNRELATED
    elif len(old) == min(len(earlier.at), len(later.at)):
        kind = Kind.SAME if len(earlier.at) == len(later.at) else Kind.PREFIX
    else:
        alternate = _fills_gaps(earlier.at, later.at) and _fills_gaps(later.at, earlier.at)
        kind = Kind.UNRELATED if alternate and not is_telling(earlier.value[old]) else Kind.CONTINUATION
    return Relation(kind, departs_at, old[same], new[same])


def agree(one: np.ndarray, other: np.ndarray, within: Tolerance) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        near = np.abs(one - other) <= within.relative * np.maximum(within.least_size, np.abs(one))
    return np.asarray((near & np.isfinite(one)) | (one == other) | (np.isnan(one) & np.isnan(other)))


def is_telling(values: np.ndarray) -> bool:
    """Whether sharing these shows two logs to be one run. Any two may share a flat start, such as 0."""
    return len(np.unique(values)) > 1


def _fills_gaps(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return not np.isin(ours[(ours > theirs[0]) & (ours < theirs[-1])], theirs).all()


@dataclass(frozen=True)
class History:
    """A run as it is stored."""

    curves: Mapping[Series, Curve]
    checkpoints: Mapping[int, str]
    files: tuple[str, ...]
    was_resumed: bool = False
    hyperparameters: dict[str, Any] | None = None
    untrained_epoch: int | None = None  # of an evaluation made before any training
    # Points that are no part of the curves, though an earlier import may have stored them there.
    withdrawn: tuple[tuple[Series, Curve], ...] = ()
    saved: Mapping[int, SavedFile] = field(default_factory=dict)  # what each checkpoint's name led to

    @property
    def evaluations(self) -> dict[Series, Curve]:
        """Only these tell runs apart: the mean training score of an epoch under way changes as it goes."""
        return {series: curve for series, curve in self.curves.items() if is_evaluation(series)}

    @property
    def size(self) -> int:
        return sum(len(curve.at) for curve in self.curves.values())

    def digest(self) -> str:
        """Warehouses store this, so it must never change."""
        digest = hashlib.sha256(repr(sorted(self.checkpoints.items())).encode())
        for series, curve in sorted(self.curves.items()):
            digest.update(repr(series).encode() + curve.at.tobytes() + curve.value.tobytes())
        return digest.hexdigest()[:16]
