"""Chooses each group's policy by the development languages' mean dev accuracy, and writes choice.json."""

import argparse
import json
from pathlib import Path

import replay

from . import CHOICE, DEVELOPMENT, TASK
from .candidates import GROUPS


def choose(warehouse: Path) -> dict[str, dict[str, str | float]]:
    candidates = [policy for group in GROUPS.values() for policy in group]
    table = replay.compare(
        *candidates, warehouse=warehouse, task=TASK, language=DEVELOPMENT, metric="dev/accuracy"
    )
    if (table["languages"] < len(DEVELOPMENT)).any():
        raise SystemExit("Every candidate needs a dev score in every development language.")
    # Rounded, so that means that differ only by floating-point error tie.
    dev = dict(zip(table["policy"], table["dev"].round(9), strict=True))
    best = {name: max(group, key=dev.__getitem__) for name, group in GROUPS.items()}
    return {name: {"policy": policy, "dev": dev[policy]} for name, policy in best.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warehouse", type=Path)
    CHOICE.write_text(json.dumps(choose(parser.parse_args().warehouse), indent=2) + "\n")
    print(CHOICE.read_text())
