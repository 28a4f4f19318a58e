"""Noticing a learning rate under which a shorter run would have been trained differently."""

import re
from functools import lru_cache

import numpy as np

from .names import plain

FALLING = (
    "The learning rate falls during training. If it decays towards a set end, or drops on a plateau of the "
    "dev score, an earlier epoch is not what a shorter run, or one without a dev set, would have given"
)
_NAME = re.compile(r"(.*_)?(lr|learning_rate)(_(?!scheduler|decay|scale|factor).*)?")


@lru_cache(maxsize=4096)
def is_learning_rate(name: str) -> bool:
    return bool(_NAME.fullmatch(plain(name))) and not re.search("momentum|weight_decay", name)


def ends_at_the_budget(scheduler: str) -> bool:
    """Of transformers' `lr_scheduler_type`. The others are the same however long the run."""
    return scheduler.startswith(("linear", "cosine", "polynomial", "warmup_stable_decay"))


def falls(at: np.ndarray, rate: np.ndarray) -> bool:
    peak = int(np.argmax(rate))
    if not rate[peak:].min() < 0.95 * rate[peak]:
        return False
    # The inverse square root, after any warm-up, is the same however long the run.
    level = rate[peak + 1 :] * np.sqrt(np.abs(at[peak + 1 :]))
    return not (len(level) > 2 and np.ptp(level) < 0.02 * level.max())
