"""Compiling Python functions with numba, on first use, and keeping the result on disk.

Compiled code allocates nothing: the caller hands in every array. numba checks no index, so each function
first checks what it will touch, with `bounds`.
"""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding

# Division by zero gives infinity, as in torch. Counting references to arrays would cost more than a step.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """A compiled function for Python to call, always with the same types.

    Besides its own folder's parts it may use those of this one.
    """
    # numba names its cache files after this, and would by itself miss an edit to another file.
    function.__qualname__ += "_" + _fingerprint(function.__module__, Path(inspect.getfile(function)).parent)
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    # numba tries beside the source, then the user's cache folder. With neither, each process compiles.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def part(function: Callable[..., Any]) -> Any:
    """A compiled function that only kernels and other parts can call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


@cache
def _fingerprint(module: str, folder: Path) -> str:
    """Processes that share a cache file must write the same code to it, because numba takes no lock.

    Cached code imports its module by name, and ours have two: see `replay.own`.
    """
    digest = hashlib.sha256(f"{module} {numba.__version__} {binding.get_host_cpu_name()}".encode())
    for path in sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")}):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
