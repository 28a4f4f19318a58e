"""What a dev set is worth on morph, in both seeds: at equal cost, and at smaller sizes."""

from pathlib import Path

import polars as pl

from ..pages import Row
from ..paired import against, epochs, picks_of
from .beyond import IS_DEVELOPMENT

# The second is the averaging study's.
SEEDS = {"seed 1": "morph", "seed 2": "morph-long"}
# The second to fourth add up to the first.
PAIRS = [
    ("devlang", "devset"),
    ("devlang", "fixed:300"),
    ("fixed:300", "devset:300"),
    ("devset:300", "devset"),
    ("fixed:300", "devset:300,ties=late"),
    ("fixed:N", "devset:N"),
]
SIZES = (10, 20, 50)


def at_equal_cost(root: Path) -> list[Row]:
    """N is DevLang's epoch in the languages that are not development languages."""
    rows: list[Row] = [{"Policy": policy, "Against": baseline} for policy, baseline in PAIRS]
    for seed, task in SEEDS.items():
        [epoch] = picks_of(root, task, "devlang")["devlang"].filter(~IS_DEVELOPMENT)["epoch"].unique()
        pairs = [[policy.replace("N", str(epoch)) for policy in pair] for pair in PAIRS]
        picks = picks_of(root, task, *(policy for pair in pairs for policy in pair))
        for row, pair in zip(rows, pairs, strict=True):
            row[f"Δ, {seed}"] = _gap(*(picks[policy] for policy in pair))
            row[f"Epochs, {seed}"] = " / ".join(str(epochs(picks[policy])["Epochs"]) for policy in pair)
    return rows


def small_dev_sets(root: Path) -> list[Row]:
    # Every run has 300 epochs. Extended on a sample's say, the rule would outrun many recordings.
    policies = {str(size): f"devset:300,size={size},draws=50" for size in SIZES} | {"all": "devset:300"}
    rows: list[Row] = [{"Dev examples": size} for size in policies]
    for seed, task in SEEDS.items():
        devlang = picks_of(root, task, "devlang")["devlang"].filter(~IS_DEVELOPMENT)
        for ties in ("early", "late"):
            picks = picks_of(root, task, *(f"{policy},ties={ties}" for policy in policies.values()))
            for row, sampled in zip(rows, picks.values(), strict=True):
                row[f"Ties {ties}, {seed}"] = _gap(sampled, devlang)
    return rows


def _gap(picks: pl.DataFrame, baseline: pl.DataFrame) -> str:
    return "{Δ} ({95% interval})".format_map(against(picks, baseline))
