"""The study in README.md: its fixed choices, its sweeps, and the tables of its page."""

from pathlib import Path

from trainers.spec import load_spec
from warehouse.importing import BUNDLED_STUDIES

HERE = Path(__file__).parent
CURVES = BUNDLED_STUDIES / "labels"
DEVELOPMENT = sorted(load_spec("morph").dev_languages or [])
