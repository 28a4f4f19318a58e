"""Inflection epochs beside yoyodyne's, on one thread. The two take turns, so that drift meets both alike.

A small epoch trains 100 examples and decodes 20, in a sweep of 8 runs. A full one decodes 2,000.
Also the size of a run's checkpoints, the slowest load of one, and the share of the processor's peak.
"""

import argparse
import gc
import logging
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import mean

import numpy as np

from trainers.data.datasets import load_dataset
from trainers.inference.stored import load_model
from trainers.runtime import use_device
from trainers.spec import load_spec
from trainers.training.job import Job
from trainers.training.loop import train_run
from trainers.training.trainer import Trainer
from warehouse.keys import RunKey
from warehouse.storage.checkpoints import FULL_FRAME_EVERY
from warehouse.storage.journals.run_log import RunLog
from warehouse.storage.resume_state import Keeper

from .peak import peak_flops, training_flops

RUNS = 8
SMALL_DEV = 20
# The first epochs of either side pay for start-up.
WARM_UP = 2
# The full epochs that yoyodyne trains.
COMPARED = 8


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def beside_yoyodyne(
    train: Path, dev: list[bytes], turns: int, ours: Callable[[int], None]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean wall and CPU seconds of an epoch of its pointer-generator, and of `ours(turn)` after each."""
    os.environ["WANDB_MODE"] = "disabled"
    import lightning
    from yoyodyne import data, models
    from yoyodyne.models import modules

    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    gc.freeze()  # As a sweep's worker does after its imports.
    ends, starts = [], []

    def take_turn() -> None:
        ends.append(clocks())
        if starts:
            ours(len(starts))
        starts.append(clocks())

    class Clock(lightning.Callback):
        def on_train_epoch_start(self, *_: object) -> None:
            take_turn()

        def on_train_end(self, *_: object) -> None:
            take_turn()

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "dev.tsv").write_bytes(b"\n".join(dev))
        examples = data.DataModule(
            model_dir=folder, train=str(train), val=f"{folder}/dev.tsv", features_col=3, batch_size=32
        )
        sizes = {"embedding_size": 100, "hidden_size": 100, "dropout": 0.5}
        model = models.PointerGeneratorLSTMModel(
            source_encoder=modules.LSTMEncoder(**sizes),
            features_encoder=modules.LSTMEncoder(**sizes),
            embedding_size=100,
            decoder_hidden_size=100,
            decoder_dropout=0.5,
            vocab_size=examples.vocab_size,
            target_vocab_size=examples.target_vocab_size,
        )
        lightning.Trainer(
            max_epochs=turns,
            accelerator="cpu",
            callbacks=[Clock()],
            default_root_dir=folder,
            gradient_clip_val=3,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
        ).fit(model, examples)
    theirs, our_turns = np.subtract(ends[1:], starts[:-1]), np.subtract(starts, ends)[1:]
    return theirs[WARM_UP:].mean(0), our_turns[WARM_UP:].mean(0)


def print_row(label: str, theirs: np.ndarray, ours: np.ndarray, target: int) -> None:
    print(f"{label} (target: {target} times as fast)")
    for clock, their, our in zip(("wall", "CPU"), theirs, ours, strict=True):
        print(f"  {clock:4} {our:.3f} s against yoyodyne's {their:.2f}: {their / our:.1f} times as fast")


def small_epochs(data: Path, language: str, epochs: int, root: Path) -> None:
    """Whole runs as a sweep's worker trains them: building the model and writing its state count too."""
    spec = load_spec("morph", [f"epochs={epochs}", "dev_limit=0"]).model_copy(update={"extend": None})
    dataset = load_dataset(spec, data, language)
    dataset = replace(dataset, dev=dataset.dev[:SMALL_DEV], test=[])

    def run(seed: int) -> None:
        length = spec if seed > WARM_UP else spec.model_copy(update={"epochs": 1})
        key = RunKey("small", language, seed, "main")
        train_run(Job(root, key, length, dataset, "cpu", 0, lambda *_: True))

    dev = (data / f"{language}-dev").read_bytes().splitlines()[:SMALL_DEV]
    theirs, ours = beside_yoyodyne(data / f"{language}-train-low", dev, WARM_UP + RUNS, run)
    print_row(f"{language}, {SMALL_DEV} decoded, {RUNS} runs of {epochs} epochs", theirs, ours / epochs, 14)

    trainer, seconds = Trainer(spec, dataset, RunKey("small", language, 1, "main")), []
    for epoch in range(1, 11):
        started = time.process_time()
        trainer.train(epoch)
        seconds.append(time.process_time() - started)
    reached, peak = training_flops(trainer.model, dataset.train) / min(seconds), peak_flops()
    print(
        f"training alone: {min(seconds):.3f} s, {reached / 1e9:.0f} GFLOP/s, "
        f"{reached / peak:.0%} of the core's peak of {peak / 1e9:.0f}"
    )


def full_epochs(data: Path, language: str, root: Path) -> None:
    spec, key = load_spec("morph", ["dev_limit=0"]), RunKey("morph", language, 1, "main")
    trainer = Trainer(spec, load_dataset(spec, data, language), key)
    with RunLog(root, key) as log, Keeper(log.folder) as keeper:
        log.start("sweep", {}, model=trainer.blueprint.to_record())

        def run(epoch: int) -> None:
            trainer.score_and_record(log, epoch, trainer.train(epoch))
            keeper.offer(epoch, trainer.state())

        dev = [
            row
            for split in ("dev", "test")
            for row in (data / f"{language}-{split}").read_bytes().splitlines()
        ]
        theirs, ours = beside_yoyodyne(data / f"{language}-train-low", dev, COMPARED, run)
        print_row(f"{language}, {len(dev):,} decoded, epochs {WARM_UP + 1} to {COMPARED}", theirs, ours, 20)
        # A model that has not yet learnt to stop decodes to the length limit, so later epochs cost less.
        before, later = clocks(), range(COMPARED + 1, FULL_FRAME_EVERY + 1)
        for epoch in later:
            run(epoch)
        ours = (clocks() - before) / len(later)
        print_row(f"the same, but our epochs {later[0]} to {later[-1]}", theirs, ours, 20)
    started = time.perf_counter()
    load_model(root, key, FULL_FRAME_EVERY)
    print(f"the slowest load of a checkpoint: {time.perf_counter() - started:.2f} s (target: under 1)")
    stored = mean(frame.bytes for frame in log.history.frames.values())
    plain = 4 * sum(parameter.numel() for parameter in trainer.model.parameters())
    print(f"a checkpoint: {stored / 1e6:.2f} MB, {plain / stored:.1f} times under float32 (target: 8)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--only", choices=["small", "full"])
    parser.add_argument("--epochs", type=int, default=30, help="of each small run")
    arguments = parser.parse_args()

    data = arguments.data / "morph"
    use_device("cpu")
    print("morph: an epoch of 100 examples, decoded and recorded, on one thread")
    with tempfile.TemporaryDirectory() as root:
        if arguments.only != "full":
            small_epochs(data, "swedish", arguments.epochs, Path(root))
        if arguments.only != "small":
            full_epochs(data, "adyghe", Path(root))


if __name__ == "__main__":
    main()
