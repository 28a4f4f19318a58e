"""Runs whose model is one number, which is also its score."""

from pathlib import Path

import numpy as np
import safetensors.numpy

import replay
from replay import Recorder

CURVE = [0.125, 0.25, 0.875, 0.5, 0.375, 0.625]


def evaluate(weights, *_):
    return {"accuracy": float(weights["w"][0])}


def save(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file({"w": np.float32([value])}, path)
    return path


def train(root, curve=CURVE, task="t", first=1, out=None, **options):
    """With `out`, the weights go to files in that folder."""
    with Recorder(task, "de", warehouse=root, **options) as run:
        for epoch, value in enumerate(curve, first):
            kept = {"weights": {"w": np.float32([value])}}
            if out:
                kept = {"checkpoint": save(f"{out}/epoch-{epoch}.safetensors", value)}
            run.record(epoch, dev={"accuracy": value}, test={"accuracy": value}, **kept)
    return root


def stored(root, *policies, **options):
    return replay.pick(*policies, warehouse=root, **options)["test"].to_list()


def scored(root, *policies, function=evaluate, **options):
    return replay.score(function, *policies, warehouse=root, **options)["test"].to_list()


def column(root, query):
    return replay.sql(query, root).to_series().to_list()


def checkpoints(root):
    return column(root, "SELECT epoch FROM checkpoints ORDER BY epoch")
