"""How a run ended, and what else a log tells of how it was trained."""

import json

import pytest

import replay
from warehouse import import_logs
from warehouse.database import opening
from warehouse.errors import ReplayError
from warehouse.run_facts import RunFacts

from ..helpers import curve, query, rebuilt, write
from . import generated_logs as made
from .generated_logs import DEV, DEV_LOSS, OUTSIDE


@pytest.fixture
def load(root, tmp_path):
    def load(files, **options):
        for name, content in files.items():
            write(tmp_path / "logs" / name, content)
        return import_logs(tmp_path / "logs", warehouse=root, **options)

    return load


def facts(root, *fields):
    rows = query(root, "SELECT status, provenance FROM run_index ORDER BY language, seed, config")
    found = [(status, RunFacts.of(json.loads(provenance))) for status, provenance in rows]
    return [(status, *(getattr(one, name) for name in fields or ["ended_by"])) for status, one in found]


def state(entries, epochs=4, folder="out", **more):
    scores = [{"accuracy": dev, "loss": loss} for dev, loss in zip(DEV, DEV_LOSS[::-1], strict=True)]
    history = made.trainer_history(scores)[:entries]
    for entry in history[::2]:
        entry["learning_rate"] = 1 / entry["epoch"] ** 2
    fields = {"global_step": history[-1]["step"], "max_steps": 70 * epochs, "num_train_epochs": epochs}
    return {f"{folder}/trainer_state.json": json.dumps(fields | {"log_history": history} | more)}


def test_a_log_short_of_its_budget_is_unfinished_until_it_grows(load, root, tmp_path, cli):
    (tmp_path / "logs/out/checkpoint-140").mkdir(parents=True)
    load(state(4))
    assert facts(root, "ended_by", "budget", "schedule") == [("interrupted", None, 4, 4)]
    assert replay.pick("devset", warehouse=root).select("epoch", "finished").rows() == [(2, False)]
    assert rebuilt(root)
    assert load(state(9)).updated and facts(root) == [("complete", "budget")]
    assert load(state(4)).unchanged and facts(root) == [("complete", "budget")]


def test_each_way_for_a_trainer_to_stop(load, root):
    told = {"TrainerControl": {"args": {"should_training_stop": True}}}
    load(
        state(9, 20, "a_totals")
        | state(6, 20, "b_told", stateful_callbacks=told)
        | state(5, 20, "c_told_between_evaluations", stateful_callbacks=told)
    )
    assert facts(root, "ended_by", "budget") == [("complete", "dev rule", 20)] * 2 + [
        ("interrupted", None, 20)
    ]


def test_a_stated_ending_stands_until_the_run_goes_on(load, root):
    load(state(4))
    assert load({}, ended="dev-rule").updated and load({}).unchanged
    assert facts(root) == [("complete", "dev rule")] and len(curve(root)) == 2
    load(state(6))
    assert facts(root) == [("interrupted", None)]
    with pytest.raises(ReplayError, match="budget, dev-rule"):
        load({}, ended="soon")


def test_importing_again_gives_an_earlier_import_its_facts(load, root):
    load(state(4))
    with opening.changing(root) as (db, _):
        db.execute(
            """UPDATE run_index SET status = 'complete', segment = NULL,
               provenance = json_object('imports', provenance->'imports', 'files', provenance->'files')"""
        )
    assert load({}).updated and facts(root, "budget") == [("interrupted", 4)]
    assert curve(root) == made.numbered(DEV[:2]) and load({}).unchanged


def test_devset_selects_by_what_the_library_kept(load, root, caplog):
    load(state(9, best_metric=DEV_LOSS[2]))
    with caplog.at_level("INFO"):
        assert replay.pick("devset", warehouse=root)["epoch"].to_list() == [2]
    assert "selecting on dev/loss" in caplog.text
    assert replay.pick("devset", metric="accuracy", warehouse=root)["epoch"].to_list() == [3]


def test_mlflow_gives_status_and_start_and_repeats_nothing(load, root):
    files = made.mlflow_run(1, 0.1, DEV) | made.mlflow_run(2, 0.2, made.OTHER)
    for name, text in files.items():
        if "/2e" in name:
            files[name] = text.replace("status: 3", "status: 4")
        elif "/metrics/" in name:  # No steps, and then `log_model`.
            files[name] = 2 * "".join(line[:-1] + "0\n" for line in text.splitlines())
    load(files)
    assert facts(root, "started") == [
        ("complete", "2024-04-01T19:43:20.000+00:00"),
        ("interrupted", "2024-04-01T19:53:20.000+00:00"),
    ]
    assert query(root, "SELECT max(epoch) FROM scores") == [(3,)]


def test_fairseq_names_its_metric_its_ending_and_a_millionth_update(load, root):
    said = ["fairseq_cli.train | {'optimization': {'max_epoch': 90, 'max_update': 0}}"]
    for epoch, bleu in made.numbered(DEV):
        updates = 1_200_372 + 500 * epoch
        said += [
            f"valid | epoch 001 | valid on 'valid' subset | loss 2 | bleu {bleu} | num_updates {updates:g}"
            " | best_bleu 1",
            f"Saved checkpoint checkpoint_1_{updates}.pt (epoch 1 @ {updates} updates, score 1)",
        ]
    load({"train.log": "\n".join(said)})
    assert facts(root, "kept_by") == [("interrupted", "bleu")]
    assert query(root, "SELECT min(epoch), count(*) FROM checkpoint_names") == [(1_200_872, 4)]
    load({"train.log": "\n".join([*said, "early stop since valid performance hasn't improved"])})
    assert facts(root) == [("complete", "dev rule")]


def detector(rows):
    names = ["train/box_loss", "train/cls_loss", "metrics/mAP50(B)", "metrics/mAP50-95(B)"]
    names += ["val/box_loss", "val/cls_loss"]
    return names, made.table(",".join(["epoch", *names]), ((n, 1, 1, *row) for n, row in enumerate(rows, 1)))


def test_ultralytics_keeps_its_fitness_and_no_score_from_outside_training(load, root, caplog):
    pytest.importorskip("tensorboard")
    rows = [(0.25, 0.25, 2, 2), (0.875, 0.46875, 1, 1), (0.5, 0.5, 1, 1), (0.5, 0.25, 1, 1)]
    names, table = detector(rows)
    entries = [(n, dict(zip(names, (1, 1, *row), strict=True))) for n, row in enumerate(rows, 1)]
    best = [(5, dict.fromkeys(names[2:4], OUTSIDE))]
    load(
        {"a/results.csv": table, "a/args.yaml": "epochs: 50\npatience: 2\n"}
        | made.events("a", 0, entries + best)
        | {"b/results.csv": detector([(0, 0, 0, 0), rows[0]])[1], "b/args.yaml": "epochs: 2\nval: false\n"}
    )
    assert facts(root, "ended_by", "kept_by") == [
        ("complete", "budget", "fitness"),
        ("complete", "dev rule", "fitness"),
    ]
    assert replay.pick("devset", each_config=True, warehouse=root)["epoch"].to_list() == [2, 2]
    assert [epoch for epoch, _ in curve(root, metric="map50")] == [1, 2, 2, 3, 4]
    assert "languages" not in caplog.text


@pytest.mark.parametrize(
    ("names", "kept_by"),
    [
        ("train/ce_loss,metrics/mIoU,metrics/pixel_acc", "miou"),
        ("train/dlog_loss,metrics/delta1,metrics/silog", "delta1"),
    ],
)
def test_ultralytics_other_tasks(names, kept_by, load, root):
    load({"results.csv": made.table(f"epoch,{names}", made.numbered(made.LOSS, DEV, made.TEST))})
    assert replay.pick("devset", warehouse=root).select("epoch", "metric").rows() == [(3, f"dev/{kept_by}")]


def test_evaluate_after_training_stays_out_where_no_evaluation_was_due(load, root):
    pytest.importorskip("tensorboard")

    def evaluation(step, value):
        return step, {"eval/accuracy": value, "eval/samples_per_second": 1, "train/epoch": step / 100}

    training = [(10, {"train/loss": 1, "train/epoch": 0.1}), evaluation(100, DEV[0]), evaluation(200, DEV[1])]
    training.append(
        (250, {"train/train_runtime": 9, "train/train_samples_per_second": 1, "train/epoch": 2.5})
    )
    folder, after = "runs/Apr01_19-33-20_node", [evaluation(250, OUTSIDE)]
    load(
        made.events(folder, 0, training)
        | made.events(folder, 5, after)
        | made.events("runs/Apr01_19-53-20_node", 20, after)
    )
    assert curve(root) == made.numbered(DEV[:2])


def test_a_trial_that_diverged_keeps_its_length(load, root):
    rows = (
        {"val_accuracy": one, "training_iteration": n, "time_this_iter_s": 1}
        for n, one in made.numbered([0.5, "null"])
    )
    load({"tuning/trial/result.json": made.json_lines(rows)})
    assert str(curve(root)) == "[(1, 0.5), (2, nan)]"


def test_named_evaluators_pair_and_lists_are_mentioned(load, root):
    scores = [{"x-val_f1": dev, "x-test_f1": 0.5, "sequential_score": 0.5, "per_class": [1]} for dev in DEV]
    summary = load(made.trainer_state("out", made.trainer_history(scores)))
    found = query(root, "SELECT DISTINCT split, metric FROM scores WHERE split <> 'train' ORDER BY ALL")
    assert found == [("dev", "x_f1"), ("test", "x_f1")]
    assert "the lists in eval_per_class" in str(summary)


def test_more_tools_logs(load, root):
    allennlp = {
        f"a/metrics_epoch_{n}.json": json.dumps(
            {"epoch": n, "best_epoch": min(n, 2), "training_duration": "0:01:02", "validation_accuracy": dev}
            | {"validation_loss": made.LOSS[n], "best_validation_accuracy": 1}
        )
        for n, dev in enumerate(DEV)
    }
    speech = [
        f"epoch: {n}, lr: 1.00e-03 - train loss: 6.00 - valid ACC: {dev / 2}\n"
        for n, dev in made.numbered(DEV)
    ]
    load(
        allennlp | {"b/train_log.txt": "".join(speech) + f"Epoch loaded: 3 - test ACC: {OUTSIDE}\n"},
        task="epochs",
    )
    assert facts(root, "kept_by") == [("complete", "accuracy"), ("complete", None)]
    assert replay.pick("devset", warehouse=root).select("epoch", "dev").rows() == [
        (2, DEV[2]),
        (3, DEV[2] / 2),
    ]
    assert query(root, "SELECT split FROM scores WHERE value = ?", OUTSIDE) == [("final_test",)]


def test_logs_by_steps(load, root):
    marian = (f"[valid] Ep. 1 : Up. {n} : accuracy : {dev} : new best\n" for n, dev in made.numbered(DEV))
    metrics = "b/dvclive/plots/metrics"
    load(
        {
            "a/valid.log": "".join(marian),
            f"{metrics}/eval/acc.tsv": made.table("step\tacc", made.numbered(made.OTHER), "\t"),
            f"{metrics}/train/loss.tsv": made.table("step\ttrain/loss", made.numbered(made.LOSS), "\t"),
        }
    )
    assert replay.pick("devset", warehouse=root).select("epoch", "dev").rows() == [
        (3, DEV[2]),
        (2, made.OTHER[1]),
    ]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (
            {"a.csv": "epoch,loss,val_loss,val_acc\n1,2,3,4\nepoch,loss,val_acc,val_loss\n2,2,3,4\n"},
            "line 3: a second header",
        ),
        ({"wandb/run-a/run-a.wandb": ":W&B"}, "export a chart"),
    ],
)
def test_refusals_name_their_cause(files, cause, load):
    with pytest.raises(ReplayError, match=cause):
        load(files)


def test_a_file_managers_copy_is_no_further_run(load, root):
    whole, start = (made.table("epoch,val_acc", made.numbered(DEV[:end])) for end in (4, 2))
    load({"a/metrics.csv": whole, "a/metrics - Copy.csv": start, "a/metrics (1).csv": start})
    assert query(root, "SELECT language FROM runs") == [("a",)] and curve(root) == made.numbered(DEV)
