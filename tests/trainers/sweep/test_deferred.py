"""`--defer-test`, against the same sweep without it."""

import json
import shutil
from functools import partial
from importlib.util import find_spec

import pytest
from polars.testing import assert_frame_equal

import replay
from replay.own import workers
from warehouse.errors import ReplayError
from warehouse.keys import RunKey
from warehouse.storage.journals.run_log import RunLog

from .. import tiny, toy
from .conftest import ONE_RUN

SEARCH = ONE_RUN | {"seeds": [1, 2], "grid": ["dropout=0.1,0.3"]}
SEARCH |= {"folds": 2, "folded_seeds": [1]}
TESTED = "SELECT language, epoch FROM scores WHERE split = 'test' AND metric = 'accuracy' ORDER BY ALL"
WAY_ON = "without --defer-test"


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    monkeypatch.setattr(workers, "available_cores", lambda: 1)


@pytest.fixture(scope="module")
def deferred_root(tmp_path_factory, data):
    root = tmp_path_factory.mktemp("deferred")
    toy.sweep(root, data, defer_test=True)
    return root


@pytest.fixture
def deferred(root, deferred_root):
    return shutil.copytree(deferred_root, root)


@pytest.fixture
def without_torch(monkeypatch):
    def lose():
        found = lambda name: name != "torch" and find_spec(name)  # noqa: E731
        monkeypatch.setattr("replay.checkpoints.combining.first_use.find_spec", found)

    return lose


def same_picks(one, other, *policies, **options):
    ours, theirs = (replay.pick(*policies, warehouse=root, **options) for root in (one, other))
    assert ours["test"].count()
    assert_frame_equal(ours, theirs, check_exact=True)


def test_picks_score_what_they_need_and_a_plain_sweep_the_rest(deferred, swept_root, data, unbroken, trained):
    assert toy.query(deferred, TESTED) == []
    same_picks(deferred, swept_root, "fixed:3", language="aa", metric="edit_distance")
    assert toy.query(deferred, TESTED) == [("aa", 3)]
    # Each adds epochs before, between and after those that are scored.
    for policy in ("fixed:1", "vote:2,at=2", "devset", "average:2", "devset:size=3,draws=2"):
        same_picks(deferred, swept_root, policy)
    assert set(toy.recorded(deferred)["predictions"]) < set(unbroken["predictions"])
    toy.sweep(deferred, data)
    assert not trained and toy.recorded(deferred) == unbroken
    assert_frame_equal(*(replay.compare("devset", "oracle", warehouse=one) for one in (deferred, swept_root)))


@pytest.fixture
def swept_root(unbroken_root, tmp_path):
    return shutil.copytree(unbroken_root, tmp_path / "plain")


def test_searches_folds_and_seeds_need_no_data_file(root, data, tmp_path, without_torch, monkeypatch, cli):
    own, plain = shutil.copytree(data, tmp_path / "own"), tmp_path / "plain"
    toy.sweep(plain, own, **SEARCH)
    toy.sweep(root, own, defer_test=True, **SEARCH)
    shutil.rmtree(own)
    without_torch()
    cli("prune", "holdout:tune=none", "--yes")
    monkeypatch.undo()
    monkeypatch.setattr(workers, "available_cores", lambda: 1)
    assert set(replay.pick("oracle", warehouse=root)["status"]) == {"unscored"}
    same_picks(
        root,
        plain,
        "vote:2,at=4,tune=vote,seeds=vote",
        "holdout:tune=none",
        "devset:trials=1",
        "fixed:1,tune=average",
    )


def test_no_neighbour_stands_in_where_there_is_no_dev_score(root, data, tmp_path):
    own, plain = shutil.copytree(data, tmp_path / "own"), tmp_path / "plain"
    (own / "aa.dev").unlink()
    toy.sweep(plain, own, **ONE_RUN)
    toy.sweep(root, own, defer_test=True, **ONE_RUN)
    for policy in ("vote:2", "fixed:1", "fixed:2"):
        same_picks(root, plain, policy)


@pytest.mark.parametrize("task", ["norm", "transl"])
def test_the_other_models_score_the_same(root, trained_run, tmp_path, task, monkeypatch):
    trained_run(task)
    monkeypatch.setattr(tiny, "Job", partial(tiny.Job, defer_test=True))
    tiny.train(tmp_path / "deferred", tmp_path / "data", task)
    for epoch in (3, 1, 2):
        replay.pick(f"fixed:{epoch}", warehouse=tmp_path / "deferred")
    assert toy.recorded(tmp_path / "deferred") == toy.recorded(root)


def test_nothing_is_read_off_partial_curves(deferred, swept_root, cli, tmp_path):
    ours, theirs = (replay.compare(warehouse=one) for one in (deferred, swept_root))
    assert_frame_equal(ours.drop("regret", "note"), theirs.drop("regret", "note"))
    assert ours["regret"].count() == 0 and all(WAY_ON in note for note in ours["note"])
    oracle = replay.pick("oracle", warehouse=deferred)
    assert oracle["epoch", "test", "status"].unique().rows() == [(None, None, "unscored")]
    assert WAY_ON in oracle["reason"][0]
    with pytest.raises(ReplayError, match=WAY_ON):
        replay.figure("fixed-mean", warehouse=deferred)
    names = {trace.name for trace in replay.figure("curves", warehouse=deferred).data}
    assert "dev accuracy" in names and "test accuracy" not in names
    assert WAY_ON in replay.report(output=tmp_path / "page.html", warehouse=deferred).read_text()
    cli("checkout", "fixed:2", "--language", "bb", "-o", tmp_path / "model")
    checked_out = json.loads((tmp_path / "model" / "settings.json").read_text())
    assert checked_out["test"] == replay.pick("fixed:2", warehouse=swept_root, language="bb")["test"].item()
    assert cli("table", "fixed:1", "devset").out == cli("table", "fixed:1", "devset", "-w", swept_root).out


def test_a_score_that_cannot_be_worked_out_says_why(deferred, swept_root, cli, tmp_path, without_torch):
    def told(policy, root=deferred):
        picks = replay.pick(policy, warehouse=root, language="aa")
        assert picks["test"].count() == 0
        return " ".join(picks["status", "reason"].row(0))

    with RunLog(deferred, RunKey("toy", "aa", 1, "main")):
        assert told("fixed:2").startswith("unscored its test score was deferred, and another process")
    cli("export", tmp_path / "exported")
    cli("import", tmp_path / "exported", "-w", tmp_path / "imported")
    assert told("fixed:2", tmp_path / "imported").startswith("no_weights")
    cli("import", deferred, "-w", tmp_path / "merged")
    same_picks(tmp_path / "merged", swept_root, "fixed:2")

    assert "without a test score for good" in cli("prune", "fixed:3", "--yes").err
    assert all(told(policy).startswith("no_weights") for policy in ("fixed:2", "vote:2,at=3"))
    assert replay.compare("fixed:3", "fixed:2", warehouse=deferred)["withheld"].to_list() == [None, "gaps"]
    without_torch()
    same_picks(deferred, swept_root, "fixed:3")
    assert all("needs the trainers" in told(one, tmp_path / "merged") for one in ("fixed:1", "vote:2,at=2"))


def test_it_needs_checkpoints(command):
    assert "keeps none" in command("--defer-test", "--set", "checkpoints=none", ok=False).err
