"""One run's model and optimizer, an epoch at a time."""

import numpy as np
import torch

from warehouse.keys import HELDOUT, RunKey
from warehouse.storage.checkpoints import Snapshot
from warehouse.storage.journals.run_log import RunLog

from ..examples import Dataset
from ..inference.scoring import Scorer, rows_of
from ..inference.stored import Blueprint, load_weights, weights_of
from ..models import model_class
from ..runtime import keep_freed_memory, seed_from
from ..spec import TaskSpec
from .optimizer import ClippedAdam


class Trainer:
    def __init__(
        self, spec: TaskSpec, dataset: Dataset, key: RunKey, device: str = "cpu", defer_test: bool = False
    ) -> None:
        self._spec, self._key = spec, key
        keep_freed_memory()
        vocabulary = model_class(spec.model).build_vocabulary(dataset.train)
        if dataset.headers:
            # Here they go wherever the model does, so that `predict` and `rescore` know such a header.
            vocabulary["headers"] = dataset.headers
        self.blueprint = Blueprint(spec, vocabulary)
        self._seed(epoch=0)
        self.model = self.blueprint.build(device)
        self._items = self.model.training_items(dataset.train)
        self._optimizer = ClippedAdam(
            self.model.parameters(), spec.settings.learning_rate, spec.settings.clip_norm
        )
        # Scores come from a second model that holds the stored weights. Training goes on unrounded.
        self._scored_model = self.blueprint.build(device)
        splits = {"dev": dataset.dev, "test": dataset.test, HELDOUT: dataset.heldout}
        splits = {name: examples for name, examples in splits.items() if examples}
        deferred = {"test": rows_of(spec, splits.pop("test"))} if defer_test else {}
        self.scorer = Scorer(self._scored_model, spec, splits)
        self._rows = self.scorer.rows | deferred

    def train(self, epoch: int) -> float:
        """One pass over the training set. Returns the mean of the batch losses, weighted by batch size."""
        self._seed(epoch)
        self.model.train()
        # A tensor is read only at the end, so that no step waits for a GPU.
        total: torch.Tensor | float = 0.0
        for batch in self.model.batches(self._items, self._spec.settings.batch_size):
            total += self.model.backward(batch) * len(batch)
            self._optimizer.step()
        return float(total) / len(self._items)

    def train_after(self, epoch: int) -> tuple[int, float]:
        """Train on to the next epoch that is evaluated. Returns that, and its loss."""
        epochs = range(epoch + 1, epoch + self._spec.evaluate_every + 1)
        return epochs[-1], [self.train(one) for one in epochs][-1]

    def score_and_record(self, log: RunLog, epoch: int, loss: float) -> None:
        snapshot = self._snapshot()
        load_weights(self._scored_model, snapshot.weights())
        scores, predictions = self.scorer.evaluate()
        for split, rows in self._rows.items():
            log.add_examples(split, rows)
        kept = None if self._spec.checkpoints == "none" else snapshot
        log.add_epoch(epoch, {"train": {"loss": loss}, **scores}, predictions=predictions, snapshot=kept)

    def repeats(self, log: RunLog, epoch: int, loss: float) -> bool:
        """Whether an epoch that was trained again has the loss, and any weights, that were recorded."""
        if not np.array_equal(loss, log.history.scores[epoch]["train", "loss"], equal_nan=True):
            return False
        return epoch not in log.history.frames or log.checkpoints.holds(epoch, self._snapshot())

    def state(self) -> dict[str, np.ndarray]:
        """A copy of all that `restore` needs."""
        return weights_of(self.model) | self._optimizer.arrays()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        load_weights(self.model, {name: state[name] for name, _ in self.model.named_parameters()})
        self._optimizer.restore(state)

    def _snapshot(self) -> Snapshot:
        weights = {name: weight.numpy(force=True) for name, weight in self.model.named_parameters()}
        return Snapshot.of(weights, compact=self._spec.checkpoints == "compact")

    def _seed(self, epoch: int) -> None:
        # Seeding every epoch leaves no random state to store. The task's name is left out, so that
        # renaming an experiment changes none of its numbers.
        seed_from(self._key.language, self._key.seed, self._key.phase, epoch)
