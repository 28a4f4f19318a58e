"""One of two processes that train together, with only `pytorch_lightning` to import."""
# ruff: noqa: E402

import gc
import os
import sys

gc.disable()  # It would search the libraries' objects again and again as they load.
sys.modules["lightning"] = None

import pytorch_lightning as lightning
import torch
import transformers

from warehouse.callbacks.lightning import ReplayCallback as LightningCallback
from warehouse.callbacks.transformers import ReplayCallback as TransformersCallback

folder, rank = sys.argv[1], int(os.environ["RANK"])
# They meet through a file, since torch's own server would listen on every interface.
torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", world_size=2, rank=rank)
values = [1.0, 2.0, 3.0, 6.0]


class Echo(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))

    def training_step(self, batch):
        return self.weight**2

    def validation_step(self, batch):
        self.log("val_loss", batch.mean(), sync_dist=True)
        self.log("val_error", batch.mean())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


loader = torch.utils.data.DataLoader(torch.tensor(values))
lightning.Trainer(
    max_epochs=2, accelerator="cpu", devices=2, strategy="ddp", logger=False, enable_checkpointing=False,
    callbacks=[LightningCallback("lightning", "a", weights=True)], enable_progress_bar=False,
).fit(Echo(), loader, loader)  # fmt: skip


class Identity(torch.nn.Linear):
    def forward(self, labels):
        return {"loss": self.weight.sum() + self.bias.sum(), "logits": labels}


rows = [{"labels": value} for value in values]
arguments = transformers.TrainingArguments(
    folder, num_train_epochs=2, eval_strategy="epoch", save_strategy="no", use_cpu=True, ddp_backend="gloo",
    per_device_eval_batch_size=1, disable_tqdm=True, report_to=[],
)  # fmt: skip
transformers.Trainer(
    Identity(1, 1),
    arguments,
    train_dataset=rows,
    eval_dataset=rows,
    compute_metrics=lambda result: {"error": result.predictions.mean()},
    callbacks=[TransformersCallback("transformers", "a")],
).train()
gc.freeze()  # And once more at exit.
