"""Batch-norm statistics for an averaged model. The mean of its members' statistics is only near right."""

from typing import Any

import torch

from ..errors import ReplayError


def recompute_batch_norm(model: torch.nn.Module, trainer: Any) -> None:
    """One pass over a transformers Trainer's training set, in the same order each time.

    A layer that has the statistics of the Trainer's own model was frozen, and keeps them.
    """
    known = dict(trainer.model.named_buffers()) if model is not trainer.model else {}

    def is_frozen(name: str, mean: torch.Tensor) -> bool:
        return name in known and torch.equal(known[name].cpu(), mean.cpu())

    layers = [
        layer
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm)
        and layer.running_mean is not None
        and not is_frozen(f"{name}.running_mean", layer.running_mean)
    ]
    if not layers:
        return
    if trainer.train_dataset is None:
        raise ReplayError("To recompute batch-norm statistics, the Trainer needs its train_dataset.")
    momenta = [layer.momentum for layer in layers]
    model.to(trainer.args.device).eval()
    for layer in layers:
        layer.reset_running_stats()
        layer.train().momentum = None  # Every batch then counts alike.
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for batch in trainer.get_train_dataloader():
            model(**batch)
    for layer, momentum in zip(layers, momenta, strict=True):
        layer.eval().momentum = momentum
