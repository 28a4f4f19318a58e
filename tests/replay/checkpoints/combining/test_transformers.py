"""Real transformers models, averaged from the folders that their Trainer wrote."""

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
def train(cli, tmp_path, monkeypatch):
    """Trains a ViT, which saves most tensors under other names than it has, and imports the run."""
    monkeypatch.chdir(tmp_path)

    def run(how):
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
            use_cpu=True, report_to=[], disable_tqdm=True,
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
    return pytest.importorskip("peft").PeftModel.from_pretrained(KIND.from_pretrained("base"), folder)


def checked_out_loss(cli, datasets):
    """Also holds the checkout to the mean of the members, as their own library loads them."""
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
def test_the_manuals_recipe_scores_what_from_pretrained_loads(cli, train, how, files):
    scope = train(how)
    saved = safetensors.torch.load_file(next(Path("out/checkpoint-1").glob("*.safetensors")))
    assert saved.keys() - scope["trainer"].model.state_dict().keys(), "the names must differ for this test"
    [code] = [text for _, language, text in blocks("combining.md") if language == "python"]
    exec(code.replace('"average:5", "soup"', '"average:3", "last", metric="loss"'), scope)

    mean, last = scope["picks"]["test"]
    assert mean == pytest.approx(checked_out_loss(cli, scope["datasets"]), abs=1e-6)
    assert mean != pytest.approx(last, abs=1e-3)
    assert {path.name for path in Path("mean").iterdir()} == {*files, "settings.json"}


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
