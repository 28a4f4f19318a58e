"""Rewrites the tables in the replication's pages."""

import tempfile
from pathlib import Path

from ..pages import import_curves
from .page import rewritten

with tempfile.TemporaryDirectory() as folder:
    for page, text in rewritten(import_curves(Path(folder))).items():
        page.write_text(text, encoding="utf-8")
        print(f"Wrote {page}")
