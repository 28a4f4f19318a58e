"""The study's page and its tables."""

from pathlib import Path

import replay

from ..pages import filled
from . import HERE, tables

PAGE, FIGURE = HERE / "README.md", HERE / "lesson.svg"
TABLES = {
    "languages": tables.languages,
    "against-holdout": tables.against_holdout,
    "equal-cost": tables.equal_cost,
    "causes": tables.causes,
    "more-labels": tables.more_labels,
    "norm": tables.norm,
    "estimates": tables.estimates,
    "choices": tables.choices,
    "drift": tables.drift,
    "lengths": tables.lengths,
}


def rewritten(root: Path) -> str:
    """The page as the shipped curves make it. `root` is an empty folder for a warehouse."""
    replay.import_logs(warehouse=root, bundled_study="labels")
    return filled(PAGE, TABLES, root)
