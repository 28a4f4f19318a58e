"""The study's lesson in one picture."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from analysis import statistics

from ..pages import points
from ..paired import differences
from .policies import FIT, ONE_RUN, SEED_VOTES
from .tables import LAST, costs, scores

_HELD_OUT, _ALL = "#b45309", "#1d4ed8"
ROWS = {
    "holdout": ("Hold 20 labels out, and stop on them", _HELD_OUT),
    "refit": ("Then train again on all, to that epoch", _HELD_OUT),
    "cv": ("Or to the best epoch of five folds", _HELD_OUT),
    LAST: ("Train on all, and take the last epoch", _ALL),
    ONE_RUN: ("Let that run's checkpoints vote", _ALL),
    SEED_VOTES[0]: ("Let two seeds vote", _ALL),
    FIT: ("Let five seeds vote, as replay fit does", _ALL),
}


def gains(root: Path) -> dict[str, tuple[float, ...]]:
    own, found = scores(root), {}
    for policy in list(ROWS)[1:]:
        delta = differences(own[policy], own["holdout"])["delta"].to_numpy()
        found[policy] = (delta.mean(), *statistics.over_languages(delta)[:2])
    return found


def draw(root: Path, path: Path) -> None:
    figure, found, cost = Figure(figsize=(8, 3.4), layout="constrained"), gains(root), costs(root)
    axes = figure.subplots()
    axes.axvline(0, color="0.6", linewidth=0.8)
    for place, (policy, (_, colour)) in enumerate(ROWS.items()):
        mean, low, high = (100 * value for value in found.get(policy, (0, 0, 0)))
        axes.errorbar(mean, place, xerr=[[mean - low], [high - mean]], fmt="o", color=colour)
        if policy in found:
            axes.annotate(
                points(mean / 100),
                (mean, place),
                (0, 5),
                ha="center",
                textcoords="offset points",
                color=colour,
            )
    axes.set_yticks(range(len(ROWS)), [words for words, _ in ROWS.values()])
    epochs = axes.secondary_yaxis("right")
    epochs.set_yticks(range(len(ROWS)), [f"{cost.get(policy, 400):,} epochs" for policy in ROWS])
    for side in (axes, epochs):
        side.tick_params(axis="y", length=0)
        side.spines[["left", "right", "top"]].set_visible(False)
    axes.invert_yaxis()
    axes.margins(y=0.08)
    languages = len(scores(root)["holdout"])
    axes.set_xlabel(f"Points of test accuracy gained\n(95% intervals over {languages} languages)")
    figure.suptitle("What to do with 100 labels", fontweight="bold")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "labels"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
