"""What each tool's log leaves open, and its reader must settle."""

import json
import math
import sqlite3
from contextlib import closing

import pytest

from warehouse import import_logs
from warehouse.errors import ReplayError

from ..helpers import curve, query, write


@pytest.fixture
def load(root, tmp_path):
    def load(files, **options):
        for name, content in files.items():
            write(tmp_path / "logs" / name, content)
        import_logs(tmp_path / "logs", warehouse=root, **options)

    return load


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def runs(root):
    return query(root, "SELECT language, seed, config FROM runs ORDER BY ALL")


def sets(*names):
    return {"evals_result.json": json.dumps({name: {"auc": [n, n + 0.5]} for n, name in enumerate(names)})}


TUNED = {"time_this_iter_s": 1.0, "done": False}
CHART = '"Step","a - val_acc","a - val_acc__MIN","a - val_acc__MAX"\n'


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({"history.json": '{"loss": [3, 2, 1, 1], "val_loss": [2, 1]}'}, "--map 'loss=ignore'"),
        (sets("valid_0", "valid_1"), "--map valid_0=dev"),
        (sets("validation_0", "validation_1", "validation_2"), "--map validation_1=dev"),
        ({"t/result.json": lines({"loss": 1, "training_iteration": 1, **TUNED})}, "--map loss=dev_loss"),
        ({"wandb_export.csv": CHART + '"0","0.5","0.4","0.6"\n'}, "grouping off"),
        ({"wandb_export.csv": '"Name","epoch","val_acc"\n"a","3","0.5"\n"b","4","0.6"\n'}, "table of runs"),
        ({"1/a/meta.yaml": "experiment_id: '1'\nrun_id: a\nstart_time: noon\n"}, "start_time noon"),
        ({"train.log": "Step 50/ 90; acc: 1;\n" + "Validation accuracy: 3\n" * 2}, "whole log"),
    ],
)
def test_an_ambiguous_log_is_refused_with_what_to_do(files, advice, load):
    with pytest.raises(ReplayError, match=advice):
        load(files)


def test_the_advised_map_names_a_boosters_dev_set(load, root):
    load(sets("valid_0", "valid_1"), mapping={"valid_0": "dev", "valid_1": "test"})
    assert (curve(root, "dev", "auc"), curve(root, "test", "auc")) == ([(1, 0), (2, 0.5)], [(1, 1), (2, 1.5)])


def test_fairseqs_first_subset_is_dev_and_validations_within_an_epoch_count_in_updates(load, root):
    log = "".join(
        f"| epoch 001 | valid on '{subset}' subset | loss {loss} | num_updates {step} | best_loss 1\r\n"
        for step, *losses in [(50, 4, 6), (100, 3, 5)]
        for subset, loss in zip(["dev_other", "dev_clean"], losses, strict=True)
    )
    load({"train.log": log})
    assert curve(root, "dev", "loss") == [(50, 4), (100, 3)]
    assert curve(root, "dev_clean", "loss") == [(50, 6), (100, 5)]
    assert curve(root, "dev", "best_loss") == []


@pytest.mark.parametrize("copied", [{2}, {1, 2, 3}])
@pytest.mark.parametrize(
    "entry",
    [
        "epoch {0} | valid on 'valid' subset | accuracy {0}.5 | num_updates {0}0\n",
        "Step {0}/ 3; acc: 1;\nValidation accuracy: {0}.5\n",
    ],
)
def test_a_console_log_copied_from_a_web_page_keeps_every_score(entry, copied, load, root):
    spaced = (entry.format(n).replace(" ", "\N{NO-BREAK SPACE}" if n in copied else " ") for n in (1, 2, 3))
    load({"train.log": "".join(spaced)})
    assert curve(root) == [(1, 1.5), (2, 2.5), (3, 3.5)]


def test_mmcv_by_iteration_places_a_validation_by_the_training_before_it(load, root):
    rows = [
        row
        for epoch, step in [(7, 200), (13, 400)]
        for row in (
            {"mode": "train", "epoch": epoch, "iter": step, "loss": 1},
            {"mode": "val", "epoch": epoch, "iter": 64, "mIoU": step / 1000},
        )
    ]
    load({"None.log.json": lines({}, *rows)})
    assert curve(root, "dev", "miou") == [(200, 0.2), (400, 0.4)]


@pytest.mark.parametrize("logged", [(200, 400), (0, 0)])
def test_mmengine_by_iteration(logged, load, root):
    rows = [
        row
        for step, at in zip((200, 400), logged, strict=True)
        for row in ({"lr": 0.1, "loss": 1, "iter": step, "step": step}, {"mIoU": step / 10, "step": at})
    ]
    load({"a/vis_data/scalars.json": lines(*rows), "a/vis_data/20231114_221320.json": lines(*rows)})
    assert curve(root, "dev", "miou") == [(200, 20), (400, 40)]


def test_a_chart_as_a_spreadsheet_saves_it_with_seeds_in_its_names(load, root):
    chart = "Results\r\nepoch;lstm-seed1 - val_acc;lstm-seed2 - val_acc\r\n1;0,5;0,25\r\n;;\r\n2;0,75;\r\n"
    load({"wandb_export_2023.csv": chart})
    assert [run[1:] for run in runs(root)] == [(1, "lstm"), (2, "lstm")]
    assert sorted(curve(root)) == [(1, 0.25), (1, 0.5), (2, 0.75)]


def test_trials_of_one_setting_are_seeds(load, root):
    results = {
        f"basque/fit_{trial}/result.json": lines(
            *(
                {"val_acc": trial + n / 4, "training_iteration": n, "config": {"lr": 0.1}, **TUNED}
                for n in (1, 2)
            )
        )
        for trial in (0, 1)
    }
    load(results)
    assert runs(root) == [("basque", 0, ""), ("basque", 1, "")]


def test_mlflows_scores_after_training_stay_out_of_the_curve(load, root):
    metrics = {
        "eval_loss": "1 0.5 10\n2 0.75 20\n4 0.5 20\n",
        "loss": "1 2 10\n2 1 20\n",
        "train_runtime": "3 9 20\n",
        "train_loss": "3 1.5 20\n",
    }
    files = {f"1/ab/metrics/{name}": text for name, text in metrics.items()}
    load(files | {"1/ab/meta.yaml": "experiment_id: '1'\nrun_id: ab\n"})
    assert curve(root, "dev", "loss") == [(10, 0.5), (20, 0.75)]
    assert curve(root, "final_dev", "loss") == [(20, 0.5)]
    assert curve(root, "train", "loss") == [(10, 2), (20, 1)]


def test_mlflows_database_holds_a_search(load, root, tmp_path):
    with closing(sqlite3.connect(write(tmp_path / "logs/mlflow.db", ""))) as db:
        db.executescript(
            """CREATE TABLE latest_metrics (key);
            CREATE TABLE experiments AS SELECT 1 experiment_id, 'tagging' name, 'active' lifecycle_stage;
            CREATE TABLE runs (run_uuid, name, status, start_time, lifecycle_stage, experiment_id);
            INSERT INTO runs VALUES ('a', 'wren', 'FINISHED', 1, 'active', 1),
                ('b', 'moth', 'FINISHED', 2, 'active', 1), ('c', 'otter', 'FINISHED', 3, 'deleted', 1);
            CREATE TABLE params AS SELECT run_uuid, 'lr' key, '0.' || start_time value FROM runs
                UNION SELECT run_uuid, 'lang', 'eu' FROM runs;
            CREATE TABLE metrics AS
                SELECT run_uuid, 'val_acc' key, 1 timestamp, 0 step, start_time value, 0 is_nan FROM runs
                UNION SELECT run_uuid, 'val_acc', 2, 1, 0, 1 FROM runs;"""
        )
    load({})
    assert runs(root) == [("eu", 0, "lr=0.1"), ("eu", 0, "lr=0.2")]
    assert [math.isnan(value) for _, value in curve(root)] == [False, False, True, True]


def mlflow_run(id, started, steps, **params):
    meta = f"experiment_id: '1'\nrun_id: {id}\nrun_name: fit\nstart_time: {started}\n"
    scores = "".join(f"{started} {started + step / 8} {step}\n" for step in steps)
    files = {"meta.yaml": meta, "metrics/val_acc": scores}
    files |= {f"params/{name}": str(value) for name, value in params.items()}
    return {f"1/{id}/{name}": text for name, text in files.items()}


def test_an_mlflow_run_is_joined_to_the_one_that_it_resumes(load, root, caplog):
    start = mlflow_run("c", 1, [0, 1, 2], seed=7, epochs=3)
    other = mlflow_run("b", 2, [0, 1], seed=8, epochs=3)
    load(start | other | mlflow_run("a", 3, [2, 3], seed=7, epochs=4))
    assert runs(root) == [("default", 7, ""), ("default", 8, "")]
    assert sorted(curve(root)) == [(0, 1), (0, 2), (1, 1.125), (1, 2.125), (2, 3.25), (3, 3.375)]
    assert "fit-a (to fit-c)" in caplog.text


def test_a_failed_mlflow_run_is_no_seed_beside_its_rerun(load, root):
    failed = mlflow_run("a", 1, [0, 1], seed=7)
    failed["1/a/meta.yaml"] += "status: 4\n"
    load(failed | mlflow_run("b", 2, [0, 1, 2], seed=7))
    assert runs(root) == [("default", 7, "")]
    assert curve(root) == [(0, 2), (1, 2.125), (2, 2.25)]


def test_a_later_mlflow_run_takes_the_next_seed_whatever_its_id(load, root):
    load(mlflow_run("b", 1, [0, 1]))
    load(mlflow_run("a", 2, [0, 1]))
    assert runs(root) == [("default", 0, ""), ("default", 1, "")]


def test_a_resumed_trial_of_an_mlflow_search_is_one_config(load, root):
    trials = mlflow_run("a", 1, [0, 1], lr=1) | mlflow_run("b", 2, [0, 1], lr=2)
    load(trials | mlflow_run("c", 3, [2, 3], lr=1))
    assert runs(root) == [("default", 0, "lr=1"), ("default", 0, "lr=2")]
    assert len(curve(root)) == 6


def test_an_mlflow_run_that_may_resume_either_of_two_is_refused(load):
    with pytest.raises(ReplayError, match=r"fit-c resumes .* fit-a or of fit-b\. .*log_param"):
        load(mlflow_run("a", 1, [0, 1]) | mlflow_run("b", 2, [0, 1]) | mlflow_run("c", 3, [2, 3]))


def test_an_mlflow_run_that_starts_late_and_resumes_none_is_named(load, root, caplog):
    load(mlflow_run("a", 1, [0, 1], seed=1) | mlflow_run("b", 2, [2, 3], seed=2))
    assert len(runs(root)) == 2
    assert "starts late" in caplog.text
