"""Reading a combination's members, whichever runs they lie in."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warehouse.errors import NoWeights
from warehouse.keys import RunKey
from warehouse.storage.journals.marks import Marks, read_marks
from warehouse.storage.journals.run_log import RunHistory
from warehouse.storage.layout import run_folder

from ...engine.combination import Combination
from .adapters import shape_but_rank
from .averaging import Weights, average
from .model_folder import saved_members
from .sources import RunWeights, SavedNames, Tensor

# Matrices that began from other random numbers correlate at about 0, and fine-tunings at nearly 1.
_ALIKE = 0.3
_SAMPLE = 4096

# Each tensor's shape, and for a matrix some of its numbers.
_Sketch = dict[str, tuple[tuple[int, ...], np.ndarray | None]]


class Run(NamedTuple):
    marks: Marks  # read first, so that they are never newer than the weights
    history: RunHistory
    names: SavedNames
    weights: RunWeights


class Members:
    """Members that name no run are of `key`, or of a method's `own_run`.

    Only one run's weights are in memory at a time.
    """

    def __init__(self, root: Path, key: RunKey, names: Mapping[RunKey, SavedNames]) -> None:
        self._root, self._key, self._names = root, key, names
        self._runs: dict[RunKey, Run] = {}
        self._sketches: dict[RunKey, _Sketch] = {}

    def run(self, key: RunKey) -> Run:
        if key not in self._runs:
            folder, names = run_folder(self._root, key), self._names[key]
            marks, history = read_marks(folder), RunHistory.read(folder)
            self._runs[key] = Run(marks, history, names, RunWeights(folder, history.frames, names))
        return self._runs[key]

    def host(self, combination: Combination) -> RunKey:
        """The run whose code and settings the mean is run with."""
        return combination.runs[-1] if combination.runs else self._key

    def tensors(self, key: RunKey, epoch: int) -> Iterable[Tensor]:
        for other in self._runs.keys() - {key}:
            self._runs[other].weights.release()
        return self.run(key).weights.tensors(epoch)

    def mean(self, combination: Combination, own_run: RunKey | None = None) -> Weights:
        runs = combination.runs or (own_run or self._key,) * len(combination.epochs)
        numbered = combination.numbered
        members = dict(zip(numbered.epochs, zip(runs, combination.epochs, strict=True), strict=True))
        return average(_ByNumber(self, members), numbered)

    def saved(self, combination: Combination, own_run: RunKey | None = None) -> dict[int, str]:
        """The `saved_members`, by their numbers in `combination.numbered`."""
        numbers, found = iter(combination.numbered.epochs), dict[int, str]()
        for key, part in combination.parts(own_run or self._key).items():
            own = saved_members(part, self.run(key).names, self.run(key).history.frames)
            found |= {at: own[epoch] for epoch, at in zip(part.epochs, numbers, strict=False) if epoch in own}
        return found

    def require_common_start(self, combination: Combination, *, swept: bool) -> None:
        """A sweep's runs with one seed have one if their shapes agree. Of others, the weights must tell."""
        parts = combination.parts(self._key)
        for one, other in combinations(parts, 2):
            ours, theirs = (self._sketch(key, parts[key].epochs[0]) for key in (one, other))
            way = f"Use {'tune' if one.seed == other.seed else 'seeds'}=vote"
            if {name: ours[name][0] for name in ours} != {name: theirs[name][0] for name in theirs}:
                raise NoWeights(f"{one} and {other} have weights of different shapes. {way}")
            if not (one.seed == other.seed if swept else _began_alike(ours, theirs)):
                raise NoWeights(
                    f"{one} and {other} did not begin from the same weights, so their mean is no model. {way}"
                )

    def _sketch(self, key: RunKey, member: int) -> _Sketch:
        """Of the run's first checkpoint, which has moved least, or else of this member."""
        if key not in self._sketches:
            run = self.run(key)
            try:
                self._sketches[key] = _sketch(
                    self.tensors(key, min([*run.history.frames, *run.names, member]))
                )
            except NoWeights:
                self._sketches[key] = _sketch(self.tensors(key, member))
        return self._sketches[key]


class _ByNumber(NamedTuple):
    members: Members
    places: Mapping[int, tuple[RunKey, int]]

    def tensors(self, epoch: int) -> Iterable[Tensor]:
        return self.members.tensors(*self.places[epoch])


def _sketch(tensors: Iterable[Tensor]) -> _Sketch:
    def sample(array: np.ndarray) -> np.ndarray:
        places = np.random.default_rng(0).choice(array.size, min(array.size, _SAMPLE), replace=False)
        return array.ravel()[places].astype(float)

    return {
        name: (shape_but_rank(name, array.shape), sample(array) if array.ndim > 1 else None)
        for name, array, _ in tensors
    }


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def _began_alike(ours: _Sketch, theirs: _Sketch) -> bool:
    """By the median matrix, since fine-tunings draw a new head, and others may share frozen embeddings."""
    if any("lora_" in name for name in ours):
        return True  # Adapters all begin as no change to their base model.
    pairs = ((ours[name][1], theirs[name][1]) for name in ours)
    each = [np.corrcoef(a, b)[0, 1] for a, b in pairs if a is not None and b is not None and len(a) > 1]
    telling = [one for one in each if np.isfinite(one)]
    return not telling or bool(np.median(telling) > _ALIKE)
