"""Weighted means of checkpoints. Many of them share one pass over a run, and none depends on the others."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

import numpy as np

from warehouse.errors import NoWeights
from warehouse.storage.checkpoints import BLOCK, LARGEST_CODE

from ...engine.combination import Combination
from . import adapters
from .sources import Source

Weights = dict[str, np.ndarray]
Layout = dict[str, tuple[tuple[int, ...], np.dtype]]

# The means that are under way at once fit in this, or else there is just one. The rest wait for a later pass.
OPEN_BYTES = 2**29
_FLOAT32 = np.dtype(np.float32)


def average(source: Source, combination: Combination) -> Weights:
    [(_, result)] = averages(source, [combination])
    if isinstance(result, NoWeights):
        raise result
    return result


def averages(
    source: Source, combinations: Iterable[Combination]
) -> Iterator[tuple[Combination, Weights | NoWeights]]:
    """Each combination's mean, or why it has none, as soon as its last member has been read."""
    waiting = [_Mean(combination) for combination in dict.fromkeys(combinations)]
    room = _room(source, waiting) if len(waiting) > 1 else 1
    while waiting:
        begun: list[_Mean] = []
        for epoch in sorted({epoch for mean in waiting for epoch in mean.weights}):
            for mean in [mean for mean in waiting if mean.first == epoch][: room - len(begun)]:
                waiting.remove(mean)
                begun.append(mean)
            if takers := [mean for mean in begun if epoch in mean.weights]:
                _add(source, epoch, takers)
            for mean in takers:
                if mean.problem or epoch == mean.combination.epochs[-1]:
                    begun.remove(mean)
                    yield mean.combination, mean.finish()


def _room(source: Source, means: list["_Mean"]) -> int:
    """How many means may be under way at once. An adapter's grows with each member."""
    members, first = max(len(mean.weights) for mean in means), min(mean.first for mean in means)
    try:
        sizes = (
            array.size * (members if isinstance(array, adapters.Factor) else 1)
            for _, array, _ in source.tensors(first)
        )
        return max(1, OPEN_BYTES // (1 + 4 * sum(sizes)))
    except NoWeights:
        return 1


class _Mean:
    """Weights on a grid are summed in its steps, which is quick, and exact where the members count alike.

    Others keep a running mean. Unlike a sum it cannot overflow, and leaves frozen weights as they are.
    """

    def __init__(self, combination: Combination) -> None:
        self.combination, self.first = combination, combination.epochs[0]
        self.weights = dict(zip(combination.epochs, combination.weights, strict=True))
        self.totals = dict(zip(combination.epochs, accumulate(combination.weights), strict=True))
        self.layout: Layout = {}  # what every member must have
        self.forms: Layout = {}  # of the tensors in `flat`
        self.steps: dict[str, float | None] = {}  # those of the first member
        self.flat: Weights = {}
        self.products = adapters.Products()
        self.problem: NoWeights | None = None

    def begin(self, name: str, array: np.ndarray, precision: np.dtype, step: float | None) -> None:
        weights = self.combination.weights
        is_whole = step and min(weights) == 1 and len(weights) * LARGEST_CODE < 2**31
        self.steps[name], self.flat[name] = step, np.zeros(array.size, np.int32 if is_whole else precision)
        self.forms[name] = array.shape, _FLOAT32 if step else array.dtype

    def add_factor(self, epoch: int, name: str, array: np.ndarray) -> bool:
        """Whether this is a LoRA factor that has been added. One checkpoint alone stays as it is."""
        share = self.weights[epoch] / self.totals[self.combination.epochs[-1]]
        return len(self.weights) > 1 and self.products.take(name, array, share)

    def add_steps(self, name: str, numbers: np.ndarray, step: float | None) -> bool:
        """Add a member as whole numbers, if this sum is still one of those. If not, `take` must have it."""
        if not self.steps[name] or self.flat[name].dtype != np.int32:
            return False
        if step != self.steps[name]:
            self.flat[name] = self.flat[name].astype(_FLOAT32)
            return False
        self.flat[name] += numbers
        return True

    def take(self, epoch: int, name: str, start: int, block: np.ndarray, step: float | None) -> None:
        so_far, own_step = self.flat[name][start : start + len(block)], self.steps[name]
        if own_step:
            factor = self.weights[epoch] * (step or 1) / own_step
            so_far += block if factor == 1 else block * factor
        elif epoch == self.first or block.dtype.kind in "biu":  # Counters have no mean: the last stands.
            so_far[:] = block
        else:
            member = block * step if step else block
            change = member - so_far
            change[member == so_far] = 0  # A mask of infinities stays what it is.
            change *= self.weights[epoch] / self.totals[epoch]
            so_far += change

    def finish(self) -> Weights | NoWeights:
        flat, self.flat = self.flat, {}
        if self.problem:
            return self.problem
        products, self.products = self.products, adapters.Products()
        try:
            factors = products.mean()
        except NoWeights as problem:
            return problem
        for name, (shape, dtype) in self.forms.items():
            if step := self.steps[name]:
                flat[name] = flat[name].astype(_FLOAT32, copy=False)
                flat[name] /= self.totals[self.combination.epochs[-1]] / step
            flat[name] = flat[name].astype(dtype, copy=False).reshape(shape)
        return flat | factors


@np.errstate(invalid="ignore", over="ignore")  # A diverged member gives NaN, as it should.
def _add(source: Source, epoch: int, means: list[_Mean]) -> None:
    layout: Layout = {}
    starting = [mean for mean in means if epoch == mean.first]
    try:
        for name, array, step in source.tensors(epoch):
            # Adapters of different ranks and precisions have a mean.
            is_factor = isinstance(array, adapters.Factor)
            shape = adapters.shape_but_rank(name, array.shape) if is_factor else array.shape
            layout[name] = shape, _FLOAT32 if step or is_factor else array.dtype
            is_count = not step and array.dtype.kind in "biu"
            precision = array.dtype if is_count or array.dtype == np.float64 else _FLOAT32
            for mean in starting:
                mean.layout[name] = layout[name]
            fitting = [mean for mean in means if mean.layout.get(name) == layout[name]]
            fitting = [mean for mean in fitting if not mean.add_factor(epoch, name, array)]
            for mean in fitting:
                if epoch == mean.first:
                    mean.begin(name, array, precision, step)
            numbers = np.asarray(array).ravel()
            rest = [mean for mean in fitting if not mean.add_steps(name, numbers, step)]
            for start in range(0, array.size if rest else 0, BLOCK):
                block = numbers[start : start + BLOCK].astype(precision, copy=False)
                for mean in rest:
                    mean.take(epoch, name, start, block, step)
    except NoWeights as problem:
        for mean in means:
            mean.problem = problem
        return
    for mean in means:
        if differing := [name for name in layout | mean.layout if layout.get(name) != mean.layout.get(name)]:
            mean.problem = NoWeights(
                f"the checkpoints at {mean.first} and {epoch} are of different models: "
                f"{differing[0]} has another shape or type, or only one has it. Combine those of one model"
            )
