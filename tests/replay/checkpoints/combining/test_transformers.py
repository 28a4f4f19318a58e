"""Real transformers models, averaged from the folders that their Trainer wrote."""

import copy
import shlex
from pathlib import Path

import pytest
import safetensors.torch
import torch

import replay
from replay import ReplayError

from ....docs import blocks

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore")
KIND = transformers.AutoModelForImageClassification
SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
STEPS = (1, 2, 3)


@pytest.fixture
def train(cli, tmp_path, monkeypatch, device):
    """Trains a ViT, which saves most tensors under other names than it has, and imports the run."""
    monkeypatch.chdir(tmp_path)

    def run(how, **options):
        torch.manual_seed(0)
        config = transformers.ViTConfig(image_size=4, patch_size=2, initializer_range=0.3, **SIZES)
        KIND.from_config(config).save_pretrained("base")
        model = KIND.from_pretrained("base")
        if how == "lora":
            peft = pytest.importorskip("peft")
            adapter = peft.LoraConfig(
                r=2, target_modules=["q_proj", "v_proj"], modules_to_save=["classifier"]
            )
            model = peft.get_peft_model(model, adapter)
        elif how == "head":
            model.base_model.requires_grad_(False)
        rows = [{"pixel_values": torch.randn(3, 4, 4) + n % 2, "labels": n % 2} for n in range(8)]
        datasets = {"dev": rows[:5], "test": rows[3:]}
        arguments = transformers.TrainingArguments(
            "out", num_train_epochs=3, eval_strategy="epoch", save_strategy="epoch", learning_rate=0.05,
            use_cpu=device == "cpu", report_to=[], disable_tqdm=True, **options,
        )  # fmt: skip
        trainer = transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=datasets)
        trainer.train()
        if how == "full":  # As transformers saves a large model.
            Path("out/checkpoint-3/model.safetensors").unlink()
            model.save_pretrained("out/checkpoint-3", max_shard_size="2KB")
            assert Path("out/checkpoint-3/model.safetensors.index.json").exists()
        cli("import", "out", "--task", "tagging", "--language", "basque")
        return {"trainer": trainer, "datasets": datasets}

    return run


def load(folder):
    if not Path(folder, "adapter_config.json").exists():
        model, info = KIND.from_pretrained(folder, output_loading_info=True)
        assert not any(info.values())
        return model
    adapted = pytest.importorskip("peft").PeftModel.from_pretrained(KIND.from_pretrained("base"), folder)
    return adapted.merge_and_unload()


def checked_out_loss(cli, datasets):
    """Also holds the checkout to the mean of the members, as their own library loads and merges them."""
    cli("checkout", "average:3", "--language", "basque", "--metric", "loss", "-o", "mean")
    mean, members = load("mean"), [load(f"out/checkpoint-{step}").state_dict() for step in STEPS]
    for name, weight in mean.state_dict().items():
        torch.testing.assert_close(weight, torch.stack([member[name] for member in members]).mean(0))
    return mean(**transformers.default_data_collator(datasets["test"])).loss.item()


@pytest.mark.parametrize(
    ("how", "files"),
    [
        ("full", {"config.json", "model.safetensors"}),
        ("lora", {"README.md", "adapter_config.json", "adapter_model.safetensors"}),
    ],
)
def test_a_trainer_scores_what_from_pretrained_loads(cli, root, train, how, files):
    scope = train(how)
    saved = safetensors.torch.load_file(next(Path("out/checkpoint-1").glob("*.safetensors")))
    assert saved.keys() - scope["trainer"].model.state_dict().keys(), "the names must differ for this test"
    trainer, options = scope["trainer"], {"metric": "loss", "warehouse": root}
    trainer.eval_dataset = scope["datasets"] | {"test": scope["datasets"]["dev"]}
    with pytest.raises(ReplayError, match="does not give back the recorded test loss"):
        replay.score(trainer, "average:3", **options)
    trainer.eval_dataset, before = (
        scope["datasets"],
        copy.deepcopy((trainer.model.state_dict(), trainer.state)),
    )

    mean, last = replay.score(trainer, "average:3", "last", **options)["test"]
    torch.testing.assert_close(trainer.model.state_dict(), before[0], atol=0, rtol=0)
    assert trainer.state == before[1]
    assert mean == pytest.approx(checked_out_loss(cli, scope["datasets"]), abs=1e-6)
    assert mean != pytest.approx(last, abs=1e-3)
    readme = "replay-README.md" if "README.md" in files else "README.md"
    assert {path.name for path in Path("mean").iterdir()} == {*files, readme, "settings.json"}


@pytest.mark.cuda
@pytest.mark.parametrize("device", ["cuda"])
@pytest.mark.parametrize("how", ["full", "lora"])
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_trainer_with_mixed_precision_scores_an_average(cli, root, train, how, precision):
    trainer, datasets = train(how, **{precision: True}).values()
    [test] = replay.score(trainer, "average:3", warehouse=root, metric="loss")["test"]
    assert test == pytest.approx(checked_out_loss(cli, datasets), abs=0.02)


@pytest.mark.parametrize("how", ["full", "lora", "head"])
def test_loading_without_strict_is_refused_where_it_skips_trained_tensors(cli, root, train, how):
    trainer, datasets = train(how).values()
    original = torch.nn.Module.load_state_dict

    def evaluate(weights, split, run):
        tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
        trainer.model.load_state_dict(tensors, strict=False)
        return {"loss": trainer.evaluate(datasets[split])["eval_loss"]}

    if how == "head":  # What is skipped was frozen.
        [test] = replay.score(evaluate, "average:3", warehouse=root, metric="loss")["test"]
        assert test == pytest.approx(checked_out_loss(cli, datasets), abs=1e-6)
    else:
        with pytest.raises(ReplayError, match=r"skips \d+ of the trained tensors.*weights.folder"):
            replay.score(evaluate, "average:3", warehouse=root, metric="loss")
        assert replay.pick("average:3", warehouse=root, metric="loss")["status"].item() == "unscored"
    assert torch.nn.Module.load_state_dict is original


def test_the_manuals_page_ships_what_it_scored(cli, root, tmp_path, monkeypatch):
    pytest.importorskip("peft")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REPLAY_WAREHOUSE", str(root))
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=20, initializer_range=0.3, **SIZES)
    transformers.BertModel(config).save_pretrained("base")
    rows = [{"input_ids": ids.tolist(), "labels": int(ids[0] < 10)} for ids in torch.randint(20, (72, 3))]
    scope = {"base": "base", "tokenizer": None, "train": rows[:16], "dev": rows[16:32], "test": rows[32:]}
    *steps, (_, _, adapting) = blocks("finetuning.md")
    exec(adapting, scope)
    for _, language, text in steps:
        if language == "sh":
            cli(*shlex.split(text)[1:])
        else:
            text = text.replace("(5e-5, 1e-4)", "(0.01, 0.03)").replace("(1, 2, 3)", "(1, 2)")
            exec(text.replace("(new_model(),", "(with_lora(new_model()),"), scope)

    def right(model):
        batch = transformers.default_data_collator(scope["test"])
        return (model(batch["input_ids"]).logits.argmax(-1) == batch["labels"]).float().mean().item()

    assert right(scope["model"]) == pytest.approx(scope["picks"]["test"][0])
    assert scope["table"]["test"].null_count() == 0
    assert scope["table"]["over"].to_list() == [None, "examples", "examples"]
    [(recorded,)] = replay.sql(
        """SELECT avg(correct::INT) FROM predictions
           WHERE (split, seed, config, epoch) = ('test', 2, 'lr=0.03', 3) AND len(probabilities) = 2"""
    ).rows()
    assert recorded == pytest.approx(right(scope["trainer"].model.eval()))


def test_batch_norm_is_recomputed_for_an_average(cli, root, tmp_path, monkeypatch, device):
    from warehouse.callbacks.batch_norm import recompute_batch_norm
    from warehouse.callbacks.transformers import ReplayCallback

    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    model = KIND.from_config(transformers.ResNetConfig(embedding_size=2, hidden_sizes=[4], depths=[1]))
    rows = [{"pixel_values": torch.randn(3, 8, 8) + n % 2, "labels": n % 2} for n in range(8)]
    arguments = transformers.TrainingArguments(
        "out", num_train_epochs=2, eval_strategy="epoch", save_strategy="epoch", learning_rate=0.05,
        use_cpu=device == "cpu", report_to=[], disable_tqdm=True,
    )  # fmt: skip
    callbacks = [ReplayCallback("t", "a", warehouse=root)]
    trainer = transformers.Trainer(
        model, arguments, train_dataset=rows, eval_dataset=rows, callbacks=callbacks
    )
    trainer.train()
    [scored] = replay.score(trainer, "average:2", warehouse=root, metric="loss")["dev"]
    cli("checkout", "average:2", "--language", "a", "--metric", "loss", "-o", "mean")
    mean, batch = load("mean"), transformers.default_data_collator(rows)
    assert scored != pytest.approx(mean(**batch).loss.item(), abs=1e-3)
    theirs = copy.deepcopy(mean)
    torch.optim.swa_utils.update_bn([batch["pixel_values"]], theirs)
    recompute_batch_norm(mean, trainer)
    torch.testing.assert_close(mean.cpu().state_dict(), theirs.state_dict())
    assert scored == pytest.approx(mean(**batch).loss.item(), abs=1e-5)
