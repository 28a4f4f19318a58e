import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numba.core import caching
from replay.own.trainers.models.hard_attention import steps
from replay.own.trainers.models.kernels.compiling import kernel
from replay.own.trainers.models.kernels.matrices import add_product, packed
from replay.own.trainers.models.kernels.vectors import LANES, exp, load, sigmoid, store, tanh


@kernel
def functions(x, out):
    for at in range(0, x.shape[1], LANES):
        count = x.shape[1] - at
        store(out, 0, at, count, exp(load(x, 0, at, count)))
        store(out, 1, at, count, sigmoid(load(x, 0, at, count)))
        store(out, 2, at, count, tanh(load(x, 0, at, count)))


@kernel
def product(out, rows, panels):
    add_product(out, rows, panels)


def test_exp_sigmoid_and_tanh_are_right_to_float32_and_write_no_further_than_asked():
    x = np.append(np.linspace(-86, 86, 10_000), [-np.inf, np.inf, np.nan]).astype(np.float32)
    out = np.full((3, len(x) + LANES), 7, np.float32)
    functions(x[None], out)
    exact = x.astype(float)
    np.testing.assert_allclose(out[0, :10_000], np.exp(exact[:10_000]), rtol=3e-7)
    np.testing.assert_allclose(out[1:, : len(x)], [1 / (1 + np.exp(-exact)), np.tanh(exact)], 0, 3e-7)
    assert (out[:, len(x) :] == 7).all()


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 1, 1), (13, 19, 70), (11, 7, 44), (24, 100, 64)])
def test_a_product_is_right_and_no_row_depends_on_its_batch(rows, depth, columns):
    torch.manual_seed(0)
    left, right, start = torch.randn(rows, depth), torch.randn(depth, columns), torch.randn(rows, columns)
    together, alone = start.numpy().copy(), start.numpy().copy()
    product(together, left.numpy(), packed(right.numpy()))
    for row in range(rows):
        product(alone[row : row + 1], left[row : row + 1].numpy(), packed(np.asfortranarray(right.numpy())))
    np.testing.assert_allclose(together, start.addmm(left, right), atol=1e-4)
    assert (together == alone).all()


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    ("out", "rows", "matrix"), [((2, 8), (3, 5), (5, 8)), ((3, 8), (3, 4), (5, 8)), ((3, 8), (3, 5), (5, 70))]
)
def test_a_mismatched_product_is_refused_and_writes_nothing(out, rows, matrix):
    room = ones(10, out[1])
    for call in (
        lambda: product(room[: out[0]], ones(*rows), packed(ones(*matrix))),
        lambda: steps.add_product(room[: out[0]], ones(*rows), ones(*matrix), False),
        lambda: steps.add_product(room[: out[0]], ones(*rows[::-1]), ones(*matrix), True),
    ):
        with pytest.raises(IndexError, match="do not fit"):
            call()
    assert (room == 1).all()


def test_the_kernels_are_right_at_the_vector_width_that_this_processor_lacks(tmp_path):
    """LLVM fits vectors of any width to any processor, so only our own look at its features is changed."""
    script = f"""
import gc, sys, pytest
gc.set_threshold(100_000)
from unittest.mock import patch
with patch("numba.core.config.CPU_FEATURES", {"+avx512f" * (LANES == 8)!r}):
    from replay.own.trainers.models.kernels.instructions import LANES
assert LANES == {24 - LANES}
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "--noconftest", *sys.argv[1:]]))
"""
    folder = Path(__file__).parent
    tests = [
        "test_kernels.py::test_exp_sigmoid_and_tanh_are_right_to_float32_and_write_no_further_than_asked",
        "test_kernels.py::test_a_product_is_right_and_no_row_depends_on_its_batch",
        "test_hard_attention.py::test_the_fast_gru_has_the_gradients_of_torchs",
        # Only this model lays its arrays out by the width.
        "test_pointer_generator.py::test_loss_and_every_gradient_equal_the_plain_version",
        "test_pointer_generator.py::test_a_trained_or_diverged_model_decodes_as_the_plain_version_does[1]",
    ]
    command = [sys.executable, "-c", script, *(str(folder / test) for test in tests)]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, cwd=folder.parents[2], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_kernel_runs_where_no_folder_can_hold_its_cache(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert kernel(lambda number: number + 1)(1) == 2


def test_an_edit_to_a_part_in_another_file_reaches_a_cached_kernel(tmp_path):
    header = "from trainers.models.kernels.compiling import kernel, part\n"
    script = "import inner\n@kernel\ndef f(): return inner.g()\nprint(f(), len(f.stats.cache_hits))"
    (tmp_path / "outer.py").write_text(header + script)
    command = [sys.executable, "-B", tmp_path / "outer.py"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    printed = []
    for number in (1, 1, 2):
        (tmp_path / "inner.py").write_text(f"{header}@part\ndef g(): return {number}")
        printed.append(subprocess.check_output(command, env=environment, text=True).split())
    assert printed == [["1", "0"], ["1", "1"], ["2", "0"]]
