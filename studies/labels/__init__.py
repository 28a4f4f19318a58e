"""The study in README.md: its fixed choices, its sweeps, and the tables of its page."""

import hashlib
from pathlib import Path

from trainers.data.datasets import find_languages
from trainers.spec import load_spec
from warehouse.importing import BUNDLED_STUDIES

HERE = Path(__file__).parent
CURVES = BUNDLED_STUDIES / "labels"
DEVELOPMENT = sorted(load_spec("morph").dev_languages or [])
BENCHMARKED, PLANNED = 12, 40
TASK, ALL_LABELS = "morph-labels", "morph-labels-200"
NORM_TASKS = {"norm-labels-500": 500, "norm-labels-2000": 2000}
# No other study has used these. Only the first has folds.
SEEDS = range(11, 16)
# fit's benchmark has these corpora of norm, so its allowance for drift is measured on the others.
BENCHMARKED_CORPORA = ("german-ridges", "swedish")
FITS = HERE / "fits.csv"
DRIFTS = HERE / "drift.csv"


def drawn_languages(data: Path) -> tuple[list[str], list[str]]:
    """Those of `fit`'s benchmark, and those of the study in the order that it trains them."""
    others = sorted(set(find_languages(load_spec("morph"), data / "morph")) - set(DEVELOPMENT))
    drawn = sorted(others, key=lambda name: hashlib.sha256(f"labels {name}".encode()).digest())
    return drawn[:BENCHMARKED], drawn[BENCHMARKED : BENCHMARKED + PLANNED]
