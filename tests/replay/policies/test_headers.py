"""What a header declares, for built-in policies and for users' own."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

import replay
from replay.policies import catalog, headers
from replay.policies.headers import Trait
from replay.sql_text import mentions

from ...docs import blocks
from ..build import Run, add_task, peak, ramp


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    runs = [Run("a", peak(3, 9), ramp(9)), Run("b", peak(5, 9), ramp(9))]
    return add_task(tmp_path_factory.mktemp("headers"), runs, rule=(2, 4))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A copy of the built-in policies, to add one to."""
    monkeypatch.setattr(headers, "FOLDER", shutil.copytree(headers.FOLDER, tmp_path / "policies"))
    headers.built_in_names.cache_clear()
    monkeypatch.setattr(catalog, "FOLDER", headers.FOLDER)
    yield headers.FOLDER
    headers.built_in_names.cache_clear()
    headers.built_in.cache_clear()


@pytest.fixture
def example(folder):
    """The files of "Adding a policy", with the policy saved as a built-in one."""
    files = {name: text for name, _, text in blocks("contributing.md")}
    (folder / "first-above.sql").write_text(files["replay/policies/first-above.sql"])
    return files


def test_the_manuals_example_passes_its_own_test(example, root):
    code = example["tests/replay/policies/test_first_above.py"].replace("..build", "tests.replay.build")
    exec(code, scope := {})
    scope["test_it_stops_at_the_level"](root)


def test_the_manuals_example_works_in_every_command(example, cli, root, tmp_path):
    for task in ("ours", "theirs"):
        with replay.Recorder(task, "a", warehouse=root) as run:
            for epoch, score in enumerate([0.2, 0.6, 0.9], start=1):
                scores = {"dev": {"accuracy": score}, "test": {"accuracy": score - 0.125}}
                run.record(epoch, **scores, weights={"w": np.full(2, epoch, np.float32)})
    new, ours = "first-above:0.5", ("--task", "ours")
    assert "first-above: The first epoch whose" in cli("policies").out
    assert cli("policies", "first-above").out == example["replay/policies/first-above.sql"]
    for command in ("pick", "compare", "rank"):
        assert "0.475" in cli(command, "devset", new, "--wide").out
    assert "score >= 1 * 0.5e0" in cli("pick", new, "--show-sql").out
    table = " ".join(cli("table", "devset", new, *ours).out.split())
    assert "47.5" in table and "First above (0.5) takes the first epoch whose dev score reaches 0.5." in table
    assert "47.5" in cli("table", new, "--by", "system", "--format", "latex").out
    cli("report", "devset", new, *ours, "-o", tmp_path / "report.html")
    assert new in (tmp_path / "report.html").read_text(encoding="utf-8")
    cli("prune", new, *ours, "--yes")
    cli("checkout", new, *ours, "--language", "a", "-o", tmp_path / "model")
    assert load_file(tmp_path / "model" / "model.safetensors")["w"].tolist() == [2, 2]


def test_a_policy_without_a_title_or_a_caption_has_its_name_and_summary(filled, folder):
    (folder / "second.sql").write_text("-- Epoch 2.\nSELECT DISTINCT run_id, 2 AS epoch FROM curves")
    assert "second picks as follows: Epoch 2." in replay.table("second", warehouse=filled, format="markdown")


def test_a_new_built_in_policy_is_one_file(filled, folder):
    (folder / "share.sql").write_text(
        """-- A share of an epoch.
           -- param share: number
           -- param of: integer <= 8, or none = none
           -- needs: of if share  -- say of what
           -- trait: no scores, lean curves, batched
           SELECT run_id, $share * $of AS epoch FROM ({{parts/all_runs}})"""
    )
    picks = replay.pick("share:0.5..1:0.5,of=4", "last:run", "share:of=6,share=0.5", warehouse=filled)
    assert picks["epoch"].to_list() == [2, 4, 9, 3] * 2
    for spec, why in (("share:1", "say of what"), ("share:1,of=9", "the limit is 8")):
        with pytest.raises(replay.ReplayError, match=why):
            replay.pick(spec, warehouse=filled)


@pytest.mark.parametrize("name", sorted(path.stem for path in headers.FOLDER.glob("*.sql")))
def test_a_built_in_policy_declares_what_it_uses(name):
    file = headers.built_in(name)
    assert (Trait.TRAINING_LOSS in file.traits) == mentions(file.sql, "train_loss")
    assert not (Trait.NO_SCORES in file.traits and mentions(file.sql, "score"))


def test_a_users_header_cannot_ask_for_test_scores(filled, tmp_path):
    shutil.copy(headers.FOLDER / "oracle.sql", tmp_path)
    picks = replay.pick(tmp_path / "oracle.sql", "oracle", warehouse=filled)
    assert picks.select("epoch", "upper_bound").rows() == [(3, False), (9, True), (5, False), (9, True)]


def test_a_budget_of_the_users_own_turns_the_tasks_extension_off(filled, tmp_path):
    (tmp_path / "mine.sql").write_text("-- param budget: integer = 2\nFROM ({{devset}})")
    picks = replay.pick(tmp_path / "mine.sql", f"{tmp_path}/mine.sql:budget=2", warehouse=filled)
    assert picks["epoch"].to_list() == [3, 1, 5, 1]
