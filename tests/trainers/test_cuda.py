"""Training on a GPU, and using its runs with and without one."""

import polars as pl
import pytest

import replay
from warehouse import Recorder
from warehouse.keys import RunKey
from warehouse.storage.checkpoints import CheckpointStore
from warehouse.storage.journals.run_log import RunHistory
from warehouse.storage.layout import run_folder

from . import tiny, toy

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.cuda, pytest.mark.filterwarnings("error:.*(determinis|contiguous chunk)")]
each_model = pytest.mark.parametrize(
    ("task", "settings"), [("morph", []), ("norm", []), ("transl", []), ("transl", ["cell=lstm"])]
)


def losses(root):
    return [
        row[0] for row in toy.query(root, "SELECT value FROM scores WHERE split = 'train' ORDER BY epoch")
    ]


@each_model
def test_a_resumed_run_equals_an_unbroken_one(task, settings, tmp_path):
    whole, resumed, options = (
        tmp_path / "whole",
        tmp_path / "resumed",
        {"device": "cuda", "settings": settings},
    )
    tiny.train(whole, tmp_path / "data", task, epochs=4, **options)
    tiny.train(resumed, tmp_path / "data", task, epochs=2, **options)
    tiny.train(resumed, tmp_path / "data", task, epochs=2, train_to=4, **options)
    assert toy.recorded(resumed) == toy.recorded(whole)
    assert losses(whole)[3] < losses(whole)[0]
    assert toy.query(whole, "SELECT provenance ->> 'device' FROM runs") == [(torch.cuda.get_device_name(),)]


@each_model
def test_without_dropout_it_trains_as_a_cpu_does(task, settings, tmp_path):
    for device in ("cpu", "cuda"):
        options = {"device": device, "settings": settings if task == "transl" else ["dropout=0"]}
        tiny.train(tmp_path / device, tmp_path / "data", task, epochs=2, **options)
    assert losses(tmp_path / "cuda") == pytest.approx(losses(tmp_path / "cpu"), rel=1e-3)


@each_model
def test_its_checkpoints_score_as_recorded_on_either_device(task, settings, cli, root, tmp_path, device):
    tiny.train(root, tmp_path / "data", task, device="cuda", settings=settings)
    file = tiny.data_file(tmp_path / "data", task, "aa", "test")
    cli("rescore", file, "--split", "again", "--language", "aa", "--workers", 1, "--device", device)
    accuracies = "SELECT value FROM scores WHERE split = '{}' AND metric = 'accuracy' ORDER BY epoch"
    assert toy.query(root, accuracies.format("again")) == toy.query(root, accuracies.format("test")) != []


def test_a_sweep_shares_the_card_between_workers(cli, root, data, tmp_path):
    command = ["sweep", data / "toy.toml", "--data", data, "--device", "cuda", "--folds", 2]
    cli(*command, "--workers", 2)
    cli(*command, "--workers", 1, "-w", tmp_path / "alone")
    assert toy.recorded(root) == toy.recorded(tmp_path / "alone")
    picks = replay.pick("devset", "devlang", "cv", "average:2", "vote:3", warehouse=root)
    assert (picks.height, picks["test"].null_count()) == (15, 0)


def test_a_fitted_model_predicts_alike_on_either_device(root, data, tmp_path):
    settings = {"epochs": 8, "embedding_size": 12, "hidden_size": 16, "batch_size": 8, "learning_rate": 0.03}
    labels = tiny.write_words(tmp_path / "labels.tsv", "morph", 100)
    replay.fit(labels, tmp_path / "model", seeds=2, folds=2, settings=settings, device="cuda", warehouse=root)
    on_cpu, on_gpu = (replay.predict(tmp_path / "model", labels, device=name) for name in ("cpu", "cuda"))
    assert on_gpu["prediction"].equals(on_cpu["prediction"])
    assert on_gpu["confidence"].to_list() == pytest.approx(on_cpu["confidence"].to_list(), abs=0.01)
    assert on_gpu.select((pl.col("prediction") == pl.col("target")).mean()).item() > 0.5


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_the_recorder_takes_tensors_on_the_card(dtype, root):
    layer = torch.nn.Linear(4, 2).to("cuda", getattr(torch, dtype))
    right = torch.tensor([True, False, True, True], device="cuda")
    with Recorder("t", "a", 1, warehouse=root) as run:
        dev = {"accuracy": right.float().mean()}
        run.record(1, dev=dev, outcomes={"dev": right}, weights=layer.state_dict())
    assert toy.query(root, "SELECT value FROM scores") == [(0.75,)]
    folder = run_folder(root, RunKey("t", "a", 1, "main"))
    stored = CheckpointStore(folder, RunHistory.read(folder).frames).read(1).weights()
    assert stored["weight"].tolist() == layer.weight.tolist()
