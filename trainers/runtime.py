"""Setting torch up so that the same weights give the same numbers in every process."""

import hashlib
import json
import os
from functools import cache

import torch

from warehouse.errors import ReplayError


def use_device(name: str) -> torch.device:
    """Check that the device exists, and fix the arithmetic. Call this before training or decoding."""
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise ReplayError(f"Unknown device {name!r}. Use cpu, cuda or cuda:N.")
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            raise ReplayError(
                f"Cannot use {name}: torch {torch.__version__} sees {torch.cuda.device_count()} CUDA devices "
                "here. Use --device cpu, or install a CUDA build of torch."
            )
        if device.index is None:
            # A sweep numbers its local workers, which so share out the cards.
            device = torch.device("cuda", int(os.environ.get("REPLAY_WORKER", 0)) % torch.cuda.device_count())
        torch.cuda.set_device(device)
        torch.backends.cudnn.allow_tf32 = False
        # Otherwise index_add_, scatter_add_ and cuDNN's recurrences sum in the order that threads arrive.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
    # Threads change the order of sums, and with it the scores. A sweep uses its cores for runs instead.
    torch.set_num_threads(1)
    # Adam's moments for rare symbols decay into denormals, which some processors handle very slowly.
    torch.set_flush_denormal(True)
    return device


@cache  # Asked at every step.
def uses_kernels(device: torch.device) -> bool:
    """Whether models take their compiled paths. They import those only then, so the rest needs no numba."""
    return device.type == "cpu" and os.environ.get("REPLAY_PLAIN_TORCH", "").lower() in ("", "0", "false")


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and each training step would fault them in again.

    It stops doing so for blocks up to the largest that it has freed, as far as 32 MiB: see mallopt(3).
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def seed_from(*labels: str | int) -> None:
    digest = hashlib.sha256(json.dumps(labels).encode()).digest()
    torch.manual_seed(int.from_bytes(digest[:8], "little"))


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
