"""Rewrites the tables in the study's page."""

import tempfile
from pathlib import Path

from ..pages import import_curves
from .page import PAGE, rewritten

with tempfile.TemporaryDirectory() as folder:
    PAGE.write_text(rewritten(import_curves(Path(folder))), encoding="utf-8")
print(f"Wrote {PAGE}")
