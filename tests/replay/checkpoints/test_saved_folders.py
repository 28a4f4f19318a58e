"""Checking out what a user's own code saved."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save

import replay
from replay import Recorder

MODEL = ("config.json", "bpe.codes", "1_Pooling/config.json", "scheduler/config.json", "table.bin")
STATE = (
    "optimizer.pt", "scheduler.pt", "rng_state_1.pth", "training_args.bin", "trainer_state.json",
    "global_step2/states.pt", "checkpoint-9/config.json", ".git/HEAD",
)  # fmt: skip


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tensors(number):
    return save({"w": np.float32([number])})


def record(root, files_of, name="out/{}"):
    """Three epochs, of which the second is the best by far."""
    with Recorder("t", "de", warehouse=root) as run:
        for epoch, score in enumerate([0.25, 1, 0.5], start=1):
            for inner, content in files_of(epoch, score).items():
                (path := Path(f"out/{epoch}", inner)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            scores = {"accuracy": score}
            run.record(epoch, dev=scores, test=scores, checkpoint=name.format(epoch))


def checkout(cli, policy, ok=True):
    return cli("checkout", policy, "--language", "de", "-o", "model", ok=ok)


def written():
    """All but the README."""
    names = {path.relative_to("model").as_posix() for path in Path("model").rglob("*") if path.is_file()}
    names.remove("README.md")
    return names


@pytest.mark.parametrize(("policy", "mean"), [("devset", 1), ("soup", 1), ("average:2", 0.75)])
def test_all_but_the_training_state_is_written(cli, root, policy, mean):
    record(
        root,
        lambda _, score: (
            {name: name.encode() for name in MODEL + STATE}
            | {"model.safetensors": tensors(score), "2_Dense/model.safetensors": tensors(2 * score)}
        ),
    )
    replay.score(lambda weights, *_: {"accuracy": weights["w"][0]}, "soup", warehouse=root)
    for _ in range(2):
        assert checkout(cli, policy).out == "model\n"
    assert written() == {*MODEL, "model.safetensors", "2_Dense/model.safetensors", "settings.json"}
    assert all(Path("model", name).read_text() == name for name in MODEL)
    assert load_file("model/model.safetensors")["w"] == mean
    assert load_file("model/2_Dense/model.safetensors")["w"] == 2 * mean


def test_one_members_tensors_never_pass_for_the_averages(cli, root):
    names = ("pytorch_model.bin", "my_state.pt", "2_Dense/pytorch_model.bin")
    record(root, lambda epoch, _: {"model.safetensors": tensors(epoch)} | dict.fromkeys(names, bytes(epoch)))
    assert "cannot be averaged" in checkout(cli, "average:2", ok=False).err
    assert not Path("model").exists()
    for path in Path("out").glob("*/2_Dense/*"):
        path.write_bytes(b"frozen")
    checkout(cli, "average:2")
    assert written() == {"model.safetensors", "2_Dense/pytorch_model.bin", "settings.json"}


def test_a_model_that_differs_only_in_a_subfolder_is_not_written_over(cli, root):
    record(root, lambda epoch, _: {"model.safetensors": tensors(0), "head/model.safetensors": tensors(epoch)})
    checkout(cli, "devset")
    assert "not this model's" in checkout(cli, "last", ok=False).err
    assert load_file("model/head/model.safetensors")["w"] == 2


def test_a_models_own_settings_are_kept(cli, root):
    record(root, lambda epoch, _: {"model.safetensors": tensors(epoch), "settings.json": b"mine"})
    Path("model").mkdir()
    Path("model/README.md").write_text("mine")
    checkout(cli, "devset")
    assert Path("model/settings.json").read_text() == Path("model/README.md").read_text() == "mine"
    assert "`devset`" in Path("model/replay-README.md").read_text()
    assert json.loads(Path("model/replay-settings.json").read_text())["epoch"] == 2


@pytest.mark.parametrize("name", ["out/{}", "out/{}/best.ckpt"])
def test_another_format_is_copied_unopened(cli, root, name):
    record(root, lambda epoch, _: {"best.ckpt": bytes(epoch), "optimizer.pt": b""}, name)
    checkout(cli, "devset")
    assert written() == {"best.ckpt", "settings.json"}
    assert Path("model/best.ckpt").read_bytes() == bytes(2)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone/{}", "is not there"), ("s3://bucket/{}", "is not there"), ("out/{}", "holds no weights"),
     ("out/1/optimizer.pt", "the name of another")],
)  # fmt: skip
def test_with_an_output_folder_it_writes_or_fails(cli, root, name, cause):
    record(root, lambda *_: {"config.json": b"{}", "optimizer.pt": b""}, name)
    assert cause in checkout(cli, "devset", ok=False).err
    assert not Path("model").exists()
