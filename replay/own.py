"""Our `analysis` and `trainers`, whatever the user's project keeps under those names.

The two folders have no `__init__.py`, so Python lets a user's folder of the same name go first. We load them
by location, as submodules of this module, where no other folder can hide them. Workers find them there too.

To use one of their modules, list it below and write `from ..own import tables`.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analysis import (
        comparison,
        confidence,
        fold_estimate,
        ranking,
        report,
        statistics,
        tables,
        verdict,
        withholding,
    )
    from trainers import spec, workers
    from trainers.data import demo, download, inputs, labels
    from trainers.inference import (
        checkout_layout,
        deferred,
        error_rates,
        predictions,
        recorded_splits,
        rescore,
        stored,
    )
    from trainers.sweep import coordinator, plan

_SEARCHED = ("analysis", "trainers", "trainers.data", "trainers.inference", "trainers.sweep")

for _name in ("analysis", "trainers"):
    _package = ModuleSpec(f"{__name__}.{_name}", None)
    _package.submodule_search_locations = [str(Path(__file__).resolve().parents[1] / _name)]
    sys.modules[_package.name] = globals()[_name] = module_from_spec(_package)


def __getattr__(name: str) -> ModuleType:
    if not name.startswith("_"):
        for package in _SEARCHED:
            if found := find_spec(f"{__name__}.{package}.{name}"):
                return import_module(found.name)
    raise AttributeError(name)
