"""Frames and tables of scores as text, for people and for programs."""

from .formats import aligned, render, visible, width
from .numbers import MAX_PLACES, is_share
from .score_formats import render_scores
from .scores import Column, Language, ScoreTable

__all__ = [
    "MAX_PLACES",
    "Column",
    "Language",
    "ScoreTable",
    "aligned",
    "is_share",
    "render",
    "render_scores",
    "visible",
    "width",
]
