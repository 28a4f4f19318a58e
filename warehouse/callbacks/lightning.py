"""Recording a Lightning run."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from ..importers.names import Vocabulary
from ..recorder import Recorder


class _BatchMeans:
    """Unless a score is logged with `on_epoch=True`, Lightning keeps only its last batch's value."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[Tensor, int, Tensor]] = {}  # sum, count and last value

    def add(self, logged: Mapping[str, Tensor]) -> None:
        for name, value in logged.items():
            total, count, _ = self._seen.get(name, (0.0, 0, None))
            self._seen[name] = (total + value.float(), count + 1, value.clone())

    def of_epoch(self, logged: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """A score that changed after the last batch is the epoch's own. Any other is averaged here."""
        return dict(logged) | {
            name: total / count
            for name, (total, count, last) in self._seen.items()
            if name in logged and last.item() == logged[name].item()
        }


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
        self._batches = _BatchMeans()
        self._ended_at: int | None = None

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        once_an_epoch = isinstance(trainer.val_check_interval, float) and trainer.val_check_interval == 1
        usual = {"unit": "epoch" if once_an_epoch else "step", "resume": trainer.global_step > 0}
        options = usual | self._options
        self._unit = options["unit"]
        if trainer.is_global_zero and not trainer.fast_dev_run:
            self._recorder = Recorder(*self._key, **options)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self._recorder and not trainer.sanity_checking:
            scores = self._scores(trainer.callback_metrics)
            scores.pop("train", None)
            weights = module.state_dict() if self._weights else None
            self._recorder.record(self._position(trainer), weights=weights, **scores)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if self._recorder:
            self._batches.add(trainer.callback_metrics)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        # The module's own hook of this name runs later and may log too, so recording waits for the next hook.
        self._ended_at = self._position(trainer)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._record_training(trainer)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._record_training(trainer)
        self._finish(None)

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        self._record_training(trainer)
        self._finish(exception)

    def _record_training(self, trainer: Trainer) -> None:
        if self._recorder and self._ended_at is not None:
            scores = self._scores(self._batches.of_epoch(trainer.callback_metrics))
            if "train" in scores:
                self._recorder.record(self._ended_at, train=scores["train"])
        self._batches, self._ended_at = _BatchMeans(), None

    def _finish(self, error: BaseException | None) -> None:
        if self._recorder:
            # A pre-empted job leaves by SystemExit, which must not pass for a finished run.
            self._recorder.__exit__(
                None, KeyboardInterrupt() if isinstance(error, SystemExit) else error, None
            )
            self._recorder = None

    def _position(self, trainer: Trainer) -> int:
        return int(trainer.current_epoch if self._unit == "epoch" else trainer.global_step)

    def _scores(self, logged: Mapping[str, Tensor]) -> dict[str, dict[str, Any]]:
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
