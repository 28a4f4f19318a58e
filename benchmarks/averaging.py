"""What averaging a morph run's checkpoints costs in time, reads and memory."""

import argparse
import tempfile
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import replay
from replay.checkpoints.combining.averaging import Weights, average
from replay.checkpoints.combining.sources import RunWeights
from replay.engine.combination import Combination
from trainers.data.datasets import load_dataset
from trainers.inference.stored import Blueprint, load_model, load_weights
from trainers.spec import load_spec
from trainers.training.job import Job
from trainers.training.loop import train_run
from warehouse.keys import RunKey
from warehouse.storage.checkpoints import FULL_FRAME_EVERY, CheckpointStore, Frame
from warehouse.storage.journals.run_log import RunHistory
from warehouse.storage.layout import run_folder

KEY = RunKey("morph", "basque", 1, "main")
# Two stretches between full frames, so that a window can start anywhere in one.
EPOCHS, WINDOW = 2 * FULL_FRAME_EVERY, 50


def seconds(work: Callable[[], object]) -> float:
    """CPU time, the least of seven."""
    times = []
    for _ in range(7):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def mean_of(folder: Path, history: RunHistory, first: int, count: int) -> Weights:
    return average(RunWeights(folder, history.frames, {}), Combination.mean_of(range(first, first + count)))


def load_average(folder: Path, first: int) -> None:
    """What `load_model` does for one epoch."""
    history = RunHistory.read(folder)
    load_weights(Blueprint.of_run(KEY, history).build(), mean_of(folder, history, first, WINDOW))


def most_reads(root: Path) -> int:
    """How often the most-read checkpoint is read while ten windows are scored."""
    reads: Counter[int] = Counter()
    plain = CheckpointStore.verified_content

    def counted(store: CheckpointStore, frame: Frame) -> bytes:
        reads[frame.epoch] += 1
        return plain(store, frame)

    with patch.object(CheckpointStore, "verified_content", counted):
        picks = replay.pick("average:10..100:10", warehouse=root)
    assert picks["test"].count() == 10
    return max(reads.values())


def copies(folder: Path, history: RunHistory, count: int) -> float:
    tracemalloc.start()
    weights = mean_of(folder, history, 1, count)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / sum(array.nbytes for array in weights.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="The folder that holds morph/.")
    data = parser.parse_args().data / "morph"
    spec = load_spec("morph", [f"epochs={EPOCHS}", "extend=none"])
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        train_run(Job(root, KEY, spec, load_dataset(spec, data, KEY.language), "cpu", 0, lambda *_: True))
        folder = run_folder(root, KEY)
        history = RunHistory.read(folder)
        starts = {"that starts at a full frame": WINDOW + 1, "that starts just before one": WINDOW}
        # The slowest single checkpoint is the last before a full frame.
        whole = seconds(partial(load_model, root, KEY, EPOCHS))
        bare = seconds(lambda: CheckpointStore(folder, history.frames).read(EPOCHS).weights())
        print(
            f"morph, {KEY.language}: the mean of {WINDOW} against the slowest single checkpoint (target: 2)"
        )
        print(f"{'':38}{'into a model':>18}{'weights alone':>20}")
        print(f"{'single':38}{whole:8.3f} s{'':8}{bare:10.3f} s")
        for label, first in starts.items():
            ours = seconds(partial(load_average, folder, first))
            alone = seconds(partial(mean_of, folder, history, first, WINDOW))
            loaded = f"{ours:8.3f} s {ours / whole:5.2f}x"
            print(f"{f'a window {label}':38}{loaded} {alone:10.3f} s {alone / bare:5.2f}x")
        print(f"ten windows read a checkpoint at most {most_reads(root)} time(s) (target: 1)")
        for count in (2, WINDOW, EPOCHS):
            print(
                f"{count} members hold {copies(folder, history, count):.2f} copies of the model (target: 4)"
            )


if __name__ == "__main__":
    main()
