"""Means of LoRA adapters, held to PEFT's own merging."""

import copy
import hashlib
import json

import numpy as np
import pytest
import safetensors.numpy

import replay
from replay.checkpoints.combining.averaging import average
from replay.checkpoints.combining.model_folder import contents, model_files
from replay.checkpoints.combining.sources import Held, RunWeights
from replay.engine.combination import AVERAGE, Combination
from warehouse import Recorder
from warehouse.errors import NoWeights
from warehouse.keys import RunKey
from warehouse.storage.files import stamp
from warehouse.storage.journals import combination_log, lines

pytestmark = pytest.mark.filterwarnings("ignore")


def test_the_mean_adapter_merges_to_the_mean_of_the_merged_models(tmp_path):
    torch, peft = pytest.importorskip("torch"), pytest.importorskip("peft")
    torch.manual_seed(0)
    layers = {
        "wide": torch.nn.Linear(30, 40), "few_out": torch.nn.Linear(20, 3), "few_in": torch.nn.Linear(3, 20),
        "conv": torch.nn.Conv2d(4, 20, 3), "words": torch.nn.Embedding(25, 20),
    }  # fmt: skip
    base = torch.nn.Sequential()
    for name, layer in layers.items():
        base.add_module(name, layer)

    def merged(folder):
        return peft.PeftModel.from_pretrained(copy.deepcopy(base), folder).merge_and_unload().state_dict()

    names = {}
    for number, own in enumerate(
        [
            {"r": 2},
            {"r": 4, "lora_alpha": 3, "use_rslora": True},
            {"r": 2, "rank_pattern": {"wide": 5}, "alpha_pattern": {"conv": 1}},
            {"r": 2, "use_dora": True},
            {"r": 2, "use_dora": True},
        ]
    ):
        config = peft.LoraConfig(target_modules=list(layers), init_lora_weights=False, **own)
        names[number] = str(tmp_path / str(number))
        peft.get_peft_model(copy.deepcopy(base), config).save_pretrained(names[number])

    source, mix = Held(RunWeights(tmp_path, {}, names)), Combination(AVERAGE, (0, 1, 2), (0.5, 1.0, 0.25))
    source.hold([1])
    (tmp_path / "mean").mkdir()
    for name, file in model_files(average(source, mix), mix, names).items():
        (tmp_path / "mean" / name).write_bytes(contents(file))
    members = [merged(names[number]) for number in mix.epochs]
    for name, weight in merged(tmp_path / "mean").items():
        expected = np.average([member[name] for member in members], axis=0, weights=mix.weights)
        np.testing.assert_allclose(weight, expected, atol=1e-5)
    assert json.loads((tmp_path / "mean/adapter_config.json").read_text())["r"] == 11
    with pytest.raises(NoWeights, match="DoRA"):
        average(source, Combination.mean_of([3, 4]))
    alone = safetensors.numpy.load_file(tmp_path / "1/adapter_model.safetensors")
    np.testing.assert_equal(average(source, Combination.mean_of([1])), alone)


def test_a_stored_score_of_the_mean_of_factors_stays_and_is_no_picks(root, tmp_path):
    key, both = RunKey("t", "a", 0, "main"), Combination.mean_of([1, 2])
    journal, noted = combination_log.journal_path(root, "t"), []
    with Recorder("t", "a", warehouse=root) as run:
        for epoch in both.epochs:
            (folder := tmp_path / str(epoch)).mkdir()
            factors = {f"m.lora_{side}.weight": np.full((1, 1), epoch, np.float32) for side in "AB"}
            safetensors.numpy.save_file(factors, file := folder / "adapter_model.safetensors")
            (folder / "adapter_config.json").write_text('{"peft_type": "LORA", "r": 1, "lora_alpha": 1}')
            run.record(epoch, test={"loss": epoch**2}, checkpoint=folder)
            hashes = [hashlib.sha256(file.read_bytes()).hexdigest()]
            files = [[str(file), stamp(file)]]
            noted.append(
                {"event": "fingerprint", "key": key, "epoch": epoch, "files": files, "hashes": hashes}
            )
    scores = [{"split": "test", "metric": "loss", "value": 1.5**2}]
    old = {"event": "combination", "key": key, "digest": both.digest, **both._asdict(), "scores": scores}
    journal.write_bytes(lines.encode(old | {"outcomes": [], "v": 2}))
    journal.with_name("fingerprints.journal").write_bytes(b"".join(map(lines.encode, noted)))

    def product(weights, split, run):
        return {"loss": (weights["m.lora_B.weight"] @ weights["m.lora_A.weight"]).item()}

    assert replay.pick("average:2", warehouse=root)["status"].item() == "unscored"
    assert replay.score(product, "average:2", warehouse=root)["test"].item() == (1 + 4) / 2
    query = "FROM combinations JOIN combination_scores USING (run_id, digest) WHERE method = 'factors'"
    assert replay.sql(query, root)["value"].item() == 1.5**2
