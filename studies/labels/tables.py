"""The tables of the study's page. A language's score is the mean over its seeds and folds."""

import json
import textwrap
from functools import cache
from pathlib import Path

import polars as pl

import replay

from ..pages import Row, interval_of, percent, points
from ..paired import against, picks_of, score
from . import ALL_LABELS, DRIFTS, FITS, HERE, NORM_TASKS, PLANNED, TASK
from .judging import summary
from .policies import ALL_LABELS_VOTE, CHOSEN, FIT, MORPH, NORM, NORM_FIT, NORM_ONE_RUN, ONE_RUN, SEED_VOTES

LAST = "fixed:400"
_POLICIES = {
    TASK: [*MORPH, LAST, "devset"],
    ALL_LABELS: ["last", ALL_LABELS_VOTE],
    **dict.fromkeys(NORM_TASKS, NORM),
}


@cache
def scores(root: Path, task: str = TASK) -> dict[str, pl.DataFrame]:
    found = picks_of(root, task, *_POLICIES[task])
    return {
        name: picks.group_by("language").agg(pl.mean("test")).sort("language")
        for name, picks in found.items()
    }


@cache
def costs(root: Path) -> dict[str, int]:
    table = replay.compare(*MORPH, warehouse=root, task=TASK)
    return {policy: round(epochs) for policy, epochs in table.select("policy", "epochs").rows()}


def gain(one: pl.DataFrame, other: pl.DataFrame) -> Row:
    row = against(one, other)
    del row["Worst language"]
    return row


def languages(root: Path) -> list[Row]:
    trained = scores(root)["holdout"]["language"]
    lines = textwrap.wrap(", ".join(trained), 100, break_on_hyphens=False)
    return [{f"{len(trained)} languages, of {PLANNED} planned": line} for line in lines]


def against_holdout(root: Path) -> list[Row]:
    own, cost = scores(root), costs(root)
    return [
        {"Policy": name, **score(own[name]), **gain(own[name], own["holdout"]), "Epochs": cost[name]}
        for name in MORPH
    ]


def equal_cost(root: Path) -> list[Row]:
    own, cost = scores(root), costs(root)
    pairs = [(ONE_RUN, "holdout"), (ONE_RUN, "holdout:ties=late"), (SEED_VOTES[0], "refit"), (FIT, "cv")]
    return [
        {
            "Policy": one,
            "Against": other,
            "Epochs": f"{cost[one]} and {cost[other]}",
            **gain(own[one], own[other]),
        }
        for one, other in pairs
    ]


def causes(root: Path) -> list[Row]:
    own, rows = scores(root), []
    for ties, suffix in (("early", ""), ("late", ":ties=late")):
        holdout, refit = own[f"holdout{suffix}"], own[f"refit{suffix}"]
        steps = {
            "fewer labels": (holdout, refit),
            "a noisy stop": (refit, own[LAST]),
            "both": (holdout, own[LAST]),
        }
        rows += [{"Ties": ties, "Cause": cause, **gain(*pair)} for cause, pair in steps.items()]
    return rows


def more_labels(root: Path) -> list[Row]:
    few, many = scores(root), scores(root, ALL_LABELS)
    arms = [
        ("100, and a dev set", "devset", few["devset"]),
        ("100", FIT, few[FIT]),
        ("all", "last", many["last"]),
        ("all", ALL_LABELS_VOTE, many[ALL_LABELS_VOTE]),
    ]
    return [
        {"Trained on": on, "Policy": name, **score(own), **gain(own, few["devset"])} for on, name, own in arms
    ]


def norm(root: Path) -> list[Row]:
    return [
        {"Tokens": rows, "Policy": name, **score(own[name]), **gain(own[name], own["holdout"])}
        for task, rows in NORM_TASKS.items()
        for own in [scores(root, task)]
        for name in ("holdout", "holdout:ties=late", "refit", "cv", "last", NORM_ONE_RUN, NORM_FIT)
    ]


def estimates(root: Path) -> list[Row]:
    fits = pl.read_csv(FITS).sort("language")
    replayed = scores(root)[FIT]
    if (
        fits["language"].to_list() != replayed["language"].to_list()
        or (fits["test"] - replayed["test"]).abs().max() > 1e-4
    ):
        raise ValueError(f"{FITS.name} is not of the models that {FIT} picks.")
    said, errors = summary(fits), fits["accuracy"] - fits["test"]
    found = {
        "Languages whose test accuracy lies in the interval": f"{said['covered']} of {said['sets']}",
        "The estimate less the test accuracy": f"{points(said['bias'])} ({interval_of(errors)})",
        "Its mean distance from the test accuracy": percent(said["error"]),
        "The interval's mean and greatest width": f"{percent(said['width'])} and {percent(said['widest'])}",
        "AUROC of the confidence, for right against wrong": f"{said['auroc']:.2f}",
        "Mean distance of the mean confidence from the test accuracy": percent(said["miscalibration"]),
    }
    return [{"What": what, "Found": value} for what, value in found.items()]


def choices(_: Path) -> list[Row]:
    dev = json.loads((HERE / "choice.json").read_text())["dev"]
    return [
        {
            "Group": group,
            "Candidates": len(own),
            "Chosen": CHOSEN[group],
            "Dev": percent(own[CHOSEN[group]]),
            "Worst": percent(min(own.values())),
        }
        for group, own in dev.items()
    ]


def drift(_: Path) -> list[Row]:
    columns = {
        "Estimate": "estimate",
        "Mean confidence": "confidence",
        "Dev": "dev",
        "Unseen words: estimate": "unseen_estimate",
        "Unseen words: dev": "unseen_dev",
    }
    return [
        {"Corpus": language, **{title: ", ".join(map(percent, own[name])) for title, name in columns.items()}}
        for (language,), own in pl.read_csv(DRIFTS).group_by("language", maintain_order=True)
    ]


def lengths(_: Path) -> list[Row]:
    trials = pl.read_csv(HERE / "lengths.csv").group_by(
        "task", "language", "rows", "model", maintain_order=True
    )
    return [
        {
            "Data": f"{task}, {language}",
            "Rows": rows,
            "Model": model,
            "Updates": ", ".join(map(str, own["updates"])),
            "Dev": ", ".join(map(percent, own["dev"])),
        }
        for (task, language, rows, model), own in trials
    ]
