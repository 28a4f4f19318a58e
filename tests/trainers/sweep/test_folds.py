"""Folds, and languages without a dev or test file."""

import json
import shutil

import pytest

import replay
from trainers.data.folds import deal
from trainers.examples import Dataset, Example, Source
from trainers.spec import DataFormat
from warehouse.errors import ReplayError

from .. import toy


@pytest.mark.parametrize("several_answers", [False, True])
def test_parts_cover_the_rows_whatever_their_order(several_answers):
    rows = [Example(Source((str(at % 10),)), ((str(at % 20),),)) for at in range(30)]
    form = DataFormat(several_answers=several_answers)

    def pairs(examples):
        return sorted((source, answer) for source, answers in examples for answer in answers)

    parts, backwards = (deal(Dataset(train, [], []), form, 3) for train in (rows, rows[::-1]))
    assert [pairs(part.heldout) for part in parts] == [pairs(part.heldout) for part in backwards]
    if several_answers:
        assert [len(part.heldout) for part in parts] == [4, 3, 3]
        for part in parts:
            assert not {row.source for row in part.train} & {row.source for row in part.heldout}
    else:
        assert pairs(row for part in parts for row in part.heldout) == pairs(rows)
        assert all(pairs(part.train + part.heldout) == pairs(rows) for part in parts)


def test_a_training_file_is_enough(root, data, tmp_path, cli, caplog):
    own = tmp_path / "own"
    own.mkdir()
    for name in ("toy.toml", "aa.train"):
        shutil.copy(data / name, own)
    toy.sweep(root, own, seeds=[1, 2])
    assert "expected aa.dev" in caplog.text
    with pytest.raises(ReplayError, match="too few training examples"):
        toy.sweep(root, own, folds=33)
    toy.sweep(root, own, folds=2)
    with pytest.raises(ReplayError, match="has 2 folds"):
        toy.sweep(root, own, folds=3)
    assert toy.query(root, "SELECT phase, split, max(epoch) FROM scores GROUP BY ALL ORDER BY ALL") == [
        *((fold, split, 4) for fold in ("fold1", "fold2") for split in ("heldout", "train")),
        ("main", "train", 4),
    ]
    for at, arguments in enumerate(
        [["cv", "--seed", "2"], ["vote:2,seeds=vote"], ["average:2", "--seed", "1"]]
    ):
        cli("checkout", *arguments, "-o", tmp_path / str(at))
        settings = json.loads((tmp_path / str(at) / "settings.json").read_text())
        assert (settings["dev"], settings["test"]) == (None, None)


def test_folds_resume_and_travel_beside_a_language_without_a_dev_file(root, data, tmp_path, cli, monkeypatch):
    own = shutil.copytree(data, tmp_path / "own")
    (own / "bb.dev").unlink()
    trainer = pytest.importorskip("replay.own.trainers.training.trainer").Trainer
    train = trainer.train

    def failing(self, epoch):
        if (self._key.phase, epoch) == ("fold2", 3):
            raise ValueError("stopped")
        return train(self, epoch)

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "train", failing)
        with pytest.raises(ReplayError, match="2 of 7 runs failed"):
            toy.sweep(root, own, languages=["aa", "bb"], folds=2)
    assert set(replay.pick("cv", warehouse=root)["reason"]) == {"a fold is unfinished"}
    toy.sweep(root, own, languages=["aa", "bb"])
    assert toy.lengths(root, "fold2") == {"aa": 4, "bb": 4}
    assert list(toy.lengths(root, "selection")) == ["aa"]
    policies = ["holdout", "refit", "cv", "fixed:3", "vote:2,seeds=vote"]
    assert replay.compare(*policies, warehouse=root)["test"].null_count() == 0
    assert "Holdout" in replay.table(*policies, warehouse=root, format="json")
    cli("export", tmp_path / "exported")
    replay.import_logs(tmp_path / "exported", warehouse=tmp_path / "other")
    here, there = (replay.pick(*policies[:3], warehouse=one)["test"] for one in (root, tmp_path / "other"))
    assert here.equals(there)
