"""Replay stopping policies over recorded training curves."""

from typing import TYPE_CHECKING, Any

import warehouse as _warehouse

from .api import compare, pick, sql
from .reporting import figure, report

if TYPE_CHECKING:
    from warehouse import Recorder, export, import_logs

__all__ = ["Recorder", "compare", "export", "figure", "import_logs", "pick", "report", "sql"]


def __getattr__(name: str) -> Any:
    """The warehouse's own API, which it loads on first use."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_warehouse, name)
