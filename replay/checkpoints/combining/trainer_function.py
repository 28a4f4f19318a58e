"""The scoring function that a transformers Trainer stands for. It leaves that Trainer as it is."""

import copy
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from warehouse.callbacks.evaluations import WithPredictions, scores_by_split, stand_ins
from warehouse.errors import ReplayError
from warehouse.keys import RunKey
from warehouse.recording.callback_runs import Runs
from warehouse.recording.predictions import checked_predictions

from . import adapters
from .model_folder import has_batch_norm


def is_trainer(given: object) -> bool:
    module = sys.modules.get("transformers.trainer")
    return module is not None and isinstance(given, module.Trainer)


class TrainerFunction:
    """Loads each model from its folder, as whoever is given that folder will."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer

    def __call__(self, weights: Any, split: str, run: RunKey) -> dict[str, Any]:
        name, model = self._set_name(split, run), self._load(weights)
        if len(weights.epochs) > 1 and has_batch_norm(weights):
            from warehouse.callbacks.batch_norm import recompute_batch_norm

            recompute_batch_norm(model, self._trainer)
        trainer = self._evaluator(model)
        metrics = trainer.evaluate(eval_dataset=name, metric_key_prefix=_prefix(name))
        own = _of_language(metrics, run).get(split)
        scores = dict(own or scores_by_split(metrics).get(split, {}))
        mixes_languages = own and not _of_language(stand_ins(_prefix(name)), run)
        watched = trainer.compute_metrics
        if (
            watched
            and watched.latest is not None
            and not (mixes_languages or trainer.args.batch_eval_metrics)
        ):
            with suppress(ReplayError):  # Not every model has one answer an example.
                scores["outcomes"] = checked_predictions(split, *watched.read(watched.latest)).outcomes
        return scores

    def _set_name(self, split: str, run: RunKey) -> str | None:
        """None for a Trainer's only set. The callback and the importer name splits in the same way."""
        sets = self._trainer.eval_dataset
        names: list[Any] = list(sets) if isinstance(sets, dict) else [] if sets is None else [None]
        fitting = [name for name in names if split in _of_language(stand_ins(_prefix(name)), run)]
        fitting += [name for name in names if split in scores_by_split(stand_ins(_prefix(name)))]
        if not fitting:
            raise ReplayError(f'The Trainer has no {split} set. Give it eval_dataset={{"{split}": ...}}.')
        return fitting[0]

    def _load(self, weights: Any) -> Any:
        trained, folder = self._trainer.model, Path(weights.folder)
        base = trained.get_base_model() if hasattr(trained, "get_base_model") else trained
        if (folder / adapters.CONFIG).exists():
            from peft import PeftModel

            config = copy.deepcopy(base.config)  # It has the labels, which an adapter's folder does not.
            fresh = type(base).from_pretrained(base.name_or_path, config=config, dtype=base.dtype)
            return PeftModel.from_pretrained(fresh, folder)
        if (folder / "config.json").exists() and hasattr(base, "from_pretrained"):
            return type(base).from_pretrained(folder)
        import torch

        model = copy.deepcopy(trained)
        model.__dict__.pop("forward", None)  # Mixed precision puts one there that is bound to the original.
        model.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        return model

    def _evaluator(self, model: Any) -> Any:
        """A copy keeps what a subclass overrides. Without callbacks, it logs nowhere."""
        trainer = copy.copy(self._trainer)
        trainer.model = trainer.model_wrapped = model
        trainer.optimizer = None
        trainer.state, trainer.control = copy.deepcopy((trainer.state, trainer.control))
        trainer.callback_handler = copy.copy(trainer.callback_handler)
        trainer.callback_handler.callbacks = []
        trainer.create_accelerator_and_postprocess()
        if (given := trainer.compute_metrics) is not None:
            is_watched = isinstance(given, WithPredictions)
            trainer.compute_metrics = copy.copy(given) if is_watched else WithPredictions(given)
            trainer.compute_metrics.latest = None
        return trainer


def _prefix(name: str | None) -> str:
    return "eval" if name is None else f"eval_{name}"


def _of_language(metrics: Mapping[str, Any], run: RunKey) -> dict[str, Any]:
    """By split, those that have the run's language in their names, as a shared model's do."""
    shared = Runs(run.task, [run.language], run.seed, {})
    return scores_by_split(shared.of_language(run.language, metrics, common=False))
