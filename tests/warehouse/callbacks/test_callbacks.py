"""The callbacks under the real libraries, against those libraries' own logs."""

import pytest

from warehouse import import_logs

from ...docs import documented_function
from ..helpers import curve, query

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(("interval", "positions"), [(1.0, [0, 1, 2]), (2, [2, 4, 6, 8, 10, 12])])
def test_lightning_records_dev_and_test_across_a_resume(
    interval, positions, root, tmp_path, monkeypatch, device
):
    lightning = pytest.importorskip("lightning.pytorch")
    from warehouse.callbacks.lightning import ReplayCallback

    seen = {}

    class Line(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.height = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, batch):
            loss = (self.height - batch.mean()) ** 2
            self.log("train_loss", loss, on_epoch=True)
            return loss

        def validation_step(self, batch, index, dataloader_idx):
            self.log("val_loss", batch.mean() - self.height)
            seen[self.current_epoch if interval == 1 else self.global_step] = self.height.item()
            chances = batch.new_tensor([[0.25, 0.75]])
            return {"predictions": chances, "references": [(index + dataloader_idx) % 2]}

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    train, dev, test = (torch.utils.data.DataLoader(torch.full([4], value)) for value in (1.0, 2.0, 3.0))
    checkpoint = None
    for epochs in (2, 3):
        callback = ReplayCallback(
            "t", "a", splits=("dev", "test"), weights=True, predictions=True, warehouse=root
        )
        trainer = lightning.Trainer(
            max_epochs=epochs, val_check_interval=interval, callbacks=[callback], accelerator=device,
            default_root_dir=tmp_path, logger=False, enable_progress_bar=False, enable_model_summary=False,
        )  # fmt: skip
        trainer.fit(Line(), train, [dev, test], ckpt_path=checkpoint)
        checkpoint = trainer.checkpoint_callback.best_model_path
    for split, level in (("dev", 2), ("test", 3)):
        assert curve(root, split, "loss") == [(at, pytest.approx(level - seen[at])) for at in positions]
    losses = [value for _, value in curve(root, "train", "loss")]
    assert len(losses) == 3 and losses[0] == pytest.approx(sum(0.64**step for step in range(4)) / 4)
    assert query(root, "SELECT status FROM runs") == [("complete",)]
    assert len(query(root, "FROM checkpoints")) == len(positions)
    said = query(root, "SELECT split, epoch, correct, probabilities FROM predictions ORDER BY 1, 2, example")
    assert said == [
        (split, at, bool((example + loader) % 2), [0.25, 0.75])
        for loader, split in enumerate(("dev", "test"))
        for at in positions
        for example in range(4)
    ]

    monkeypatch.setenv("REPLAY_WAREHOUSE", str(tmp_path / "documented"))
    fit = documented_function("recording.md", "fit_with_lightning")
    fit(Line(), train, dev, test, max_epochs=1, accelerator="cpu", default_root_dir=tmp_path, logger=False)
    assert curve(tmp_path / "documented", "test", "loss") == [(0, pytest.approx(2 + 0.8**4))]


@pytest.mark.parametrize("how", ["each step", "each epoch", "both", "own hook"])
def test_lightning_records_each_epochs_mean_training_loss(how, root, tmp_path, device):
    lightning = pytest.importorskip("lightning.pytorch")
    from warehouse.callbacks.lightning import ReplayCallback

    class Counter(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, batch):
            if how != "own hook":
                when = {"on_step": how != "each epoch", "on_epoch": how != "each step"}
                self.log("train_loss", 10 * self.current_epoch + batch.mean(), **when)
            return self.weight**2

        def on_train_epoch_end(self):
            if how == "own hook":
                self.log("train_loss", 10.0 * self.current_epoch + 3)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    lightning.Trainer(
        max_epochs=3, callbacks=[ReplayCallback("t", "a", warehouse=root)], accelerator=device, logger=False,
        default_root_dir=tmp_path, enable_progress_bar=False, enable_model_summary=False,
    ).fit(Counter(), torch.utils.data.DataLoader(torch.tensor([1.0, 2.0, 6.0])))  # fmt: skip
    assert curve(root, "train", "loss") == [(0, 3), (1, 13), (2, 23)]


def test_transformers_records_what_its_own_log_holds(root, tmp_path, monkeypatch, device):
    transformers = pytest.importorskip("transformers")
    from warehouse.callbacks.transformers import ReplayCallback

    config = transformers.BertConfig(
        vocab_size=8, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4
    )
    rows = [{"input_ids": [n, n], "labels": n % 2} for n in range(8)]
    arguments = transformers.TrainingArguments(
        str(tmp_path / "out"), num_train_epochs=2, eval_strategy="epoch", save_strategy="epoch",
        logging_strategy="epoch", per_device_train_batch_size=4, use_cpu=device == "cpu", disable_tqdm=True,
        report_to=[],
    )  # fmt: skip
    trainer = transformers.Trainer(
        transformers.BertForSequenceClassification(config),
        arguments,
        train_dataset=rows,
        eval_dataset={"dev": rows[:3], "test": rows[3:]},
        compute_metrics=lambda result: {
            "accuracy": (result.predictions.argmax(1) == result.label_ids).mean()
        },
        callbacks=[ReplayCallback("t", "a", warehouse=root)],
    )
    trainer.train()
    trainer.evaluate()
    trainer.save_state()
    imported = tmp_path / "imported"
    import_logs(tmp_path / "out", warehouse=imported)
    for series in (("dev", "accuracy"), ("test", "loss"), ("train", "loss")):
        assert curve(root, *series) == curve(imported, *series)
        assert [epoch for epoch, _ in curve(root, *series)] == [1, 2]
    names = "SELECT epoch, name FROM checkpoint_names ORDER BY 1"
    saved = [(epoch, str(tmp_path / "out" / f"checkpoint-{2 * epoch}")) for epoch in (1, 2)]
    assert query(root, names) == query(imported, names) == saved

    monkeypatch.setenv("REPLAY_WAREHOUSE", str(tmp_path / "documented"))
    documented_function("recording.md", "fit_with_transformers")(trainer.model, arguments, rows, rows, rows)
    assert len(curve(tmp_path / "documented", "test", "loss")) == 2
