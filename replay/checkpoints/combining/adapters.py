"""LoRA adapters. What one adds to a weight is the product of two factors, so it is products that have a mean.

The members' factors stand side by side in one adapter of higher rank, whose product is that mean exactly.
"""

import json
import math
import re
import zlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from warehouse.errors import NoWeights

CONFIG = "adapter_config.json"

# As PEFT names them, in a file or in a model: `...query.lora_A.weight`, `...words.lora_embedding_B.default`.
_FACTOR = re.compile(r"(?P<module>.*)\.lora_(embedding_)?(?P<side>[AB])(?!.*bias$)(\..+)?")
# With any of these, an adapter adds something else than its scaled product.
_VARIANTS = (
    "use_dora", "use_qalora", "use_bdlora", "lora_bias", "target_parameters", "arrow_config", "kasa_config",
    "monteclora_config",
)  # fmt: skip
# Others, such as PiSSA, change the base model on loading, in a way that depends on the rank.
_PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")


class Factor(np.ndarray):
    """A factor of a plain adapter, with the number by which its config scales it."""

    scaling: float

    def __array_finalize__(self, original: Any) -> None:
        self.scaling = getattr(original, "scaling", 1.0)


def is_factor(name: str) -> bool:
    return ".lora_" in name and bool(_FACTOR.fullmatch(name))


def plain_config(weights_file: Path) -> dict[str, Any] | None:
    """The config beside the file, if it is plain LoRA's."""
    if not (path := weights_file.with_name(CONFIG)).is_file():
        return None
    try:
        config = dict(json.loads(path.read_bytes()))
        is_plain = config.get("peft_type") == "LORA" and not any(map(config.get, _VARIANTS))
        if is_plain and config.get("init_lora_weights", True) in _PLAIN_STARTS:
            return config | {"lora_alpha": float(config["lora_alpha"])}
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise NoWeights(f"{path} cannot be read ({error}). Restore it from a copy") from None
    return None


def marked(name: str, array: np.ndarray, config: Mapping[str, Any] | None) -> np.ndarray:
    """A `Factor` where it is one."""
    if not config or not (found := _FACTOR.fullmatch(name)):
        return array
    factor = array.view(Factor)
    if found["side"] == "A":
        module, rank = found["module"].removeprefix("base_model.model."), len(array)
        patterns = (config.get("alpha_pattern") or {}).items()
        own = (alpha for pattern, alpha in patterns if re.fullmatch(rf"(.*\.)?({pattern})", module))
        factor.scaling = next(own, config["lora_alpha"]) / (
            math.sqrt(rank) if config.get("use_rslora") else rank
        )
    return factor


def config_of_mean(config: Mapping[str, Any], weights: Mapping[str, np.ndarray]) -> bytes:
    """For what `Products.mean` gives: one rank throughout, and the scaling already in the factors."""
    rank = max((len(weights[name]) for name in weights if _side(name) == "A"), default=config.get("r"))
    changes = {"r": rank, "lora_alpha": rank, "use_rslora": False, "init_lora_weights": True}
    return (
        json.dumps({**config, **changes, "rank_pattern": {}, "alpha_pattern": {}}, indent=2) + "\n"
    ).encode()


class Products:
    """The weighted sum of the members' products, for each module."""

    def __init__(self) -> None:
        self._waiting: dict[str, Factor] = {}  # until the other factor of the module comes
        self._sums: dict[str, _Sum] = {}  # by the name of factor A
        self._unscaled: dict[str, set[int]] = defaultdict(set)  # the checksums of factors without a config

    def take(self, name: str, array: np.ndarray, share: float) -> bool:
        """Whether this tensor is seen to here."""
        if not isinstance(array, Factor):
            if is_factor(name):
                self._unscaled[name].add(zlib.crc32(array.tobytes()))
            return False
        if (other := self._waiting.pop(_partner(name), None)) is None:
            self._waiting[name] = array
        else:
            name, a, b = (name, array, other) if _side(name) == "A" else (_partner(name), other, array)
            if b.shape[1:2] != a.shape[:1]:
                raise NoWeights(f"{name} is a grouped or broken LoRA factor, which cannot be averaged")
            self._sums.setdefault(name, _Sum(a.shape[1:], b.shape[2:])).add(a, b, share * a.scaling)
        return True

    def mean(self) -> dict[str, np.ndarray]:
        """The shares must have come to 1."""
        # Where one factor is frozen, the mean of the other gives the mean of the products.
        changed = {name for name, checksums in self._unscaled.items() if len(checksums) > 1}
        if self._waiting or any(_partner(name) in changed for name in changed):
            raise NoWeights(
                f"LoRA is averaged only from files with an {CONFIG} beside them, and not in variants such "
                "as DoRA or PiSSA. Save each checkpoint with save_pretrained, merged if it is a variant"
            )
        rank, factors = max((own.rank for own in self._sums.values()), default=0), {}
        while self._sums:
            name, own = self._sums.popitem()
            factors[name], factors[_partner(name)] = own.factors(rank)
        return factors


class _Sum:
    """Once the factors would have more ranks than the weight has, their product is kept in their place."""

    def __init__(self, inputs: tuple[int, ...], kernel: tuple[int, ...]) -> None:
        self._inputs, self._kernel = inputs, kernel  # A is [rank, *inputs], and B [outputs, rank, *kernel].
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []
        self._product: np.ndarray | None = None  # [outputs, inputs]
        self.rank = 0

    def add(self, a: np.ndarray, b: np.ndarray, scaling: float) -> None:
        a, b = (np.array(factor, np.float32).reshape(len(factor), -1) for factor in (a, b))
        self._parts.append((a, b * np.float32(scaling)))
        self.rank += len(a)
        if self.rank > (most := min(len(b), a.shape[1])):
            self.rank = most
            if self._product is None:
                self._product = np.zeros((len(b), a.shape[1]), np.float32)
            while self._parts:
                a, b = self._parts.pop()
                self._product += b @ a

    def factors(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """Filled up to `rank` with zeros."""
        if (product := self._product) is None:
            a, b = np.vstack([a for a, _ in self._parts]), np.hstack([b for _, b in self._parts])
        else:
            identity = np.eye(self.rank, dtype=np.float32)
            a, b = (product, identity) if len(product) == self.rank else (identity, product)
        a, b = np.pad(a, ((0, rank - self.rank), (0, 0))), np.pad(b, ((0, 0), (0, rank - self.rank)))
        return a.reshape(rank, *self._inputs), b.reshape(len(b), rank, *self._kernel)


def shape_but_rank(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """What two checkpoints must have in common to be combined."""
    return {"A": shape[1:], "B": shape[:1] + shape[2:]}.get(_side(name), shape)


def _side(name: str) -> str:
    return found["side"] if ".lora_" in name and (found := _FACTOR.fullmatch(name)) else ""


def _partner(name: str) -> str:
    found = _FACTOR.fullmatch(name)
    assert found
    return name[: found.start("side")] + "AB"[found["side"] == "A"] + name[found.end("side") :]
