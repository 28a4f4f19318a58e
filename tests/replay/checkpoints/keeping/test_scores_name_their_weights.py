"""A combination's score holds for the exact bytes of its members, wherever it travels."""

import shutil
from pathlib import Path

import pytest
import safetensors.numpy

import replay
import warehouse
from replay import Recorder, ReplayError

from .one_number import CURVE, evaluate, save, scored, stored, train

OTHER = [value / 2 for value in CURVE]


def mistaken(weights, *_):
    """Right on single checkpoints, so nothing but its author can tell."""
    score = evaluate(weights)["accuracy"]
    return {"accuracy": score + 0.01}


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def exported(source):
    warehouse.export(out := source.with_name(f"{source.name}-export"), warehouse=source)
    return out


def import_log(root, curve, task="t", **options):
    rows = "".join(f"{at},{value},{value},out/epoch-{at}.safetensors\n" for at, value in enumerate(curve, 1))
    Path(f"{task}.csv").write_text(f"epoch,dev_accuracy,test_accuracy,checkpoint\n{rows}")
    replay.import_logs(f"{task}.csv", warehouse=root, task=task, language="de", **options)


def save_all(curve):
    for epoch, value in enumerate(curve, 1):
        save(f"out/epoch-{epoch}.safetensors", value)


ways = pytest.mark.parametrize("way", [exported, lambda source: source], ids=["export", "merge"])


@ways
def test_a_correction_reaches_every_copy_and_no_older_one_undoes_it(root, tmp_path, way):
    policies, other = ("average:2", "average:3,at=4"), tmp_path / "other"
    assert scored(train(root), *policies, function=mistaken)[0] == 0.51
    older = shutil.copytree(root, tmp_path / "older")
    replay.import_logs(way(root), warehouse=other)
    scored(root, "average:2", again=True)
    assert len(replay.import_logs(way(root), warehouse=other).updated) == 1
    for target in (root, other):
        assert len(replay.import_logs(way(older), warehouse=target).unchanged) == 1
        assert stored(target, *policies) == [0.5, pytest.approx(13 / 24)]


@ways
def test_two_scores_of_one_average_are_refused_unless_one_is_chosen(root, tmp_path, way):
    other = shutil.copytree(train(root), tmp_path / "other")
    scored(root, "average:2", function=mistaken), scored(other, "average:2")
    with pytest.raises(
        ReplayError, match=r"has two scores: dev accuracy is 0.51 in the warehouse and 0.5 in"
    ):
        replay.import_logs(way(other), warehouse=root)
    replay.import_logs(way(other), warehouse=root, replace=True)
    assert stored(root, "average:2") == [0.5]


def test_a_task_is_not_scored_with_the_files_of_a_later_one(cli, root):
    train(root, task="first", out="out"), train(root, OTHER, task="second", out="out")
    picks = replay.score(evaluate, "average:2", warehouse=root)
    assert picks["status", "test"].rows() == [("no_weights", None), ("ok", 0.25)]
    assert "written over since it was recorded" in picks["reason"][0]
    for policy in (["devset"], ["devset", "-o", "model"], ["average:2", "-o", "model"]):
        assert "written over" in cli("checkout", *policy, "--task", "first", "--language", "de", ok=False).err


def test_logs_that_were_imported_too_late_to_tell_get_no_score_but_a_second_name_for_one_log_does(root):
    save_all(OTHER)
    import_log(root, OTHER, "second"), import_log(root, OTHER, "second again")
    assert scored(root, "average:2") == [0.25, 0.25]
    import_log(root, CURVE, "first")
    assert scored(root, "average:2", task="first") == [None]


def test_a_file_may_be_saved_after_it_is_named(root):
    save_all(OTHER)
    with Recorder("t", "de", warehouse=root) as run:
        for epoch, value in enumerate(CURVE, 1):
            name, scores = f"out/epoch-{epoch}.safetensors", {"accuracy": value}
            run.record(epoch, dev=scores, test=scores, checkpoint=name)
            if epoch == 1:
                Path(name).unlink()
            save(name, value)
    assert scored(root, "average:2", "average:2,at=2") == [0.5, 0.1875]


def test_two_projects_that_share_a_warehouse_each_keep_their_own_files(cli, root, tmp_path, monkeypatch):
    assert scored(train(root, out="out"), "average:2") == [0.5]
    (tmp_path / "second").mkdir()
    monkeypatch.chdir(tmp_path / "second")
    train(root, OTHER, task="u", out="out")
    assert stored(root, "average:2") == [0.5, None]
    assert scored(root, "average:2,at=2") == [0.1875, 0.09375]
    asking = ["--task", "t", "--language", "de"]
    cli("checkout", "average:2", *asking, "-o", "model")
    assert safetensors.numpy.load_file("model/model.safetensors")["w"].tolist() == [0.5]
    assert cli("checkout", "devset", *asking).out.strip() == str(tmp_path / "project/out/epoch-3.safetensors")


def test_a_project_that_was_moved_finds_its_files_by_their_contents(root, tmp_path, monkeypatch):
    train(root, out="out")
    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir(shutil.move(tmp_path / "project", tmp_path / "moved", shutil.copy))
    assert scored(root, "average:2") == [0.5]


@ways
@pytest.mark.parametrize("origin", ["recorder", "import"])
def test_a_score_is_withheld_while_a_members_file_holds_other_weights(root, tmp_path, way, origin):
    policies = ("average:2,at=2", "average:2")
    train(root, out="out") if origin == "recorder" else (save_all(CURVE), import_log(root, CURVE))
    scored(root, *policies)
    Path("out/epoch-1.safetensors").unlink()  # A score outlives its weights.
    save("out/epoch-2.safetensors", CURVE[1])
    save("out/epoch-6.safetensors", 0.875)
    if origin == "import":
        import_log(root, CURVE)
    replay.import_logs(way(root), warehouse=tmp_path / "other")
    assert scored(root, *policies) == stored(tmp_path / "other", *policies) == [0.1875, None]
    save("out/epoch-6.safetensors", CURVE[5])
    assert stored(root, *policies) == [0.1875, 0.5]

    save("out/epoch-6.safetensors", 0.875)
    if origin == "import":
        import_log(root, CURVE, replace=True)
    else:
        with Recorder("t", "de", warehouse=root, resume=True) as run:
            run.record(6, checkpoint="out/epoch-6.safetensors")
    assert stored(root, *policies) == [0.1875, None]
    assert scored(root, *policies) == [0.1875, 0.625]


@pytest.mark.parametrize("out", [None, "out"], ids=["weights", "files"])
def test_a_run_folder_that_is_swapped_by_hand_inherits_no_score(root, tmp_path, out):
    scored(train(root, out=out), "average:2")
    [ours], [theirs] = (
        one.glob("tasks/*/main-*") for one in (root, train(tmp_path / "w", OTHER, out=out and "b"))
    )
    ours.rename(tmp_path / "aside")
    theirs.rename(ours)
    assert (stored(root, "average:2"), scored(root, "average:2")) == ([None], [0.25])
    shutil.rmtree(ours)
    (tmp_path / "aside").rename(ours)
    assert stored(root, "average:2") == [0.5]
