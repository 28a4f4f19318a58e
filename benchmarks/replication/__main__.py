"""Rewrites the tables in docs/replication.md."""

import tempfile
from pathlib import Path

from .page import PAGE, rewritten

with tempfile.TemporaryDirectory() as folder:
    PAGE.write_text(rewritten(Path(folder)), encoding="utf-8")
print(f"Wrote {PAGE}")
