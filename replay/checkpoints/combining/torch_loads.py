"""Seeing which tensors `load_state_dict(strict=False)` passes over because the model names them otherwise.

Scores alone cannot show that: a BERT without its layer norms scores nearly as it should.
"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

Shape = tuple[int, ...]


@dataclass
class Loads:
    taken: set[str] = field(default_factory=set)
    _unexpected: dict[str, Shape] = field(default_factory=dict)
    _unfilled: dict[int, dict[str, Shape]] = field(default_factory=dict)  # by module

    def note(self, module: Any, given: Mapping[str, Any], result: Any) -> None:
        self.taken |= given.keys() - set(result.unexpected_keys)
        self._unexpected |= _shapes(given, result.unexpected_keys)
        missing = _shapes(module.state_dict(), result.missing_keys) if result.missing_keys else {}
        before = self._unfilled.get(id(module), missing)
        self._unfilled[id(module)] = {name: shape for name, shape in before.items() if name in missing}

    @property
    def skipped(self) -> set[str]:
        """Those that no module took, although one was left without a tensor of their shape."""
        places = {shape for unfilled in self._unfilled.values() for shape in unfilled.values()}
        return {name for name, shape in self._unexpected.items() if shape in places} - self.taken


@contextmanager
def watching_loads() -> Iterator[Loads]:
    """Torch has no hook for the loads of all modules, so its method is wrapped meanwhile."""
    loads = Loads()
    if (torch := sys.modules.get("torch")) is None:
        yield loads
        return
    original = torch.nn.Module.load_state_dict

    def load_state_dict(module: Any, state_dict: Mapping[str, Any], *arguments: Any, **options: Any) -> Any:
        result = original(module, state_dict, *arguments, **options)
        loads.note(module, state_dict, result)
        return result

    torch.nn.Module.load_state_dict = load_state_dict
    try:
        yield loads
    finally:
        torch.nn.Module.load_state_dict = original


def _shapes(tensors: Mapping[str, Any], names: list[str]) -> dict[str, Shape]:
    return {name: tuple(tensors[name].shape) for name in names if hasattr(tensors.get(name), "shape")}
