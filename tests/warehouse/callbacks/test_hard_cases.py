"""The callbacks with searches, shared models, resumes, accumulated gradients and several processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import replay

from ..helpers import curve, query

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")
SEARCH = {"config": "fast", "hyperparameters": {"lr": 0.1}}


def fit(library, callback, folder, logged, checkpoint=None, **options):
    lightning = pytest.importorskip(library)

    class Counter(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(()))

        def training_step(self, batch):
            self.log("train_loss", 7.0)
            return self.weight**2

        def validation_step(self, batch):
            self.log_dict({name: value + self.global_step for name, value in logged.items()})

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    trainer = lightning.Trainer(
        callbacks=[callback], accelerator="cpu", default_root_dir=folder, logger=False,
        enable_progress_bar=False, enable_model_summary=False, **options,
    )  # fmt: skip
    loader = torch.utils.data.DataLoader(torch.zeros(8))
    trainer.fit(Counter(), loader, loader, ckpt_path=checkpoint)
    return trainer.checkpoint_callback.best_model_path


@pytest.mark.parametrize("library", ["lightning.pytorch", "pytorch_lightning"])
def test_lightning_records_each_step_once_while_gradients_accumulate(library, root, tmp_path):
    pytest.importorskip(library)
    from warehouse.callbacks.lightning import ReplayCallback

    checkpoint, often = None, {"accumulate_grad_batches": 4, "val_check_interval": 2}
    for epochs in (1, 2):
        callback = ReplayCallback("t", "a", weights=True, warehouse=root, **SEARCH)
        checkpoint = fit(
            library, callback, tmp_path, {"val_loss": 0.5}, checkpoint, max_epochs=epochs, **often
        )
    assert curve(root, "dev", "loss") == [(step, step + 0.5) for step in range(5)]
    assert curve(root, "train", "loss") == [(2, 7), (4, 7)]
    assert len(query(root, "FROM checkpoints")) == 5
    [(*facts, settings)] = query(
        root, "SELECT status, untrained_epoch, config, hyperparameters FROM run_index"
    )
    assert (facts, json.loads(settings)) == (["complete", 0, "fast"], {"lr": 0.1})


def test_lightning_gives_each_language_of_a_shared_model_its_own_scores(root, tmp_path, caplog):
    pytest.importorskip("lightning")
    from warehouse.callbacks.lightning import ReplayCallback

    logged = {"val/f1/pt": 0.125, "pt_br_val_f1": 0.25, "test_pt_br_f1": 0.5, "val_f1": 0.75}
    callback = ReplayCallback("t", ["pt", "pt_br", "sw"], warehouse=root)
    fit("lightning.pytorch", callback, tmp_path, logged, max_epochs=1)
    assert query(root, "SELECT language, split, value FROM scores WHERE metric = 'f1' ORDER BY ALL") == [
        ("pt", "dev", 8.125),
        ("pt_br", "dev", 8.25),
        ("pt_br", "test", 8.5),
    ]
    assert query(root, "SELECT shared_model FROM tasks") == [(True,)]
    assert "has 'sw' in its name" in caplog.text


def train(folder, callbacks, sets, scores, resume=False, **options):
    """`scores` are those of the evaluations, in turn."""
    transformers = pytest.importorskip("transformers")

    class Identity(torch.nn.Linear):
        def forward(self, labels):
            return {"loss": self.weight.sum(), "logits": labels}

    arguments = transformers.TrainingArguments(
        str(folder), eval_strategy="epoch", save_strategy="epoch", logging_strategy="epoch",
        eval_on_start=True, use_cpu=True, disable_tqdm=True, report_to=[], **options,
    )  # fmt: skip
    rows, scores = [{"labels": 1.0}], iter(scores)
    trainer = transformers.Trainer(
        Identity(1, 1),
        arguments,
        train_dataset=rows,
        eval_dataset=dict.fromkeys(sets, rows),
        compute_metrics=lambda result: {"accuracy": next(scores)},
        callbacks=callbacks,
    )
    trainer.train(resume_from_checkpoint=resume)
    return trainer.state


def test_like_hf_stops_as_transformers_does_with_eval_on_start(root, tmp_path):
    transformers = pytest.importorskip("transformers")
    from warehouse.callbacks.transformers import ReplayCallback

    scores = [0.8, 0.5, 0.6, 0.7, 0.65, 0.6, 0.9]
    callbacks = [ReplayCallback("t", "a", warehouse=root), transformers.EarlyStoppingCallback(2)]
    best = {"load_best_model_at_end": True, "metric_for_best_model": "dev_accuracy"}
    state = train(tmp_path, callbacks, ["dev"], scores, num_train_epochs=6, **best)
    assert curve(root) == list(enumerate(scores[:6]))
    picked = replay.pick("patience:2,like=hf", warehouse=root, metric="dev/accuracy")
    assert (
        picked.select("epoch", "stopped_at").row(0) == (state.best_global_step, state.global_step) == (3, 5)
    )


def test_transformers_resumes_a_shared_model_with_eval_on_start_and_loses_nothing(root, tmp_path):
    pytest.importorskip("transformers")
    from warehouse.callbacks.transformers import ReplayCallback

    for epochs, scores in ((1, range(6)), (2, [9, 9, 9, 6, 7, 8])):
        callback = ReplayCallback("t", ["de", "sw"], warehouse=root, **SEARCH)
        train(tmp_path, [callback], ["de", "de_test", "test_sw"], scores, epochs > 1, num_train_epochs=epochs)
    curves = """SELECT language, split, list(value ORDER BY epoch) FROM scores
                WHERE metric = 'accuracy' AND config = 'fast' GROUP BY ALL ORDER BY ALL"""
    assert query(root, curves) == [
        ("de", "dev", [0, 3, 6]),
        ("de", "test", [1, 4, 7]),
        ("sw", "test", [2, 5, 8]),
    ]
    assert query(root, "SELECT epoch FROM scores WHERE split = 'train' ORDER BY 1") == [
        (1,),
        (1,),
        (2,),
        (2,),
    ]
    assert query(root, "SELECT DISTINCT epoch, name FROM checkpoint_names ORDER BY 1") == [
        (epoch, str(tmp_path / f"checkpoint-{epoch}")) for epoch in (1, 2)
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_record_one_run_with_the_scores_of_both(root, tmp_path):
    pytest.importorskip("transformers")
    pytest.importorskip("pytorch_lightning")
    shared = {
        "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0", "GLOO_SOCKET_IFNAME": "lo", "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2", "REPLAY_WAREHOUSE": str(root),
    }  # fmt: skip
    command = [sys.executable, Path(__file__).with_name("two_processes.py"), tmp_path]
    environments = [os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]
    processes = [
        subprocess.Popen(command, env=environment, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
        for environment in environments
    ]
    try:
        messages = [process.communicate(timeout=180)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0], messages
    scores = "SELECT list(value) FROM scores WHERE task = '{}' AND split = 'dev' AND metric = '{}'"
    assert query(root, scores.format("lightning", "loss")) == [([3, 3],)]
    assert query(root, scores.format("transformers", "error")) == [([3, 3],)]
    assert query(root, "SELECT status FROM runs") == [("complete",)] * 2
    assert len(query(root, "FROM checkpoints")) == 2
    assert messages[0].count("dev error differs between processes") == 1


@pytest.mark.parametrize("ours_first", [True, False])
def test_lightning_stores_the_averaged_weights_that_were_validated(cli, root, tmp_path, ours_first):
    lightning = pytest.importorskip("lightning.pytorch")
    from safetensors.numpy import load_file

    from warehouse.callbacks.lightning import ReplayCallback

    class Falling(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(1))

        def training_step(self, batch):
            return self.weight.sum() ** 2

        def validation_step(self, batch):
            self.log("val_loss", self.weight.sum())

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    callbacks = [
        ReplayCallback("t", "a", weights=True, warehouse=root),
        lightning.callbacks.EMAWeightAveraging(decay=0.9),
    ]
    loader = torch.utils.data.DataLoader(torch.zeros(8))
    lightning.Trainer(
        max_epochs=2, callbacks=callbacks if ours_first else callbacks[::-1], accelerator="cpu", logger=False,
        enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False,
    ).fit(Falling(), loader, loader)  # fmt: skip
    losses = dict(curve(root, "dev", "loss"))
    for epoch in (0, 1):
        assert losses[epoch] > 2 * 0.8 ** (8 * epoch + 8), "the average must lag behind for this test"
    for policy, epoch in [("last", 1), ("fixed:0", 0)]:
        folder = tmp_path / str(epoch)
        cli("checkout", policy, "--language", "a", "--metric", "dev/loss", "-o", folder)
        assert load_file(folder / "model.safetensors")["weight"] == pytest.approx(losses[epoch])
