"""Rebuilding a trained model from a run's folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from warehouse.errors import DamagedFile, ReplayError
from warehouse.keys import RunKey
from warehouse.storage.checkpoints import CheckpointStore, Weights
from warehouse.storage.journals.run_log import RunHistory
from warehouse.storage.layout import run_folder

from ..models import model_class
from ..models.base import Model, Vocabulary
from ..runtime import use_device
from ..spec import TaskSpec


@dataclass(frozen=True)
class Blueprint:
    """All but the weights of a run's model. It is kept in the run's journal."""

    spec: TaskSpec
    vocabulary: Vocabulary

    @classmethod
    def of_run(cls, key: RunKey, history: RunHistory) -> "Blueprint":
        if history.model is None:
            raise ReplayError(
                f"{key} was not trained by `replay sweep` in this warehouse, so it has no model."
            )
        return cls(TaskSpec.from_record(key.task, history.model["spec"]), history.model["vocabulary"])

    def to_record(self) -> dict[str, Any]:
        return {"spec": self.spec.to_record(), "vocabulary": self.vocabulary}

    def build(self, device: str = "cpu") -> Model[Any, Any]:
        """The model with fresh weights."""
        target = use_device(device)
        return model_class(self.spec.model)(self.spec.settings, self.vocabulary).to(target)


def weights_of(model: torch.nn.Module) -> dict[str, np.ndarray]:
    parameters = {name: parameter.detach() for name, parameter in model.named_parameters()}
    # One copy from the device, where one for each tensor would wait for it as many times.
    flat = torch.cat([parameter.flatten() for parameter in parameters.values()]).cpu()
    pieces = flat.split([parameter.numel() for parameter in parameters.values()])
    return {
        name: piece.view_as(parameters[name]).numpy() for name, piece in zip(parameters, pieces, strict=True)
    }


@torch.no_grad()
def load_weights(model: torch.nn.Module, weights: Weights) -> None:
    parameters = dict(model.named_parameters())
    if {name: tuple(p.shape) for name, p in parameters.items()} != {n: w.shape for n, w in weights.items()}:
        raise DamagedFile("These weights do not fit the model's settings and vocabulary.")
    for name, parameter in parameters.items():
        parameter.copy_(torch.from_numpy(weights[name]), non_blocking=True)


def load_model(root: Path, key: RunKey, epoch: int, device: str = "cpu") -> tuple[Blueprint, Model[Any, Any]]:
    """The model as it was scored at `epoch`, in eval mode."""
    folder = run_folder(root, key)
    history = RunHistory.read(folder)
    blueprint = Blueprint.of_run(key, history)
    model = blueprint.build(device)
    load_weights(model, CheckpointStore(folder, history.frames).read(epoch).weights())
    return blueprint, model.eval()
