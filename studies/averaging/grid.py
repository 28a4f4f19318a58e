"""Trains the search over learning rate and dropout, and exports it."""

import random

import replay
from trainers.data.datasets import find_languages
from trainers.spec import load_spec
from warehouse.importing import BUNDLED_STUDIES

from ..sweeping import command, parser, require_scores
from . import DEVELOPMENT, SEED

TASK = "morph-grid"
GRID = ["--grid", "dropout=0.1,0.3,0.5", "--grid", "learning_rate=0.001,0.003"]
# Every config gets the same 300 epochs. Decoding whole test files would nearly double the cost.
SETTINGS = ["--set", "extend=none", "--set", "test_limit=200", "--set", "checkpoints=none"]
TARGETS = 20


def targets(languages: list[str]) -> list[str]:
    return sorted(random.Random(SEED).sample(sorted(set(languages) - set(DEVELOPMENT)), TARGETS))


def main() -> None:
    arguments = parser(__doc__).parse_args()
    warehouse, data = arguments.warehouse, arguments.data / "morph"
    languages = ",".join(targets(find_languages(load_spec("morph"), data)))
    options = ["--name", TASK, "--seed", SEED, "--languages", languages, *GRID, *SETTINGS]
    command(warehouse, "sweep", "morph", "--data", data, *options)
    require_scores(replay.pick("devset", "devlang", each_config=True, warehouse=warehouse, task=TASK))
    replay.export(BUNDLED_STUDIES / "tuning", warehouse=warehouse, task=TASK)


if __name__ == "__main__":
    main()
