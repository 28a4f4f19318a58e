"""Replay stopping policies over recorded training curves."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import warehouse as _warehouse

if Path(_warehouse.__file__ or "").resolve().parents[1:2] != Path(__file__).resolve().parents[1:2]:
    raise ImportError(
        f"{_warehouse.__file__} hides checkpoint-replay's own package `warehouse`. Rename yours, or work "
        "from another folder."
    )

from warehouse.errors import ReplayError

from .api import compare, curves, figure, fit, pick, predict, rank, report, score, sql, table

if TYPE_CHECKING:
    from warehouse import Recorder, export, import_logs

__all__ = [
    "Recorder",
    "ReplayError",
    "compare",
    "curves",
    "export",
    "figure",
    "fit",
    "import_logs",
    "pick",
    "predict",
    "rank",
    "report",
    "score",
    "sql",
    "table",
]


def __getattr__(name: str) -> Any:
    """The warehouse's own API, which it loads on first use."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_warehouse, name)
