import json
import shlex

import pytest

import replay
from replay.engine.run_lengths import devlang_epochs
from warehouse.errors import ReplayError

from .. import toy
from .conftest import ONE_RUN, Trainer

SCORES = "SELECT language, phase, epoch, split, metric, value FROM scores WHERE config = '{}' ORDER BY ALL"


def configs(root):
    return [name for (name,) in toy.query(root, "SELECT DISTINCT config FROM runs ORDER BY 1")]


def test_a_config_equals_the_sweep_with_its_settings_and_has_its_own_devlang_epoch(root, data, unbroken_root):
    toy.sweep(root, data, grid=["learning_rate=3e-2,1e-9"])
    usual, frozen = "learning_rate=0.03", "learning_rate=1e-09"
    assert toy.query(root, SCORES.format(usual)) == toy.query(unbroken_root, SCORES.format(""))
    epochs, alone = (devlang_epochs(folder, "toy", list(toy.SUFFIXES)) for folder in (root, unbroken_root))
    assert epochs == {(x, usual): alone[x, ""] for x in toy.SUFFIXES} | {(x, frozen): 1 for x in toy.SUFFIXES}
    assert max(alone.values()) > 1
    [(stored,)] = toy.query(root, f"SELECT DISTINCT hyperparameters FROM runs WHERE config = '{frozen}'")
    assert json.loads(stored).items() >= {"learning_rate": 1e-9, "hidden_size": 12}.items()
    assert replay.pick("devset", warehouse=root)["config"].to_list() == [usual] * 3


def test_a_wider_grid_trains_nothing_twice(root, data, trained):
    def sweep(*grid, settings=()):
        trained.clear()
        toy.sweep(root, data, "epochs=1", *settings, grid=grid, **ONE_RUN)
        return len(trained)

    assert sweep("dropout=0,0.1,0.10") == 2
    assert sweep("settings.dropout = .2, 0.0") == 1
    # No run used the spec's own dropout, so it may change.
    assert sweep(settings=["dropout=0.4"]) == 0
    assert sweep("hidden_size=12,4", "dropout=0.2") == 1
    assert configs(root) == ["dropout=0.0", "dropout=0.1", "dropout=0.2", "dropout=0.2,hidden_size=4"]
    with pytest.raises(ReplayError, match=r"Add --grid dropout=0\.0,0\.1,0\.2,"):
        sweep("hidden_size=6")
    with pytest.raises(ReplayError, match="hidden_size: 12 in the warehouse, 4 here"):
        sweep(settings=["hidden_size=4"])


def test_a_task_without_a_grid_cannot_gain_one(swept, data):
    with pytest.raises(ReplayError, match="its own --name"):
        toy.sweep(swept, data, grid=["dropout=0.1,0.2"])
    assert configs(swept) == [""]


def test_a_grid_that_failed_resumes_to_the_same_scores(root, data, tmp_path, monkeypatch):
    options, train = {"grid": ["dropout=0,0.3"], **ONE_RUN}, Trainer.train
    toy.sweep(tmp_path / "unbroken", data, "epochs=3", **options)
    with monkeypatch.context() as patch, pytest.raises(ReplayError, match="2 of 2 runs failed"):
        patch.setattr(Trainer, "train", lambda self, epoch: train(self, epoch) / (epoch != 3))
        toy.sweep(root, data, "epochs=3", **options)
    toy.sweep(root, data, "epochs=3", **options)
    assert toy.recorded(root) == toy.recorded(tmp_path / "unbroken")


def test_a_dry_run_sizes_each_config(command, root):
    options = ["--languages", "aa", "--dev-languages", "none", "--set", "epochs=1", "--format", "json"]
    small, large = command("--dry-run", "--grid", "hidden_size=128,12", *options).json()
    assert (small["config"], large["config"]) == ("hidden_size=12", "hidden_size=128")
    assert small["megabytes"] < large["megabytes"]
    assert not root.exists()


def test_the_command_for_a_censored_pick_trains_every_config_of_just_those_seeds(command, cli, root):
    for grid in ("dropout=0", "dropout=0.2"):
        command("--grid", grid, "--seed", "2", "--set", "epochs=1", "--languages", "aa")
    advice = cli("pick", "fixed:2", ok=False).err
    cli(*shlex.split(advice[advice.index("replay sweep") :].splitlines()[0])[1:])
    lengths = "SELECT seed, config, max(epoch) FROM scores WHERE phase = 'main' GROUP BY ALL ORDER BY ALL"
    assert toy.query(root, lengths) == [(2, "dropout=0.0", 2), (2, "dropout=0.2", 2)]
    assert toy.query(root, "SELECT DISTINCT seed FROM runs") == [(2,)]
