import re

import polars as pl

import replay
from studies.replication import page
from warehouse.importing import BUNDLED

from .replay.cli.test_command import PROJECT


def test_the_documented_figures_come_from_the_shipped_curves(shipped):
    documented = {path: path.read_text(encoding="utf-8") for path in page.PAGES}
    assert len(documented) == 2
    assert page.rewritten(shipped) == documented, "run: python -m studies.replication"
    tasks = replay.sql("SELECT DISTINCT task FROM runs WHERE task <> 'morph-grid'", shipped)["task"].to_list()
    picks = replay.pick("devset", "devlang", task=tasks, warehouse=shipped)
    assert picks.filter(pl.col("status").is_in(["censored", "exhausted"]) | ~pl.col("finished")).is_empty()
    assert 0 < sum(path.stat().st_size for path in BUNDLED.iterdir()) < 8_000_000


def test_the_readme_and_the_opening_quote_the_table_at_equal_cost():
    readme, opening = (
        " ".join((PROJECT / folder / "README.md").read_text(encoding="utf-8").split())
        for folder in (".", "studies/replication")
    )

    def losses(policy, baseline):
        """In each seed: the loss, and whether its interval includes zero."""
        cell = r"\| −(\S+) \(−\S+ to ([+−])\S+\) \| \d+ / \d+ "
        found = re.search(rf"\| {policy} \| {baseline} {cell}{cell}", opening)
        return found[1], found[3], [sign == "+" for sign in (found[2], found[4])]

    one, two, _ = losses("devlang", "devset")
    assert f"scores {one} points below" in readme and f"and {two} in a second seed" in readme
    assert f"{one} points behind DevSet in our seed 1, and {two} in" in opening
    one, two, include_zero = losses("fixed:300", "devset:300")
    assert all(include_zero)
    assert all(f"the gap is {one} and {two}, and both" in text for text in (readme, opening))
    one, two, include_zero = losses("fixed:300", "devset:300,ties=late")
    assert not any(include_zero)
    assert f"it is {one} and {two}, and neither" in readme
