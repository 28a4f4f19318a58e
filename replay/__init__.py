"""Replay stopping policies over recorded training curves."""

from .api import compare, pick, sql
from .reporting import figure, report

__all__ = ["compare", "figure", "pick", "report", "sql"]
