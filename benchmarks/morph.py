"""An inflection epoch (100 trained, 2,000 decoded, all recorded) beside yoyodyne's, one thread each.

Then a sweep of 8 seeds on one core, beside the same command of release 0.1.0, which git provides.
Also the size of a run's checkpoints, the slowest load of one, and the worker's memory.
"""

import argparse
import logging
import os
import resource
import subprocess
import tarfile
import tempfile
import time
import warnings
from pathlib import Path
from statistics import mean

from trainers.data.datasets import load_dataset
from trainers.inference.stored import load_model
from trainers.spec import load_spec
from trainers.training.trainer import Trainer
from warehouse.keys import RunKey
from warehouse.storage.journals.run_log import RunLog

from .sweep_time import CHECKOUT, sweep_seconds

PEER_EPOCHS = 8
# The first epochs of either side pay for start-up.
WARM_UP = 2
SEEDS = 8
RELEASE = "10978a2"


def peer_epochs(files: dict[str, Path], folder: Path) -> list[float]:
    """Seconds for each epoch of yoyodyne's pointer-generator, validating on dev and test together."""
    os.environ["WANDB_MODE"] = "disabled"
    import lightning
    from yoyodyne import data, models
    from yoyodyne.models import modules

    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    both = folder / "dev-and-test.tsv"
    both.write_bytes(files["dev"].read_bytes() + files["test"].read_bytes())
    examples = data.DataModule(
        model_dir=str(folder), train=str(files["train-low"]), val=str(both), features_col=3, batch_size=32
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
    marks = []

    class Clock(lightning.Callback):
        def on_train_epoch_start(self, *_: object) -> None:
            marks.append(time.perf_counter())

    lightning.Trainer(
        max_epochs=PEER_EPOCHS,
        accelerator="cpu",
        callbacks=[Clock()],
        default_root_dir=folder,
        gradient_clip_val=3,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
    ).fit(model, examples)
    return [end - start for start, end in zip(marks, [*marks[1:], time.perf_counter()], strict=True)]


def compare_sweeps(data: Path, language: str, epochs: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        archive, released = Path(name, "release.tar"), Path(name, "release")
        subprocess.run(["git", "archive", "--output", archive, RELEASE], cwd=CHECKOUT, check=True)
        with tarfile.open(archive) as tar:
            tar.extractall(released, filter="data")
        for checkout in (released, CHECKOUT):  # Whatever is compiled once is not timed.
            sweep_seconds(data, language, seeds=1, epochs=1, checkout=checkout)
        before, now = (
            sweep_seconds(data, language, SEEDS, epochs, checkout=path) for path in (released, CHECKOUT)
        )
    print(f"morph, {language}: seconds for {SEEDS} seeds of {epochs} epochs (target: 3 times as fast)")
    print(f"{'':28}{RELEASE:>7}{'ours':>7}")
    for label, old, new in zip(("the whole command", "its runs alone"), before, now, strict=True):
        print(f"{label:28}{old:7.1f}{new:7.1f}{old / new:7.1f} times as fast")


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--language", default="adyghe")
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--sweep-epochs", type=int, default=20)
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    data, language = arguments.data / "morph", arguments.language
    spec, key = load_spec("morph", ["dev_limit=0"]), RunKey("morph", language, 1, "main")
    trainer = Trainer(spec, load_dataset(spec, data, language), key)
    with tempfile.TemporaryDirectory() as name, RunLog(Path(name), key) as log:
        log.start("sweep", {}, model=trainer.blueprint.to_record())
        ours, memory = [], []
        for epoch in range(1, arguments.epochs + 1):
            started = time.perf_counter()
            trainer.score_and_record(log, epoch, trainer.train(epoch))
            ours.append(time.perf_counter() - started)
            memory.append(peak_gigabytes())
        loads = []
        for epoch in range(1, arguments.epochs + 1)[-50:]:  # Every distance from a full frame.
            started = time.perf_counter()
            load_model(Path(name), key, epoch)
            loads.append(time.perf_counter() - started)
        stored = mean(frame.bytes for frame in log.history.frames.values())
        files = {split: data / f"{language}-{split}" for split in ("train-low", "dev", "test")}
        peer = mean(peer_epochs(files, Path(name))[WARM_UP:])

    plain = 4 * sum(parameter.numel() for parameter in trainer.model.parameters())
    print(f"morph, {language}: seconds an epoch, one thread (target: 10 times as fast)")
    print(f"{f'yoyodyne, epochs {WARM_UP + 1} to {PEER_EPOCHS}':28}{peer:7.2f}")
    # A model that has not yet learnt to stop decodes to the length limit, so the first epochs cost more.
    for first, last in ((WARM_UP + 1, PEER_EPOCHS), (1, arguments.epochs)):
        seconds = mean(ours[first - 1 : last])
        print(f"{f'ours, epochs {first} to {last}':28}{seconds:7.2f}{peer / seconds:7.1f} times as fast")
    print(
        f"checkpoints: {stored / 1e6:.2f} MB an epoch, {plain / stored:.1f} times under float32 (target: 8)"
    )
    print(f"slowest load: {max(loads):.2f} s (target: under 1)")
    early = len(memory) // 10
    print(
        f"peak memory: {memory[early]:.2f} GB at epoch {early + 1}, {memory[-1]:.2f} at the end (target: 1.5)"
    )
    compare_sweeps(data, language, arguments.sweep_epochs)


if __name__ == "__main__":
    main()
