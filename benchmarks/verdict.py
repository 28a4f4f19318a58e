"""How often the verdict finds a winner among policies that are all equally good."""

import re
from typing import Any

import numpy as np
import polars as pl

from analysis import statistics, verdict
from analysis.figures.measures import Measure

# One with a dev set against the best of all the others: there the choice flatters most.
POLICIES, WITH_DEV = 8, 1
LANGUAGES, STUDIES = 15, 1000


def false_wins(studies: int) -> tuple[float, float]:
    """The share of studies whose verdict says "beats", and the share in which each pair's own p would."""
    rng = np.random.default_rng(0)
    found = [_study(rng.normal(0.5, 0.02, (POLICIES, LANGUAGES))) for _ in range(studies)]
    corrected, alone = np.mean(found, axis=0)
    return float(corrected), float(alone)


def _study(scores: np.ndarray) -> tuple[bool, bool]:
    policy, language = np.indices(scores.shape).reshape(2, -1)
    nothing = pl.lit(None, pl.String)
    picks = pl.DataFrame(
        {"policy": policy.astype(str), "language": language, "value": scores.ravel()}
    ).with_columns(
        seed=0, trained=1, upper_bound=False, own_work=False, gap=nothing, scale=nothing,
        set_size=1, uses_dev=pl.Series(policy < WITH_DEV),
    )  # fmt: skip
    p_values = []

    def compare(first: str, second: str, confidence: float) -> dict[str, Any]:
        differences = scores[int(second)] - scores[int(first)]
        test = statistics.over_languages(differences, confidence=confidence)
        p_values.append(test.p_uncorrected or 0)
        row = {"delta": differences.mean(), "baseline_score": 0.5, "left_out": 0, "runs": 0}
        return test._asdict() | row | {"over": "languages"}

    contest = verdict.Contest(
        picks, deeds=dict.fromkeys(picks["policy"], "guesses"), voters=[], readings={},
        measure=Measure("test", "accuracy", True, 2), unit="epoch", higher_is_better=True, dev_only=False,
        remaining_runs=False, compare=compare,
    )  # fmt: skip
    _, paragraphs = verdict.words(contest)
    return bool(re.search(r"\bbeats\b", " ".join(paragraphs))), min(p_values) < verdict.LEVEL


if __name__ == "__main__":
    print("{:.3f} corrected, {:.3f} alone".format(*false_wins(STUDIES)))
