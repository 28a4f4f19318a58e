"""Each kernel is given what a real model gives it, but with one array cut short."""

import copy
import sys
from contextlib import suppress

import numpy as np
import pytest
from numba.extending import is_jitted
from replay.own.trainers.examples import Dataset
from replay.own.trainers.spec import load_spec
from replay.own.trainers.training.trainer import Trainer

from warehouse.keys import RunKey

from ..translator import needs_opennmt
from .cipher import examples


def kernel_calls(task, monkeypatch):
    """Each kernel that training and decoding call, with the arguments of its first call."""
    spec = load_spec(task, ["embedding_size=5", "hidden_size=18", "batch_size=4"])
    trainer = Trainer(spec, Dataset(examples(4), examples(4), []), RunKey(task, "aa", 1, "main"))
    trainer.train(1), trainer.scorer.evaluate()  # Compiles them.
    calls = {}

    def spy(kernel):
        def call(*arguments):
            calls.setdefault(kernel, copy.deepcopy(arguments))
            return kernel(*arguments)

        return call

    for module in [module for name, module in sys.modules.items() if "own.trainers.models." in name]:
        for name, value in vars(module).items():
            if is_jitted(value) and value.targetoptions.get("nogil"):
                monkeypatch.setattr(module, name, spy(value))
    trainer.train(2), trainer.scorer.evaluate()
    monkeypatch.undo()
    return calls


def arrays(value):
    if isinstance(value, tuple):
        return [array for item in value for array in arrays(item)]
    return [value] if isinstance(value, np.ndarray) else []


def replaced(value, old, new):
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(replaced(item, old, new) for item in value)
    return new if value is old else copy.copy(value)


def outcome(kernel, arguments, array, axis, filler):
    """What the kernel leaves in its arrays when this one is halved, and `filler` lies past its end."""
    half = array.take(range(array.shape[axis] // 2), axis)
    room = np.concatenate([half.ravel(), np.full(array.size, filler, array.dtype)])
    arguments = replaced(arguments, array, room[: half.size].reshape(half.shape))
    with suppress(IndexError):
        kernel(*arguments)
    assert (room[half.size :] == filler).all(), "it wrote past the end"
    return [array.tobytes() for array in arrays(arguments)]


@pytest.mark.parametrize(
    ("task", "kernels"), [("morph", 13), ("transl", 4), pytest.param("norm", 6, marks=needs_opennmt)]
)
def test_no_kernel_reads_or_writes_past_an_array(task, kernels, monkeypatch):
    calls = kernel_calls(task, monkeypatch)
    assert len(calls) == kernels
    for kernel, arguments in calls.items():
        for number, array in enumerate(arrays(arguments)):
            for axis in range(array.ndim):
                one, other = (outcome(kernel, arguments, array, axis, filler) for filler in (0, 1))
                assert one == other, f"{kernel.__name__} read past array {number}, cut along axis {axis}"
