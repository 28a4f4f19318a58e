"""Replay stopping policies over recorded training curves."""

from .api import compare, pick, sql

__all__ = ["compare", "pick", "sql"]
