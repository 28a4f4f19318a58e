"""The report: results that are already computed go in, and figures or one HTML page come out."""

from .figures.catalog import FIGURES, RANKING, standalone, standalone_ranking
from .figures.measures import Measure
from .figures.results import Comparison, DevSizes, FixedEpochs, NothingToShow, Ranking, TaskResults, spread
from .figures.style import Figure, looks
from .page.writing import figure_page, page


def static_file(figure: Figure, kind: str, inches: float) -> tuple[bytes, list[str]]:
    """The figure as a pdf, svg or png file of that width, and what its reader must be told."""
    from .figures.static.sheet import render  # Matplotlib takes half a second to load.

    return render(figure, kind, inches)


__all__ = [
    "FIGURES",
    "RANKING",
    "Comparison",
    "DevSizes",
    "FixedEpochs",
    "Measure",
    "NothingToShow",
    "Ranking",
    "TaskResults",
    "figure_page",
    "looks",
    "page",
    "spread",
    "standalone",
    "standalone_ranking",
    "static_file",
]
