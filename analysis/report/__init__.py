"""The report: results that are already computed go in, and figures or one HTML page come out."""

from .catalog import FIGURES, standalone
from .measures import Measure
from .page import figure_page, page
from .results import Comparison, DevSizes, FixedEpochs, NothingToShow, TaskResults, spread
from .style import looks

__all__ = [
    "FIGURES",
    "Comparison",
    "DevSizes",
    "FixedEpochs",
    "Measure",
    "NothingToShow",
    "TaskResults",
    "figure_page",
    "looks",
    "page",
    "spread",
    "standalone",
]
