"""Recording a Lightning run."""

import re
from collections.abc import Sequence
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from ..importers.names import Vocabulary
from ..recorder import Recorder


class ReplayCallback(Callback):
    """Records what the module logs as `val_*`, `test_*` and `train_*`, at each validation during `fit`.

    Pass the test set as a second validation loader, and name the loaders with `splits=("dev", "test")`.
    `weights=True` stores the weights too. Other keywords go to the `Recorder`.
    """

    def __init__(
        self,
        task: str,
        language: str,
        seed: int = 0,
        *,
        splits: Sequence[str] = ("dev",),
        weights: bool = False,
        **options: Any,
    ) -> None:
        self._key, self._options = (task, language, seed), options
        self._splits, self._weights = splits, weights
        self._recorder: Recorder | None = None
        self._unit = "epoch"

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        once_an_epoch = isinstance(trainer.val_check_interval, float) and trainer.val_check_interval == 1
        usual = {"unit": "epoch" if once_an_epoch else "step", "resume": trainer.global_step > 0}
        options = usual | self._options
        self._unit = options["unit"]
        if trainer.is_global_zero and not trainer.fast_dev_run:
            self._recorder = Recorder(*self._key, **options)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self._recorder and not trainer.sanity_checking:
            scores = {split: found for split, found in self._scores(trainer).items() if split != "train"}
            weights = module.state_dict() if self._weights else None
            self._recorder.record(self._position(trainer), weights=weights, **scores)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        # Only now, after validation, has Lightning averaged the epoch's training scores.
        if self._recorder and (train := self._scores(trainer).get("train")):
            self._recorder.record(self._position(trainer), train=train)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._finish(None)

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        self._finish(exception)

    def _finish(self, error: BaseException | None) -> None:
        if self._recorder:
            # A pre-empted job leaves by SystemExit, which must not pass for a finished run.
            self._recorder.__exit__(
                None, KeyboardInterrupt() if isinstance(error, SystemExit) else error, None
            )
            self._recorder = None

    def _position(self, trainer: Trainer) -> int:
        return int(trainer.current_epoch if self._unit == "epoch" else trainer.global_step)

    def _scores(self, trainer: Trainer) -> dict[str, dict[str, Any]]:
        logged = trainer.callback_metrics
        bare = {name: re.sub(r"/dataloader_idx_\d+", "", name) for name in logged}
        series = Vocabulary({}).series((None, name) for name in bare.values())
        scores: dict[str, dict[str, Any]] = {}
        for name, value in logged.items():
            if (None, bare[name]) in series:
                split, metric = series[None, bare[name]]
                if split != "test" and (loader := re.search(r"/dataloader_idx_(\d+)", name)):
                    index = int(loader[1])
                    split = self._splits[index] if index < len(self._splits) else f"dataloader_{index}"
                scores.setdefault(split, {})[metric] = value
        return scores
