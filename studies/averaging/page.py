"""The study's page and its tables."""

from pathlib import Path

from ..pages import filled
from . import averaging_tables, seed_tables, tuning_tables

PAGE = Path(__file__).with_name("README.md")
TABLES = {
    "runs": averaging_tables.runs,
    "beside-devset": averaging_tables.beside_devset,
    "gain": averaging_tables.gain_of_the_rule,
    "windows": averaging_tables.other_windows,
    "with-a-dev-set": averaging_tables.with_a_dev_set,
    "agreement": seed_tables.agreement,
    "worst-again": seed_tables.worst_again,
    "norm": lambda root: averaging_tables.carried_over(root, "norm-again"),
    "transl": lambda root: averaging_tables.carried_over(root, "transl-again"),
    "configs": tuning_tables.configs,
    "rules": tuning_tables.rules,
    "steps": tuning_tables.steps,
}


def rewritten(root: Path) -> str:
    """`root` is a warehouse with the curves of `pages.import_curves`."""
    return filled(PAGE, TABLES, root)
