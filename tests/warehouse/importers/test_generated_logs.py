"""What each library's logs must become. These need no outside files, and use only the public API."""

import json

import pytest

import replay

from ..helpers import write
from . import generated_logs as logs
from .generated_logs import DEV, DEV_LOSS, LOSS, OTHER, OUTSIDE, TEST

FROM_0, FROM_1 = range(4), range(1, 5)
STEPS = range(300, 1201, 300)
TWO_LOADERS = "val_acc/dataloader_idx_0,val_acc/dataloader_idx_1"

# Case -> its files, how its evaluations are numbered, and the curves of its one run by split and metric.
# The first curve is selected on, and is best at its third evaluation.
ONE_RUN = {
    "transformers output folder": (
        logs.trainer_output_folder, FROM_1, {"dev/accuracy": DEV, "train/loss": LOSS},
    ),
    "transformers evaluate after train": (logs.trainer_events, FROM_1, {"dev/accuracy": DEV}),
    "sentence-transformers": (
        logs.sentence_transformers, FROM_1,
        {"dev/sts_spearman_cosine": DEV, "test/sts_spearman_cosine": TEST},
    ),
    "Lightning resumed twice": (
        lambda: logs.lightning_csv(0, 0, DEV[:2]) | logs.lightning_csv(1, 2, DEV[2:])
        | logs.lightning_csv(2, 4, OTHER[2:]),
        range(6), {"dev/accuracy": DEV + OTHER[2:]},
    ),
    "Lightning with two loaders": (
        lambda: logs.lightning_csv(0, 0, DEV, TEST, names=TWO_LOADERS), FROM_0,
        {"dev/accuracy": DEV, "dataloader_idx_1/accuracy": TEST},
    ),
    "Lightning validate before fit": (
        lambda: logs.lightning_events(before=["val_acc"]), FROM_0, {"dev/accuracy": DEV},
    ),
    "Lightning validate after fit": (
        lambda: logs.lightning_events(after=["val_acc", "test_acc"]), FROM_0, {"dev/accuracy": DEV},
    ),
    "Keras evaluate after fit": (logs.keras_events, FROM_0, {"dev/accuracy": DEV, "train/loss": LOSS}),
    "Keras history as JSON": (
        lambda: {"history.json": json.dumps(logs.KERAS_HISTORY)}, FROM_0, {"dev/accuracy": DEV},
    ),
    "Keras history, indexed": (lambda: {"history.csv": logs.keras_csv("")}, FROM_0, {"dev/accuracy": DEV}),
    "Keras history, bare": (lambda: {"history.csv": logs.keras_csv()}, FROM_0, {"dev/accuracy": DEV}),
    "Keras training.log": (
        lambda: {"model/training.log": logs.keras_csv("epoch")}, FROM_0, {"dev/accuracy": DEV},
    ),
    "add_scalars": (logs.add_scalars, FROM_0, {"dev/loss": DEV_LOSS, "train/loss": LOSS}),
    "purge_step": (logs.purged_events, (80, 160, 280, 400), {"dev/accuracy": DEV}),
    "JoeyNMT with TensorBoard": (logs.joeynmt, STEPS, {"dev/bleu": DEV}),
    "fairseq as text": (logs.fairseq_text, FROM_1, {"dev/bleu": DEV, "train/loss": LOSS}),
    "fairseq under Hydra": (logs.fairseq_hydra, FROM_1, {"dev/wer": DEV_LOSS, "train/loss": LOSS}),
    "OpenNMT-py": (logs.opennmt, STEPS, {"dev/accuracy": DEV}),
    "old Flair": (logs.old_flair, FROM_0, {"dev/accuracy": DEV, "test/accuracy": TEST}),
    "mmcv": (logs.mmcv, FROM_1, {"dev/accuracy_top_1": DEV}),
    "mmengine": (logs.mmengine, FROM_1, {"dev/accuracy_top1": DEV, "train/loss": LOSS}),
    "fastai": (logs.fastai, FROM_0, {"dev/accuracy": DEV}),
    "Ultralytics": (logs.ultralytics, FROM_1, {"dev/map50": DEV}),
    "LightGBM": (
        lambda: logs.boosting("training", "valid_1", "binary_logloss"), FROM_1,
        {"dev/binary_logloss": DEV_LOSS, "train/binary_logloss": LOSS},
    ),
    "XGBoost": (
        lambda: logs.boosting("validation_0", "validation_1", "logloss"), FROM_1, {"dev/logloss": DEV_LOSS},
    ),
    "W&B with separate calls": (logs.wandb_separate_calls, FROM_1, {"dev/accuracy": DEV}),
    "stray files": (
        lambda: logs.plain_table()
        | {"run/cache.json": bytes(range(128, 256)), "run/settings.json": '{\n  // big\n  "size": 3,\n}\n'},
        FROM_1, {"dev/accuracy": DEV, "test/accuracy": TEST},
    ),
}  # fmt: skip

# Case -> its files, the number of the first evaluation, and the dev accuracy of each seed and config.
SEVERAL_RUNS = {
    "Lightning resumed and restarted": (
        lambda: logs.lightning_csv(0, 0, DEV[:2]) | logs.lightning_csv(1, 2, DEV[2:])
        | logs.lightning_csv(2, 0, OTHER),
        0, {(0, ""): DEV, (1, ""): OTHER},
    ),
    "Ray Tune": (
        lambda: logs.ray_trial(0, 0.3, DEV) | logs.ray_trial(1, 0.03, OTHER),
        1, {(0, "lr=0.3"): DEV, (0, "lr=0.03"): OTHER},
    ),
    "MLflow": (
        lambda: logs.mlflow_run(1, 0.3, DEV) | logs.mlflow_run(2, 0.03, OTHER),
        0, {(0, "lr=0.3"): DEV, (0, "lr=0.03"): OTHER},
    ),
    "W&B chart": (
        lambda: logs.wandb_chart(elk=DEV, fox=OTHER[:3], owl=TEST),
        0, {(0, "elk"): DEV, (0, "fox"): OTHER[:3], (0, "owl"): TEST},
    ),
}  # fmt: skip


@pytest.fixture
def load(root, tmp_path):
    """Imports a folder of these files, and returns (seed, config) -> split/metric -> epoch -> score."""

    def run(files, **options):
        for name, content in files.items():
            write(tmp_path / "logs" / name, content)
        replay.import_logs(tmp_path / "logs", warehouse=root, **options)
        stored = replay.sql("FROM runs NATURAL LEFT JOIN scores", root)
        assert stored.n_unique(["task", "language", "phase"]) == 1
        runs = {}
        for row in stored.iter_rows(named=True):
            curves = runs.setdefault((row["seed"], row["config"]), {})
            curves.setdefault(f"{row['split']}/{row['metric']}", {})[row["epoch"]] = row["value"]
        return runs

    return run


def picked(root, policy, **options):
    return replay.pick(policy, warehouse=root, **options).select("epoch", "dev", "test").rows()


@pytest.mark.parametrize("case", ONE_RUN)
def test_a_folder_of_one_run(case, load, root):
    files, epochs, expected = ONE_RUN[case]
    [curves] = load(files()).values()
    for name, scores in expected.items():
        assert curves[name] == dict(zip(epochs, scores, strict=True))
    assert not [name for name in curves if OUTSIDE in curves[name].values() and not name.startswith("final_")]

    name, dev = next(iter(expected.items()))
    metric = name.removeprefix("dev/")
    test = expected.get(f"test/{metric}", [None] * 4)
    assert picked(root, "devset", metric=metric) == [(epochs[2], dev[2], test[2])]


@pytest.mark.parametrize("case", SEVERAL_RUNS)
def test_a_folder_of_several_runs(case, load, root):
    files, first, expected = SEVERAL_RUNS[case]
    assert {run: curves["dev/accuracy"] for run, curves in load(files()).items()} == {
        run: dict(enumerate(scores, first)) for run, scores in expected.items()
    }
    best = [(first + scores.index(max(scores)), max(scores)) for scores in expected.values()]
    assert sorted(row[:2] for row in picked(root, "devset", each_config=True)) == sorted(best)


def test_a_mapped_mmengine_score_still_goes_by_epoch(load, root):
    load(logs.mmengine(), mapping={"accuracy/top1": "dev_accuracy"})
    assert picked(root, "devset") == [(3, DEV[2], None)]
    assert picked(root, "train-loss:threshold=1") == [(4, DEV[3], None)]


def test_two_calls_of_fit_in_one_file_are_kept_by_the_advised_option(load):
    rows = logs.numbered(OTHER, first=0) + logs.numbered(DEV, first=0)
    files = {"model/history.csv": logs.table("epoch,val_accuracy", rows)}
    with pytest.raises(replay.ReplayError, match="--restarts stages"):
        load(files)
    assert load(files, restarts="stages") == {(0, ""): {"dev/accuracy": dict(enumerate(OTHER + DEV))}}


def test_common_metrics_need_no_direction(load, root):
    higher = ("top1", "r2", "map", "mcc")
    lower = ("logloss", "mean_absolute_error", "word_error_rate", "error_rate")
    header = ",".join(["epoch", *(f"val_{name}" for name in higher + lower)])
    load({"metrics.csv": logs.table(header, logs.numbered(*[OTHER] * 8))})
    epochs = {name: picked(root, "devset", metric=name)[0][0] for name in higher + lower}
    assert epochs == dict.fromkeys(higher, 2) | dict.fromkeys(lower, 1)
