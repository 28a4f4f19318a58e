"""What commit 52ff0cb stored still opens whole, and its combined models need no scoring again."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

import replay

from ..trainers import toy
from .answers import LOSS_TOLERANCE, assert_holds, read_answers
from .format2 import questions

ANSWERS = read_answers(questions.HERE)
VIEWS = [f"view {name}" for name in questions.VIEWS]
COMBINED = [name for name in ANSWERS if name.startswith(("combined", "outcomes"))]
# Each question takes a while, so the lesser tests ask about one corrected run and one imported.
SOME_COMBINED = ["combined relative", "combined logged"]
CHECKOUTS = [name for name in ANSWERS if name.startswith("checkout")]

needs_torch = pytest.mark.skipif(find_spec("torch") is None, reason="needs torch")


class ScoredAgain(Exception):
    pass


@pytest.fixture(autouse=True)
def nothing_is_scored(monkeypatch):
    def refuse(self, jobs):
        raise ScoredAgain([job.key for job in jobs])

    monkeypatch.setattr("replay.checkpoints.combining.dispatch.Dispatcher.run", refuse)


@pytest.fixture
def root(tmp_path, monkeypatch):
    """The warehouse of a fresh copy of the study, which is the working folder."""
    questions.unpack(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "replay-warehouse"


def assert_released_answers(cli, *names):
    for name in names:
        assert_holds(questions.QUESTIONS[name](cli), ANSWERS[name], name)


def assert_discarded_scores_stay_so():
    for task, scored in {"weighed": ["võro"], "relative": []}.items():
        picks = replay.pick("average:2,at=6", task=task, **questions.ACCURACY)
        assert picks.height == 2
        assert picks.drop_nulls("test")["language"].to_list() == scored


def assert_whole(cli):
    assert_released_answers(cli, *VIEWS, *COMBINED, *CHECKOUTS)
    assert_discarded_scores_stay_so()
    cli("check")


def test_the_warehouse_opens_whole(cli):
    assert_whole(cli)


def test_the_files_rebuild_a_lost_database(cli, root):
    (root / "warehouse.duckdb").unlink()
    assert_released_answers(cli, *VIEWS, *SOME_COMBINED, "combined copied")
    assert_discarded_scores_stay_so()


def test_the_warehouse_merges_into_a_new_one(cli, root):
    root.rename("old")
    cli("import", "old")
    assert_whole(cli)


def test_its_own_copy_export_and_logs_add_nothing(cli, root):
    shutil.copytree(root, "copy")
    cli("import", "copy")
    cli("import", "exported")
    cli(*questions.IMPORT)
    assert_released_answers(cli, *VIEWS, *SOME_COMBINED)


@pytest.mark.parametrize("written", ["by the release", "added to", "afresh"])
def test_an_export_holds_the_combined_scores(cli, root, written):
    if written == "afresh":
        shutil.rmtree("exported")
    if written != "by the release":
        cli("export", "exported", *(f"--task={task}" for task in questions.EXPORTED))
    for folder in (root, Path("out"), Path("trials")):
        shutil.rmtree(folder)
    cli("import", "exported")

    finished = [row for row in ANSWERS["view runs"]["rows"] if row[4] == "complete"]
    runs = {(*row[:4], row[9]) for row in finished if row[0] in questions.EXPORTED}
    for name in ("view scores", "view outcomes"):
        rows = [row for row in ANSWERS[name]["rows"] if (*row[:4], row[8]) in runs]
        assert_holds(questions.QUESTIONS[name](cli), ANSWERS[name] | {"rows": rows}, name)
    assert_released_answers(cli, *SOME_COMBINED, "outcomes weighed")
    if written == "by the release":
        assert_released_answers(
            cli, "combined weighed", "combined pruned", "combined absolute", "outcomes grid"
        )
        # `copied` is what the release made of the export of `grid`.
        assert_holds(questions.combined(cli, "grid"), ANSWERS["combined copied"])


@needs_torch
def test_a_score_that_is_not_stored_would_be_noticed(cli):
    with pytest.raises(ScoredAgain):
        replay.pick("average:2,at=3", task="grid", each_config=True)


@needs_torch
def test_the_checked_out_model_predicts_as_it_did(cli):
    assert_released_answers(cli, "predict folder")


@needs_torch
def test_the_grid_goes_on_from_its_stored_state(cli, monkeypatch):
    monkeypatch.setattr("replay.own.workers.local_workers", toy.in_this_process)
    # The stored epochs were trained with other seeds, so training them again would show here.
    assert questions.resume(cli) == pytest.approx(ANSWERS["resume"], rel=LOSS_TOLERANCE)
    assert replay.sql("SELECT DISTINCT status FROM runs WHERE task = 'grid'").rows() == [("complete",)]
    assert_holds(questions.combined(cli, "copied"), ANSWERS["combined copied"])
    cli("check")
