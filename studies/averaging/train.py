"""Trains the languages that the bundled study lacks, a group at a time: sweep, score, export, prune."""

import json

import replay
from trainers.data.datasets import find_languages
from trainers.spec import load_spec

from ..sweeping import command, parser, require_scores
from . import CHOICE, CURVES, EPOCHS, SEED, TASK
from .candidates import COMBINED


def policies() -> list[str]:
    """All that needs weights or predictions, which the exported curves lack."""
    chosen = [group["policy"] for group in json.loads(CHOICE.read_text()).values()]
    return list(dict.fromkeys([*chosen, *(f"{policy},at={EPOCHS}" for policy in COMBINED)]))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--group", type=int, default=10, help="languages whose weights are on disk at once")
    arguments = options.parse_args()
    warehouse, data = arguments.warehouse, arguments.data / "morph"
    runs = replay.import_logs(CURVES, warehouse=warehouse).runs
    done = {key.language for key in runs if key.task == TASK and key.phase == "main"}
    missing = sorted(set(find_languages(load_spec("morph"), data)) - done)
    for start in range(0, len(missing), arguments.group):
        group = missing[start : start + arguments.group]
        which = ["--name", TASK, "--seed", SEED, "--train-to", EPOCHS, "--languages", ",".join(group)]
        command(warehouse, "sweep", "morph", "--data", data, *which)
        require_scores(replay.pick(*policies(), warehouse=warehouse, task=TASK, language=group))
        replay.export(CURVES, warehouse=warehouse, task=TASK)
        command(warehouse, "prune", "devset", "--task", TASK, "--yes")


if __name__ == "__main__":
    main()
