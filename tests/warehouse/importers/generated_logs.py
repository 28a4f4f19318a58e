"""Logs in the shapes that training libraries write. Each generator returns {path: content}."""

import io
import json

# Whole 64ths survive single precision, and no rounding hides a score that has gone astray.
DEV = [n / 64 for n in (23, 37, 47, 43)]  # best at the third evaluation
OTHER = [n / 64 for n in (19, 41, 35, 33)]  # best at the second
TEST = [n / 64 for n in (21, 34, 42, 45)]  # best at the last
LOSS = [n / 64 for n in (150, 101, 66, 51)]
DEV_LOSS = [n / 64 for n in (160, 111, 90, 97)]  # best at the third
OUTSIDE = 59 / 64  # scored outside training, and would win if it entered a curve


def table(header, rows, separator=","):
    return "".join(f"{line}\r\n" for line in [header, *(separator.join(map(str, row)) for row in rows)])


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def numbered(*curves, first=1):
    return [(number, *row) for number, row in enumerate(zip(*curves, strict=True), first)]


def events(folder, minute, entries=(), *, purge_step=None, tensors=False):
    """An event file opened at that minute. `entries` are (step, {tag: value})."""
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.summary.writer.record_writer import RecordWriter
    from tensorboard.util.tensor_util import make_tensor_proto

    opened = 1_712_000_000 + 60 * minute
    written = [Event(file_version="brain.Event:2")]
    if purge_step:
        written.append(Event(step=purge_step, session_log=SessionLog(status=SessionLog.START)))
    for step, scalars in entries:
        for tag, value in scalars.items():
            written.append(Event(step=step))
            held = {"tensor": make_tensor_proto(float(value))} if tensors else {"simple_value": value}
            written[-1].summary.value.add(tag=tag, **held)
    file = io.BytesIO()
    for number, event in enumerate(written):
        event.wall_time = opened + number / 10
        RecordWriter(file).write(event.SerializeToString())
    return {f"{folder}/events.out.tfevents.{opened}.node.7.{minute}": file.getvalue()}


def lightning_csv(version, first, *curves, names="val_acc"):
    """An epoch's dev scores and its training loss each have a row."""
    rows = []
    for epoch, *scores in numbered(*curves, first=first):
        step = 30 * epoch + 29
        rows += [(epoch, step, "", *scores), (epoch, step, 2 / (epoch + 1), *[""] * len(scores))]
    folder = f"lightning_logs/version_{version}"
    log = table(f"epoch,step,train_loss,{names}", rows)
    return {f"{folder}/metrics.csv": log, f"{folder}/hparams.yaml": "{}\n"}


def lightning_events(before=(), after=()):
    """`before` and `after` are what calls around `fit` logged, each to a file of its own."""
    fit = [
        (30 * epoch + 29, {name: value, "epoch": epoch})
        for epoch, dev, loss in numbered(DEV, LOSS, first=0)
        for name, value in (("val_acc", dev), ("train_loss", loss))
    ]
    calls = [[(0, {name: OUTSIDE, "epoch": 0})] for name in before]
    calls += [fit, *([(120, {name: OUTSIDE, "epoch": 4})] for name in after)]
    files = (events("lightning_logs/version_0", minute, call) for minute, call in enumerate(calls))
    return {path: content for file in files for path, content in file.items()}


def _trainer_entry(epoch, scores, prefix="eval"):
    scores = scores | {"runtime": 2.5, "samples_per_second": 80.0}
    return {f"{prefix}_{name}": value for name, value in scores.items()} | _trainer_place(epoch)


def _trainer_place(epoch):
    return {"epoch": float(epoch), "step": 70 * epoch}


def trainer_history(scores=None):
    """transformers' `log_history`, down to the totals that end it."""
    history = []
    for epoch, own, loss in numbered(scores or [{"accuracy": dev} for dev in DEV], LOSS):
        history += [{"loss": loss, "learning_rate": 3e-5} | _trainer_place(epoch), _trainer_entry(epoch, own)]
    totals = {"train_runtime": 95.0, "train_samples_per_second": 9.0, "train_loss": 1.5}
    return [*history, totals | _trainer_place(4)]


def trainer_state(folder, history):
    state = {"best_model_checkpoint": None, "global_step": history[-1]["step"], "log_history": history}
    return {f"{folder}/trainer_state.json": json.dumps(state, indent=2)}


def trainer_events():
    """Training, and then `evaluate()` and `predict()` at its last step."""

    def scalars(entry):
        tags = {
            name.replace("_", "/", 1) if name.startswith(("eval_", "test_")) else f"train/{name}": value
            for name, value in entry.items()
            if name != "step"
        }
        return entry["step"], tags

    folder = "out/runs/Apr01_19-33-20_node"
    after = [_trainer_entry(4, {"accuracy": OUTSIDE}, prefix) for prefix in ("eval", "test")]
    return events(folder, 0, map(scalars, trainer_history())) | events(folder, 9, map(scalars, after))


def trainer_output_folder():
    history = trainer_history()
    results = {prefix: _trainer_entry(4, {"accuracy": OUTSIDE}, prefix) for prefix in ("eval", "test")}
    results |= {"train": history[-1], "all": history[-1] | results["eval"] | results["test"]}
    return {
        **trainer_state("out/checkpoint-210", history[:6]),
        **trainer_state("out/checkpoint-280", history[:8]),
        **trainer_state("out", history),
        **trainer_events(),
        **{f"out/{name}_results.json": json.dumps(own, indent=2) for name, own in results.items()},
        "out/config.json": '{"model_type": "roberta"}',
    }


def sentence_transformers():
    """Its `sequential_score` is the last evaluator's, which here is the test set's."""
    scores = [
        {"sts-dev_spearman_cosine": dev, "sts-test_spearman_cosine": test, "sequential_score": test}
        for _, dev, test in numbered(DEV, TEST)
    ]
    return trainer_state("checkpoint-280", trainer_history(scores)[:-1])


KERAS_HISTORY = {"accuracy": TEST, "loss": LOSS, "val_accuracy": DEV, "val_loss": DEV_LOSS}


def keras_csv(index=None):
    """`index` heads a first column that counts from 0. With None there is no such column."""
    rows = [row[index is None :] for row in numbered(*KERAS_HISTORY.values(), first=0)]
    return table(",".join([index, *KERAS_HISTORY][index is None :]), rows)


def keras_events():
    """Each split has a folder. Validation is logged by iteration too, and so is a later `evaluate()`."""
    by_iteration = "evaluation_accuracy_vs_iterations"
    train = [(epoch, {"epoch_loss": loss}) for epoch, loss in enumerate(LOSS)]
    validation = [
        entry
        for epoch, dev in enumerate(DEV)
        for entry in ((25 * (epoch + 1), {by_iteration: dev}), (epoch, {"epoch_accuracy": dev}))
    ]
    return (
        events("fit/train", 0, train, tensors=True)
        | events("fit/validation", 1, validation, tensors=True)
        | events("fit/validation", 9, [(100, {by_iteration: OUTSIDE})], tensors=True)
    )


def add_scalars():
    """Each key gets a folder, in which the tag is the same. The writer's own file is empty."""
    files = events("runs/parser", 0)
    for minute, (key, losses) in enumerate({"train": LOSS, "val": DEV_LOSS}.items(), 1):
        files |= events(f"runs/parser/Loss_{key}", minute, enumerate({"Loss": loss} for loss in losses))
    return files


def purged_events():
    """The resume evaluates at other steps, so only `purge_step` shows that step 240 was abandoned."""

    def entries(steps, scores):
        return [(step, {"val/accuracy": score}) for step, score in zip(steps, scores, strict=True)]

    start = events("run", 0, entries((80, 160, 240), [*DEV[:2], OUTSIDE]))
    return start | events("run", 50, entries((280, 400), DEV[2:]), purge_step=161)


def ray_trial(number, lr, scores):
    """The same results three times over."""
    folder = f"tuning/train_9f3e1_0000{number}_{number}_lr={lr:.4f}_2024-04-01_19-33-20"
    added = {"done": False, "trial_id": f"9f3e1_0000{number}", "pid": 7}
    results = [
        {"epoch": epoch, "val_accuracy": dev, **added, "training_iteration": epoch, "time_this_iter_s": 4.0}
        for epoch, dev in numbered(scores)
    ]
    tags = ("epoch", "val_accuracy", "time_this_iter_s")
    return {
        f"{folder}/params.json": json.dumps({"lr": lr}),
        f"{folder}/result.json": json_lines(result | {"config": {"lr": lr}} for result in results),
        f"{folder}/progress.csv": table(",".join(results[0]), (result.values() for result in results)),
        **events(
            folder, 0, ((one["epoch"], {f"ray/tune/{tag}": one[tag] for tag in tags}) for one in results)
        ),
    }


def mlflow_run(number, lr, scores):
    """A run in the file store, whose default experiment is empty."""
    run_id, started = str(number) + "e" * 31, 1_712_000_000_000 + number * 600_000
    folder, active = f"mlruns/77/{run_id}", "lifecycle_stage: active\n"
    files = {
        "mlruns/0/meta.yaml": f"experiment_id: '0'\n{active}name: Default\n",
        "mlruns/77/meta.yaml": f"experiment_id: '77'\n{active}name: parsing\n",
        f"{folder}/meta.yaml": f"experiment_id: '77'\n{active}run_id: {run_id}\nrun_name: shy-elk-{number}\n"
        f"start_time: {started}\nstatus: 3\n",
        f"{folder}/params/lr": str(lr),
    }
    for name, values in {"val_accuracy": scores, "test_accuracy": TEST, "train_loss": LOSS}.items():
        lines = (f"{started + 9000 * (step + 1)} {value} {step}\n" for step, value in enumerate(values))
        files[f"{folder}/metrics/{name}"] = "".join(lines)
    return files


def wandb_chart(**runs):
    names = [f"{run} - val_acc{bound}" for run in runs for bound in ("", "__MIN", "__MAX")]
    rows = (
        [step, *(own[step] if step < len(own) else "" for own in runs.values() for _ in range(3))]
        for step in range(4)
    )
    header, *quoted = ([f'"{cell}"' for cell in row] for row in [["Step", *names], *rows])
    return {"wandb_export.csv": table(",".join(header), quoted)}


def wandb_separate_calls():
    calls = [
        call
        for epoch, dev, loss in numbered(DEV, LOSS)
        for call in ({"epoch": epoch, "train_loss": loss}, {"val_acc": dev})
    ]
    rows = (call | {"_runtime": 3.5 * step, "_step": step} for step, call in enumerate(calls))
    return {"run/wandb-history.jsonl": json_lines(rows)}


def joeynmt():
    """The events repeat the text log's scores, which are rounded."""
    rows = [(300 * number, bleu, loss) for number, bleu, loss in numbered(DEV, DEV_LOSS)]
    lines = (f"Steps: {step}\tloss: {loss}\tbleu: {bleu}\tLR: 0.0002\t*\n" for step, bleu, loss in rows)
    entries = (
        (step, {"train/batch_loss": 900 / step, "valid/loss": loss + 2e-6, "valid/bleu": bleu + 2e-6})
        for step, bleu, loss in rows
    )
    return {"model/validations.txt": "".join(lines)} | events("model/tensorboard", 0, entries)


def fairseq_text():
    said = ["fairseq_cli.train | task: TranslationTask"]
    for epoch, bleu, loss in numbered(DEV, LOSS):
        at, updates, best = f"epoch {epoch:03}", 90 * epoch, f" | best_bleu {max(DEV[:epoch])}" * (epoch > 1)
        said += [
            f"train_inner | {at}:     50 / 90 loss=9.5, wps=700, num_updates={updates - 40}, lr=0.001",
            f"valid | {at} | valid on 'valid' subset | bleu {bleu} | wps 800 | num_updates {updates}{best}",
            f"train | {at} | loss {loss} | wps 700 | num_updates {updates} | lr 0.001 | wall 30",
        ]
    return {"model/train.log": "".join(f"2024-04-01 19:33:20 | INFO | {line}\n" for line in said)}


def fairseq_hydra():
    """Every number but the epoch is a string."""
    said = [("fairseq_cli.train", "task: AudioFinetuningTask")]
    for epoch, wer, loss in numbered(DEV_LOSS, LOSS):
        for name, prefix, stats in (
            ("train_inner", "", {"loss": 9.5, "lr": 0.001}),
            ("valid", "valid_", {"wer": wer, "wps": 800}),
            ("train", "train_", {"loss": loss, "lr": 0.001}),
        ):
            cells = {prefix + key: str(value) for key, value in (stats | {"num_updates": 90 * epoch}).items()}
            said.append((name, json.dumps({"epoch": epoch} | cells)))
    lines = (f"[2024-04-01 19:33:20,500][{name}][INFO] - {text}\n" for name, text in said)
    return {"speech/hydra_train.log": "".join(lines)}


def opennmt():
    """A validation names no step, and follows a summary of training that reads much like it."""
    said = ["Start training loop and validate every 300 steps..."]
    for number, dev in numbered(DEV):
        for step in (300 * number - 150, 300 * number):
            said.append(f"Step {step}/ 1200; acc: 12.5; ppl: 20.1; xent: 3.0; lr: 0.00200;    9 sec;")
        said += ["valid stats calculation\n    took: 2.0 s.", f"Train accuracy: {OUTSIDE}"]
        said += ["Validation perplexity: 30.5", f"Validation accuracy: {dev}"]
    return {"run/train.log": "".join(f"[2024-04-01 19:33:20,500 INFO] {line}\n" for line in said)}


def old_flair():
    """Each row has a cell more than the header: an empty one before the unscored training set."""
    metrics = ("LOSS", "PRECISION", "RECALL", "ACCURACY", "F-SCORE")
    names = [f"{split}_{metric}" for split in ("TRAIN", "DEV", "TEST") for metric in metrics]
    rows = (
        (epoch, "19:33:20", 0, 0.1, loss, "", *"____", 1.5, 0.1, 0.2, dev, 0.3, "_", 0.1, 0.2, test, 0.3)
        for epoch, loss, dev, test in numbered(LOSS, DEV, TEST, first=0)
    )
    header = "\t".join(["EPOCH", "TIMESTAMP", "BAD_EPOCHS", "LEARNING_RATE", *names])
    return {"tagger/loss.tsv": table(header, rows, "\t")}


def mmcv():
    """A validation's `iter` counts its own batches."""
    rows = [{"env_info": "Python: 3.9", "config": "runner = dict(type='EpochBasedRunner', max_epochs=4)"}]
    for epoch, dev, loss in numbered(DEV, LOSS):
        rows += [{"mode": "train", "epoch": epoch, "iter": at, "memory": 64, "loss": loss} for at in (15, 30)]
        rows.append({"mode": "val", "epoch": epoch, "iter": 6, "accuracy_top-1": dev})
    return {"classifier/20240401_193320.log.json": json_lines(rows)}


def mmengine():
    """No row names its split, and a validation's `step` is the epoch."""
    rows, times = [], {"data_time": 0.01, "time": 0.3}
    for epoch, dev, loss in numbered(DEV, LOSS):
        for step, noise in ((30 * epoch - 15, 0.125), (30 * epoch, -0.125)):
            rows.append(
                {"lr": 0.1, **times, "loss": loss + noise, "epoch": epoch, "iter": step, "step": step}
            )
        rows.append({"accuracy/top1": dev, **times, "step": epoch})
    return {"20240401_193320/vis_data/scalars.json": json_lines(rows)}


def fastai():
    rows = ((*row, "00:07") for row in numbered(LOSS, DEV_LOSS, DEV, first=0))
    return {"history.csv": table("epoch,train_loss,valid_loss,accuracy,time", rows)}


def ultralytics():
    header = "epoch,time,train/box_loss,metrics/mAP50(B),metrics/mAP50-95(B),val/box_loss,lr/pg0"
    rows = numbered([8, 16, 24, 32], LOSS, DEV, [dev / 2 for dev in DEV], DEV_LOSS, [0.01] * 4)
    return {"train/results.csv": table(header, rows)}


def boosting(training, held_out, metric):
    return {"evals_result.json": json.dumps({training: {metric: LOSS}, held_out: {metric: DEV_LOSS}})}


def plain_table():
    return {"run/metrics.csv": table("epoch,val_acc,test_acc", numbered(DEV, TEST))}
