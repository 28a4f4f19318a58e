"""Rewrites the tables in the replication's pages."""

import tempfile
from pathlib import Path

from .page import rewritten

with tempfile.TemporaryDirectory() as folder:
    for page, text in rewritten(Path(folder)).items():
        page.write_text(text, encoding="utf-8")
        print(f"Wrote {page}")
