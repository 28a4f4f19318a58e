"""Recording a Lightning run."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from torch import Tensor

from ..errors import ReplayError
from ..importers.read.names import Vocabulary
from ..recording.callback_runs import Runs

try:
    from lightning.pytorch import Callback, LightningModule, Trainer
except ImportError:  # The same library is also published under this name.
    from pytorch_lightning import Callback, LightningModule, Trainer

log = logging.getLogger(__name__)

_OF_EXAMPLES = {"predictions", "references", "sources", "outcomes"}


def _whole_set(trainer: Trainer, returned: dict[str, list[Any]]) -> dict[str, list[Any]]:
    if trainer.world_size > 1:
        raise ReplayError("Each of several processes sees only its share of the examples.")
    if not returned.keys() & {"predictions", "outcomes"}:
        raise ReplayError('Have validation_step return {"predictions": ..., "references": ...}.')
    return returned


def _is_fitting(trainer: Trainer) -> bool:
    return not trainer.sanity_checking and trainer.state.fn == "fit"


def _budgets(trainer: Trainer) -> dict[str, int | None]:
    epochs, batches = trainer.max_epochs or -1, trainer.num_training_batches
    if epochs <= 0 or not 0 < batches < math.inf:
        steps = trainer.max_steps if trainer.max_steps > 0 else None
        return {"epoch": epochs - 1 if epochs > 0 and not steps else None, "step": steps}
    an_epoch = math.ceil(batches / trainer.accumulate_grad_batches)
    steps = min(epochs * an_epoch, trainer.max_steps) if trainer.max_steps > 0 else epochs * an_epoch
    # Under manual optimisation a batch may take any number of steps.
    is_known = trainer.lightning_module.automatic_optimization
    return {"epoch": math.ceil(steps / an_epoch) - 1, "step": steps if is_known else None}


class _BatchMeans:
    """Unless a score is logged with `on_epoch=True`, Lightning keeps only its last batch's value."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[Tensor, int, Tensor]] = {}  # sum, count and last value
        self.batches = 0

    def add(self, logged: Mapping[str, Tensor]) -> None:
        self.batches += 1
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
    `weights=True` stores the weights that were validated. `predictions=True` stores what `validation_step`
    returns as `predictions` and `references`, or as `outcomes`. A list of languages records one shared model,
    whose scores have the language in their names. Other keywords, such as `config` and `hyperparameters`, go
    to the `Recorder`.
    """

    def __init__(
        self,
        task: str,
        language: str | Sequence[str],
        seed: int = 0,
        *,
        splits: Sequence[str] = ("dev",),
        weights: bool = False,
        predictions: bool = False,
        **options: Any,
    ) -> None:
        self._runs = Runs(task, language, seed, options, from_zero=True)
        if predictions and self._runs.several:
            raise ReplayError("Predictions are recorded for one language. Leave out predictions=True.")
        self._splits, self._weights, self._predictions = splits, weights, predictions
        self._returned: dict[int, dict[str, list[Any]]] = {}  # by loader, in the validation that is under way
        self._means = _BatchMeans()
        self._ended_at: int | None = None
        self._validated: tuple[int, int] | None = None  # the position and step of the last validation
        self._warned_of_shards = False
        self._scored_weights: dict[str, Any] | None = None  # of the validation that is under way

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.is_global_zero or trainer.fast_dev_run:
            return
        interval = getattr(trainer, "val_check_interval", None)  # There is none if it is a duration.
        keepers = (*trainer.checkpoint_callbacks, *trainer.early_stopping_callbacks)
        self._runs.open(
            unit="epoch" if isinstance(interval, float) and interval == 1 else "step",
            resume=trainer.global_step > 0,
            budgets=_budgets(trainer),
            kept_by=next(filter(None, map(self._dev_metric, keepers)), None),
        )
        self._validated = None
        if trainer.global_step and self._runs.unit == "step":
            # Recording the checkpoint's own step again would replace all that it has.
            reached = (recorder.last_epoch or 0 for recorder in self._runs.recorders.values())
            if min(reached) >= trainer.global_step:
                self._validated = (trainer.global_step, trainer.global_step)

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._scored_weights, self._returned = None, {}

    def on_validation_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        # Weight averaging swaps its weights in after validation starts, and out again before it ends.
        if self._weights and self._scored_weights is None and _is_fitting(trainer):
            # Every process must take part, or the others would wait for it.
            state = trainer.strategy.lightning_module_state_dict()
            self._scored_weights = {
                name: value.detach().to("cpu", copy=True) if isinstance(value, Tensor) else value
                for name, value in state.items()
                if self._runs.recorders
            }

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if self._predictions and self._runs.recorders and _is_fitting(trainer):
            returned = self._returned.setdefault(dataloader_idx, {})
            for role in _OF_EXAMPLES & outputs.keys() if isinstance(outputs, Mapping) else ():
                rows = outputs[role]
                returned.setdefault(role, []).extend(rows.tolist() if isinstance(rows, Tensor) else rows)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not _is_fitting(trainer):
            return
        weights, self._scored_weights = self._scored_weights, None
        if trainer.world_size > 1:  # Here too, every process must take part.
            self._compare_processes(trainer)
        position = self._position(trainer)
        # While gradients accumulate, validation may come round again before the model has changed.
        if self._validated == (position, trainer.global_step):
            return
        self._validated = (position, trainer.global_step)
        for language, recorder in self._runs.recorders.items():
            scores = self._scores(self._runs.of_language(language, trainer.callback_metrics, common=False))
            scores.pop("train", None)
            recorder.record(position, weights=weights, **scores)
            if scores and not trainer.global_step:
                recorder.mark_untrained(position)
            for index, returned in self._returned.items():
                split = self._splits[index] if index < len(self._splits) else f"dataloader_{index}"
                self._runs.add_predictions(language, position, split, partial(_whole_set, trainer, returned))

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if self._runs.recorders:
            self._means.add(trainer.callback_metrics)
            self._runs.note_rate(trainer.global_step, next(iter(trainer.optimizers), None))

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        # The module's own hook of this name runs later and may log too, so recording waits for the next hook.
        self._ended_at = self._position(trainer)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._record_training(trainer)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._record_training(trainer)
        by_dev = any(
            self._dev_metric(one) and (one.stopped_epoch or one.wait_count >= one.patience)
            for one in trainer.early_stopping_callbacks
        )
        self._runs.close(ended_by="budget" if not trainer.should_stop else "dev rule" if by_dev else None)

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        self._record_training(trainer)
        # A pre-empted job leaves by SystemExit, which must not pass for a finished run.
        self._runs.close(KeyboardInterrupt() if isinstance(exception, SystemExit) else exception)

    def _record_training(self, trainer: Trainer) -> None:
        # A resumed run may end its checkpoint's epoch once more, without a batch.
        if self._ended_at is not None and self._means.batches:
            logged = self._means.of_epoch(trainer.callback_metrics)
            for language, recorder in self._runs.recorders.items():
                scores = self._scores(self._runs.of_language(language, logged, common=True))
                if "train" in scores:
                    recorder.record(self._ended_at, train=scores["train"])
        self._means, self._ended_at = _BatchMeans(), None

    def _compare_processes(self, trainer: Trainer) -> None:
        own = {
            f"{split} {metric}": repr(float(value))
            for split, scores in self._scores(trainer.callback_metrics).items()
            for metric, value in scores.items()
            if split != "train"
        }
        last = trainer.strategy.broadcast(own, src=trainer.world_size - 1)
        differing = [name for name, value in own.items() if last.get(name, value) != value]
        if differing and self._runs.recorders and not self._warned_of_shards:
            self._warned_of_shards = True
            log.warning(
                "%s differs between processes, so what is recorded is the first one's share of the data "
                "alone. Log it with sync_dist=True.",
                differing[0],
            )

    def _dev_metric(self, callback: Callback) -> str | None:
        """The one that it watches."""
        monitor = getattr(callback, "monitor", None)
        return next(iter(self._scores({monitor: Tensor()}).get("dev", ())), None) if monitor else None

    def _position(self, trainer: Trainer) -> int:
        return int(trainer.current_epoch if self._runs.unit == "epoch" else trainer.global_step)

    def _scores(self, logged: Mapping[str, Tensor]) -> dict[str, dict[str, Any]]:
        bare = {name: re.sub(r"/dataloader_idx_\d+", "", name) for name in logged}
        series = Vocabulary({}).series((None, name) for name in bare.values())
        scores: dict[str, dict[str, Any]] = {}
        for name, value in logged.items():
            if (None, bare[name]) in series:
                split, metric = series[None, bare[name]]
                if split != "test" and (loader := re.search(r"/dataloader_idx_(\d+)", name)):
                    index = int(loader[1])
                    if index < len(self._splits):
                        split = self._splits[index]
                    elif not self._runs.several:  # There, each language may have a loader of its own.
                        split = f"dataloader_{index}"
                scores.setdefault(split, {})[metric] = value
        return scores
