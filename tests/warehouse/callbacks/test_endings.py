"""What the recorder and the callbacks tell of how a run was trained, under the real libraries."""

import datetime

import ml_dtypes
import numpy as np
import pytest

from replay.checkpoints.combining.sources import RunWeights
from warehouse import Recorder, import_logs
from warehouse.errors import NoWeights, ReplayError
from warehouse.keys import RunKey
from warehouse.storage.journals.run_log import RunHistory
from warehouse.storage.layout import run_folder

from ..helpers import curve, query
from ..importers.test_endings import facts

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")
ALL = ("ended_by", "budget", "schedule", "kept_by")


def test_the_recorder_takes_the_facts(root):
    with Recorder("t", "a", warehouse=root, budget=2, schedule=2, kept_by="f1") as run:
        run.record(1, dev={"f1": 0.5})
        run.state(ended_by="dev rule")
        with pytest.raises(ReplayError, match="dev rule"):
            run.state(ended_by="patience")
    assert facts(root, *ALL) == [("complete", "dev rule", 2, 2, "f1")]
    started = facts(root, "started")
    for epoch, expected in [(1, ("dev rule", 2)), (2, ("budget", 2)), (3, (None, None))]:
        with Recorder("t", "a", warehouse=root, resume=True) as run:
            run.record(epoch, test={"f1": 0.5})
        assert facts(root, "ended_by", "budget") == [("complete", *expected)]
    assert facts(root, "started") == started


def test_narrow_numbers_and_extra_state(root, tmp_path):
    from safetensors.torch import save_file

    eighths = torch.tensor([0.5, 448]).to(torch.float8_e4m3fn)
    weights = {"a": np.array([0.5, 448], ml_dtypes.bfloat16), "b": eighths, "c._extra_state": {"n": 1}}
    with Recorder("t", "a", warehouse=root) as run:
        run.record(1, weights=weights)
    folder = run_folder(root, RunKey("t", "a", 0, "main"))
    save_file({"b": eighths}, tmp_path / "m.safetensors")
    source = RunWeights(folder, RunHistory.read(folder).frames, {2: str(tmp_path / "m.safetensors")})
    assert {name: list(array) for name, array, _ in source.tensors(1)} == {"a": [0.5, 448], "b": [0.5, 448]}
    with pytest.raises(NoWeights, match="quantised"):
        list(source.tensors(2))


def test_lightning(root, tmp_path):
    lightning = pytest.importorskip("lightning.pytorch")
    from warehouse.callbacks.lightning import ReplayCallback

    class Worsening(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.height = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, batch):
            return self.height**2

        def validation_step(self, batch):
            self.log("val_loss", float(self.global_step))

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
            return [optimizer], [torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 4)]

    rows = torch.utils.data.DataLoader(torch.ones(2))
    for language, stoppers, interval in [
        ("a", [lightning.callbacks.EarlyStopping("val_loss", patience=2)], 1.0),
        ("b", [], datetime.timedelta(microseconds=1)),
    ]:
        lightning.Trainer(
            max_epochs=4, callbacks=[ReplayCallback(language, language, warehouse=root), *stoppers],
            val_check_interval=interval, accelerator="cpu", logger=False, default_root_dir=tmp_path,
            enable_progress_bar=False, enable_model_summary=False,
        ).fit(Worsening(), rows, rows)  # fmt: skip
    assert facts(root, *ALL) == [("complete", "dev rule", 3, 4, "loss"), ("complete", "budget", 8, 8, None)]


@pytest.fixture
def trainer(root, tmp_path):
    transformers = pytest.importorskip("transformers")
    from warehouse.callbacks.transformers import ReplayCallback

    def trainer(name, *callbacks, **options):
        config = transformers.BertConfig(
            vocab_size=8, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4
        )
        rows = [{"input_ids": [n, n], "labels": n % 2} for n in range(8)]
        arguments = transformers.TrainingArguments(
            str(tmp_path / "out" / name), num_train_epochs=3, eval_strategy="epoch", save_strategy="epoch",
            logging_strategy="epoch", per_device_train_batch_size=2, use_cpu=True, disable_tqdm=True,
            **options,
        )  # fmt: skip
        falling = iter(range(100, 0, -1))
        return transformers.Trainer(
            model_init=lambda: transformers.BertForSequenceClassification(config), args=arguments,
            train_dataset=rows, eval_dataset=rows[:2], compute_metrics=lambda _: {"f1": next(falling) / 100},
            callbacks=[ReplayCallback("t", name, warehouse=root), *callbacks],
        )  # fmt: skip

    return trainer


def test_transformers_callback_state_and_events_agree(trainer, root, tmp_path):
    from transformers import EarlyStoppingCallback, TrainerCallback
    from transformers.trainer_jit_checkpoint import JITCheckpointCallback

    pytest.importorskip("tensorboard")

    class Preempts(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            if state.global_step == 9:  # What SIGTERM does, once its grace period is over.
                [jit] = [one for one in cut.callback_handler.callbacks if type(one) is JITCheckpointCallback]
                jit.jit_manager.is_checkpoint_requested = True

    options = {"metric_for_best_model": "f1", "report_to": ["tensorboard"]}
    cut = trainer("c", Preempts(), enable_jit_checkpoint=True, **options)
    for one in (trainer("a", **options), trainer("b", EarlyStoppingCallback(1), **options), cut):
        one.train()
        one.save_state()
    expected = [("complete", "budget", "f1"), ("complete", "dev rule", "f1"), ("interrupted", None, "f1")]
    assert facts(root, "ended_by", "kept_by") == expected
    assert facts(root, "budget", "schedule") == [(status, 3, 3) for status, *_ in expected]
    assert [epoch for epoch, _ in curve(root, metric="f1")] == [1, 1, 1, 2, 2, 2, 3]
    for number, pattern in enumerate(["", "*/trainer_state.json", "*/runs"]):
        import_logs(tmp_path / "out" / pattern, warehouse=tmp_path / str(number))
        assert facts(tmp_path / str(number), "ended_by", "kept_by") == expected


def test_a_searchs_trials_are_configs(trainer, root, tmp_path):
    pytest.importorskip("optuna")
    trainer("a", report_to=[]).hyperparameter_search(
        lambda trial: {"learning_rate": trial.suggest_categorical("learning_rate", [0.5])}, n_trials=2
    )
    names = "SELECT config, name FROM run_index NATURAL JOIN checkpoint_names WHERE epoch = 1 ORDER BY ALL"
    assert query(root, names) == [
        ("learning_rate=0.5", str(tmp_path / "out/a/run-0/checkpoint-4")),
        ("learning_rate=0.5,draw=2", str(tmp_path / "out/a/run-1/checkpoint-4")),
    ]
