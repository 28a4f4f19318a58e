"""Rewrites the tables and the figure of the study's page."""

import tempfile
from pathlib import Path

from .figure import draw
from .page import FIGURE, PAGE, rewritten

with tempfile.TemporaryDirectory() as folder:
    PAGE.write_text(rewritten(Path(folder)), encoding="utf-8")
    draw(Path(folder), FIGURE)
print(f"Wrote {PAGE} and {FIGURE.name}")
