"""The two-encoder pointer-generator for inflection (Sharma, Katrapati and Sharma 2018)."""

from .model import PointerGenerator

__all__ = ["PointerGenerator"]
