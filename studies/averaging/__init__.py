"""The study in README.md: its fixed choices, its sweeps, and the tables of its page."""

from pathlib import Path

from trainers.spec import load_spec
from warehouse.importing import BUNDLED_STUDIES

TASK = "morph-long"
SEED = 2
EPOCHS = 700
DEVELOPMENT = sorted(load_spec("morph").dev_languages or [])
CURVES = BUNDLED_STUDIES / "averaging"
CHOICE = Path(__file__).with_name("choice.json")
