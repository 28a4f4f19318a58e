import polars as pl

import replay
from studies.replication import page
from warehouse.importing import BUNDLED


def test_the_documented_figures_come_from_the_shipped_curves(root):
    documented = {path: path.read_text(encoding="utf-8") for path in page.PAGES}
    assert len(documented) == 2
    assert page.rewritten(root) == documented, "run: python -m studies.replication"
    picks = replay.pick("devset", "devlang", warehouse=root)
    assert picks.filter(pl.col("status").is_in(["censored", "exhausted"]) | ~pl.col("finished")).is_empty()
    assert 0 < sum(path.stat().st_size for path in BUNDLED.iterdir()) < 8_000_000
