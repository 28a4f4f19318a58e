"""The DuckDB warehouse: schema, recorder, checkpoint store and log importers."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

from .errors import ReplayError

if TYPE_CHECKING:
    from .exchange.export import export
    from .importing import import_logs
    from .recording.recorder import Recorder

__all__ = ["Recorder", "ReplayError", "export", "import_logs"]

# A user's folder `warehouse` without an `__init__.py` loses to this package. Its modules stay importable.
__path__ = extend_path(__path__, __name__)

# Loaded on first use, so that `import warehouse` costs nothing.
_MODULE_OF = {"Recorder": ".recording.recorder", "export": ".exchange.export", "import_logs": ".importing"}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name], __name__), name)
