"""The replication's pages and their tables."""

from pathlib import Path

from ..pages import filled
from . import beyond, gap, paper, seeds

PAGES = sorted(Path(__file__).parent.glob("*.md"))
TABLES = {
    "equal-cost": seeds.at_equal_cost,
    "counts": paper.counts,
    "means": paper.means,
    "agreement": paper.agreement,
    "dev-file": gap.by_dev_file,
    "whole-dev": gap.with_whole_dev_files,
    "norm": lambda root: paper.by_language(root, "norm"),
    "transl": lambda root: paper.by_language(root, "transl"),
    "morph": lambda root: paper.by_language(root, "morph"),
    "no-dev-set": beyond.without_a_dev_set,
    "neighbours": beyond.neighbouring_epochs,
    "dev-size": seeds.small_dev_sets,
}


def rewritten(root: Path) -> dict[Path, str]:
    """`root` is a warehouse with the curves of `pages.import_curves`."""
    return {page: filled(page, TABLES, root) for page in PAGES}
