import json
import shlex

import numpy as np
import polars as pl
import pytest

from analysis import confidence, fold_estimate
from replay.fitting.recipe import SEEDS, choose_recipe
from replay.own import labels
from studies.labels import (
    BENCHMARKED,
    DEVELOPMENT,
    DRIFTS,
    HERE,
    TASK,
    drawn_languages,
    figure,
    page,
    policies,
    tables,
)
from studies.labels.judging import auroc
from studies.pages import points
from trainers.spec import load_spec

from .docs import blocks
from .replay.cli.test_command import PROJECT, without
from .replay.fitting.test_fit import verbs


def test_the_page_its_figure_and_the_readme_come_from_the_shipped_curves(root):
    assert page.rewritten(root) == page.PAGE.read_text(encoding="utf-8"), "run: python -m studies.labels"
    drawn = page.FIGURE.read_text(encoding="utf-8")
    assert all(f">{points(mean)}<" in drawn for mean, _, _ in figure.gains(root).values())

    rows = {row["Policy"]: row for row in tables.against_holdout(root)}
    one, five = (
        [rows[name][column].replace("+", "") for column in ("Δ", "95% interval")]
        for name in (policies.ONE_RUN, policies.FIT)
    )
    languages = len(tables.scores(root)["holdout"])
    advice = (
        f"In {languages} languages that gained {one[0]} points over stopping on 20 of the labels "
        f"(95% interval {one[1]}), and {five[0]} with the five seeds that `fit` trains ({five[1]})"
    )
    for text in (PROJECT / "README.md", page.PAGE):
        assert advice in " ".join(text.read_text(encoding="utf-8").split())

    shell = "".join(text for _, language, text in blocks(page.PAGE) if language == "sh")
    commands = [shlex.split(line)[1:] for line in shell.splitlines() if line.startswith("replay compare")]
    for arguments in commands:
        result = without(["numba", "torch"], *arguments, "--format", "json", "-w", root)
        assert {(row["languages"], row["left_out"]) for row in json.loads(result.stdout)} == {(languages, 0)}
    assert commands


def test_fit_is_what_the_plan_chose():
    recipe = choose_recipe(labels.read_labels(verbs(100)), None, None, None, [])
    studied = load_spec(str(HERE / f"{TASK}.toml"))
    assert f"vote:{recipe.window},at={recipe.spec.epochs},seeds=vote" == policies.FIT
    assert (recipe.spec.evaluate_every, recipe.seeds) == (studied.evaluate_every, SEEDS)
    assert recipe.spec.settings.model_dump() == studied.settings.model_dump()
    assert all(f"`{rule}`" in (HERE / "PLAN.md").read_text() for rule in policies.CHOSEN.values())
    measured = json.loads((HERE / "choice.json").read_text())["allowances"]
    for name in ("gain per log labels", "gain of many seeds", "disagreement of many seeds", "gain spread"):
        used = getattr(fold_estimate, "_" + name.upper().replace(" ", "_"))
        assert used == pytest.approx(measured[name], abs=0.006)
    assert pytest.approx(measured["slope"], abs=0.006) == confidence._USUAL_SLOPE


def test_the_allowances_for_drift_are_the_measured_ones():
    measured = pl.read_csv(DRIFTS)
    for kind, used in (("", fold_estimate.DRIFT), ("unseen_", fold_estimate.UNSEEN_DRIFT)):
        estimated, found = confidence.log_odds(measured.select(f"{kind}estimate", f"{kind}dev").to_numpy().T)
        assert used == pytest.approx(((estimated - found).mean(), (estimated - found).std(ddof=1)), abs=0.006)
    assert pytest.approx(measured["confidence_drift"].mean(), abs=0.006) == fold_estimate.CONFIDENCE_DRIFT


def test_no_language_serves_twice(shared):
    benchmarked, studied = drawn_languages(shared / "data")
    assert len({*benchmarked, *studied, *DEVELOPMENT}) == BENCHMARKED + 40 + 10


def test_auroc_counts_the_pairs_in_order():
    assert auroc(np.array([0.1, 0.4, 0.4, 0.9]), np.array([False, True, False, True])) == 3.5 / 4
