"""Two rival systems, each a search with weights: a warehouse that has all of the report's sections."""

import numpy as np

import replay

POLICIES = ("devset", "last", "average:2..4:2", "ema:0.75")
TASKS = ("ours", "theirs <b>")


def evaluate(weights, split, run=None):
    w = weights["w"].astype(np.float64) + 0.3 * (split == "dev")
    return {"accuracy": 1 / (1 + w @ w)}


def build(root):
    chance = np.random.default_rng(0)
    for task in TASKS:
        for language in "xy":
            for config in "abc":
                with replay.Recorder(task, language, config=config, warehouse=root) as run:
                    for epoch, w in enumerate(chance.normal(size=(4, 2)).astype(np.float32), start=1):
                        scores = {split: evaluate({"w": w}, split) for split in ("dev", "test")}
                        run.record(epoch, weights={"w": w}, **scores)
    replay.score(evaluate, *POLICIES, warehouse=root)
    return root
