"""Folders that hold more than a log: copies, resumes, restarts and stray files."""

import json
import shlex

import numpy as np
import polars as pl
import pytest

from warehouse import import_logs
from warehouse.directions import known_direction
from warehouse.errors import ReplayError
from warehouse.importers.points import Points, with_epochs
from warehouse.importers.read import schedules, splitting

from ..helpers import curve, query, write


def lightning(first, *scores, steps=20):
    rows = (f"{epoch},{steps * epoch + steps - 1},1,{score}\n" for epoch, score in enumerate(scores, first))
    return "epoch,step,train_loss,val_acc\n" + "".join(rows)


def events(path, scalars, purge_step=None):
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.summary.writer.record_writer import RecordWriter

    with write(path, "").open("wb") as file:
        if purge_step:
            start = Event(step=purge_step, session_log=SessionLog(status=SessionLog.START))
            RecordWriter(file).write(start.SerializeToString())
        for tag, step, value in scalars:
            event = Event(step=step)
            event.summary.value.add(tag=tag, simple_value=value)
            RecordWriter(file).write(event.SerializeToString())
    return path


def dev_curves(root):
    sql = "SELECT language, seed, list(value ORDER BY epoch) FROM scores WHERE split = 'dev' GROUP BY ALL"
    return {(language, seed): values for language, seed, values in query(root, sql)}


@pytest.fixture
def load(root, tmp_path):
    def run(files, **options):
        for name, content in files.items():
            write(tmp_path / "logs" / name, content)
        return import_logs(tmp_path / "logs", warehouse=root, **options)

    return run


def test_a_later_first_evaluation_is_not_always_a_resume(load, root):
    sparse = "epoch,step,train_loss,val_acc\n1,39,1,.7\n3,79,1,.8\n"
    logs = [lightning(0, 0.1, 0.2, 0.3), sparse, lightning(0, 0.6, steps=40)]
    load({f"version_{number}/metrics.csv": log for number, log in enumerate(logs)})
    assert sorted(dev_curves(root).values()) == [[0.1, 0.2, 0.3], [0.6], [0.7, 0.8]]


def test_a_resume_of_either_of_two_runs_is_refused(load):
    logs = [lightning(0, 0.1, 0.2), lightning(0, 0.3, 0.4), lightning(2, 0.5, 0.6)]
    with pytest.raises(
        ReplayError, match="version_2 resumes a run, which may be that of version_0 or of version_1"
    ):
        load({f"version_{number}/metrics.csv": log for number, log in enumerate(logs)})


def test_a_resume_that_was_stored_as_a_run_is_not_counted_twice(load, root, tmp_path):
    later = write(tmp_path / "logs/version_1/metrics.csv", lightning(2, 0.3, 0.4))
    import_logs(later, warehouse=root)
    with pytest.raises(ReplayError, match=r"earlier import stored .*version_1.*replay drop logs"):
        load({"version_0/metrics.csv": lightning(0, 0.1, 0.2)})


def test_restarts_in_folders_become_seeds_and_not_languages(load, root):
    load({"version_0/metrics.csv": lightning(0, 0.1, 0.2)})
    load({"version_1/metrics.csv": lightning(2, 0.3), "version_2/metrics.csv": lightning(0, 0.5, 0.6)})
    assert dev_curves(root) == {("version_0", 0): [0.1, 0.2, 0.3], ("version_0", 1): [0.5, 0.6]}
    assert len(load({}).unchanged) == 2
    summary = load({}, task="named", language="basque", restarts="runs")
    assert [(run.language, run.seed) for run in summary.runs] == [("basque", 0), ("basque", 1)]


def test_restarts_that_are_stored_as_languages_need_their_layout_again(load):
    logs = {f"version_{number}/metrics.csv": lightning(0, number / 4, 0.6) for number in (0, 1)}
    load(logs, layout="{language}/*")
    with pytest.raises(ReplayError, match=r"stored logs/version_1.*--layout"):
        load({})
    assert [run.language for run in load({}, layout="{language}/*").unchanged] == ["version_0", "version_1"]


def test_numbered_folders_that_are_imported_one_by_one_are_not_languages(root, tmp_path):
    logs = [write(tmp_path / f"logs/version_{n}/metrics.csv", lightning(0, n / 4, 0.6)) for n in (0, 1)]
    import_logs(logs[0], warehouse=root)
    with pytest.raises(ReplayError, match="Import them together"):
        import_logs(logs[1], warehouse=root)


def test_runs_that_are_already_there_are_listed_in_the_logs_order(load):
    load({"all.csv": "language,epoch,val_acc\n" + "".join(f"l{n},1,0.5\n" for n in range(30, 60))})
    logs = {"all.csv": "language,epoch,val_acc\n" + "".join(f"l{n},1,0.5\n" for n in range(10, 60))}
    load(logs)
    assert [run.language for run in load({}).unchanged] == [f"l{n}" for n in range(10, 60)]


def test_an_output_folder_that_was_trained_twice_is_one_language(root, tmp_path):
    for day, score in ((14, 0.25), (15, 0.5)):
        history = [
            {"eval_f1": score * n, "eval_samples_per_second": 1, "epoch": n, "step": 9 * n} for n in (1, 2)
        ]
        tags = {
            "eval_f1": "eval/f1",
            "eval_samples_per_second": "eval/samples_per_second",
            "epoch": "train/epoch",
        }
        scalars = [(tag, entry["step"], entry[key]) for entry in history for key, tag in tags.items()]
        events(tmp_path / f"out/runs/Nov{day}_22-13-20_node{day}/events.out.tfevents.{day}", scalars)
    write(tmp_path / "out/trainer_state.json", json.dumps({"log_history": history}))
    import_logs(tmp_path / "out", warehouse=root)
    assert dev_curves(root) == {("out", 0): [0.5, 1], ("out", 1): [0.25, 0.5]}


def mmcv(*epochs):
    rows = (
        {"mode": mode, "epoch": str(epoch), "iter": "2", name: str(epoch / 10)}
        for epoch in epochs
        for mode, name in (("train", "loss"), ("val", "mAP"))
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_mmcv_resumes_in_a_new_file_and_may_quote_its_numbers(load, root):
    logs = {"a/20230101_120000.log.json": mmcv(1, 2, 3, 4, 5), "a/20230102_120000.log.json": mmcv(4, 5, 6)}
    load({**logs, "b/None.log.json": mmcv(1, 2)})
    assert dev_curves(root) == {
        ("a/20230101_120000.log", 0): [0.1, 0.2, 0.3, 0.4, 0.5, 0.6],
        ("b", 0): [0.1, 0.2],
    }


def test_a_second_test_loader_is_no_second_dev_loader(load, root):
    names = ",".join(f"{split}_f1/dataloader_idx_{n}" for split in ("val", "test") for n in (0, 1))
    load({"a.csv": f"epoch,{names}\n1,.1,.2,,\n2,.3,.4,,\n3,,,.5,.6\n"})
    assert dict(query(root, "SELECT split, max(value) FROM scores GROUP BY ALL")) == {
        "dev": 0.3, "dataloader_idx_1": 0.4, "final_test": 0.5, "final_test_dataloader_idx_1": 0.6,
    }  # fmt: skip


def test_a_metric_that_is_stored_with_its_loader_is_continued_by_a_mapping(load, root):
    log = "epoch,val_acc/dataloader_idx_0\n1,.1\n"
    for text in (log, log + "2,.2\n"):
        load({"a.csv": text}, mapping={"val_acc/dataloader_idx_0": "dev/acc_dataloader_idx_0"})
    assert query(root, "SELECT metric, count(*) FROM scores GROUP BY ALL") == [("acc_dataloader_idx_0", 2)]


def test_stages_are_numbered_on(load, root):
    log = {"a/log.csv": "epoch,loss,val_acc\n0,4,\n0,,.1\n1,3,\n1,,.2\n0,2,\n0,,.3\n1,1,\n1,,.4\n"}
    with pytest.raises(ReplayError, match="--restarts stages") as refusal:
        load(log)
    assert "--replace" not in str(refusal.value)
    load(log, restarts="stages")
    assert curve(root) == [(0, 0.1), (1, 0.2), (2, 0.3), (3, 0.4)]
    assert curve(root, "train", "loss") == [(0, 4), (1, 3), (2, 2), (3, 1)]


def test_a_purge_also_takes_back_what_was_imported(load, root, tmp_path):
    events(tmp_path / "logs/a/events.out.tfevents.1", [("val/acc", step, step / 8) for step in (1, 2, 4)])
    load({})
    events(tmp_path / "logs/a/events.out.tfevents.2", [("val/acc", 5, 1), ("val/acc", 8, 0.75)], purge_step=3)
    load({})
    assert curve(root) == [(1, 0.125), (2, 0.25), (5, 1), (8, 0.75)]


def test_a_copy_adds_what_it_alone_has_and_equal_languages_stay_apart(load, root, tmp_path):
    for language in ("basque", "irish"):
        scalars = [(f"{split}/acc", step, step / 30) for step in (10, 20) for split in ("val", "test")]
        events(tmp_path / "logs" / language / "tb/events.out.tfevents.1", scalars)
        write(tmp_path / "logs" / language / "metrics.csv", "step,val_acc\n10,0.3333\n20,0.6667\n")
    load({})
    assert dev_curves(root) == {("basque", 0): [0.3333, 0.6667], ("irish", 0): [0.3333, 0.6667]}
    assert len(curve(root, "test")) == 4


def test_add_scalars_under_a_title(load, root, tmp_path):
    title = "Training vs. Validation Loss"
    events(tmp_path / "logs/a/events.out.tfevents.1", [])
    for key, value in (("Training", 1), ("Validation", 2)):
        events(
            tmp_path / f"logs/a/{title}_{key}/events.out.tfevents.1", [(title, 1, value), (title, 2, value)]
        )
    load({})
    assert (dev_curves(root), curve(root, "train", "loss")) == ({("a", 0): [2, 2]}, [(1, 1), (2, 1)])


def test_stray_files_neither_block_nor_become_runs_but_a_damaged_log_blocks(load, root):
    strays = {
        "a/args.json": json.dumps({"epochs": 10, "val_size": 0.1, "test_file": "test.txt"}),
        "a/options.json": json.dumps({"epochs": 10, "val_size": 0.1}),
        **{f"a/checkpoint-{n}/args.json": json.dumps({"epochs": 10, "val_size": 0.1}) for n in (1, 2)},
        "a/notes.json": '{"epochs": 10, // many\n}',
        "a/data.csv": "wort,länge\n".encode("cp1252"),
        "a/sweep.csv": "lr,loss,val_loss\n.1,1,2\n.2,1,3\n",
        "a/train.log": "started\nepoch, val_acc\n1, 2, 3\n",
    }
    load({"a/metrics.csv": lightning(0, 0.1, 0.2), **strays})
    assert dev_curves(root) == {("a", 0): [0.1, 0.2]}
    with pytest.raises(ReplayError, match="--encoding"):
        load({"b/metrics.csv": "epoch,val_acc,größe\n1,.5,1\n".encode("cp1252")})


def test_a_file_for_each_epoch_is_a_log(load, root):
    load({f"epoch{n}.json": json.dumps({"epoch": n, "val_acc": n / 4}) for n in (1, 2)}, language="a")
    assert curve(root) == [(1, 0.25), (2, 0.5)]


def test_another_loader_can_be_the_dev_set_and_the_next_command_works(cli, root, tmp_path):
    log = write(
        tmp_path / "a.csv",
        "epoch,val_f1/dataloader_idx_0,val_f1/dataloader_idx_1,val_loss\n1,.1,.4,1\n2,.2,.3,2\n",
    )
    said = cli("import", log, "--map", "dataloader_idx_0=test", "--task", "my task").out
    assert (curve(root, "test", "f1"), curve(root, "dev", "f1")) == (
        [(1, 0.1), (2, 0.2)],
        [(1, 0.4), (2, 0.3)],
    )
    command = shlex.split(said.rpartition("Next: replay ")[2])
    assert [row["test"] for row in cli(*command, "--format", "json").json()] == [0.1, 0.2]


@pytest.mark.parametrize(
    ("rows", "epochs"),
    [("1d2d3d", [1, 2, 3]), ("d1d2", [1, 2]), ("11d22d3", [1, 2]), ("d1d2d", None), ("1d1d2d", None)],
)
def test_scores_take_the_epoch_of_a_neighbouring_call_only_where_that_is_plain(rows, epochs):
    epoch = np.array([np.nan if row == "d" else int(row) for row in rows])
    every = Points(np.arange(len(rows)), epoch, epoch, epoch)
    found = with_epochs(every.where(np.isnan(epoch)), every.where(~np.isnan(epoch))).epoch
    assert (None if np.isnan(found).all() else found.tolist()) == epochs


@pytest.mark.parametrize(
    ("rates", "falls"),
    [
        ([1, 1, 1], False),
        ([1, 2, 3, 3], False),
        ([3, 2, 1], True),
        ([1, 1, 0.5], True),
        (np.arange(1, 9) ** -0.5, False),
    ],
)
def test_which_learning_rates_fall(rates, falls):
    assert schedules.falls(np.arange(1, len(rates) + 1), np.array(rates, float)) == falls


def test_usual_directions():
    higher, lower = (
        ["top1", "r2", "map50_95", "chrf++", "acc_top5", "bacc"],
        ["top1_error", "dice_loss", "logloss", "l2"],
    )
    assert all(map(known_direction, higher)) and {known_direction(name) for name in lower} == {False}
    assert {known_direction(name) for name in ("neg_mean_squared_error", "top", "map_std")} == {None}


def test_both_ways_of_grouping_rows_agree():
    rows = pl.DataFrame({"a": ["x", None, "x", "y", None], "b": ["1", "1", "1", "2", "1"]}).cast(
        pl.Categorical
    )
    few, many = (
        [(k, list(v)) for k, v in way(rows, ["a", "b"])]
        for way in (splitting._few_groups, splitting._many_groups)
    )
    assert few == many == [(("x", "1"), [0, 2]), ((None, "1"), [1, 4]), (("y", "2"), [3])]


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data[:-6] + b"?" + data[-5:]])
def test_events_are_read_up_to_a_damaged_one(damage, load, root, tmp_path, caplog):
    path = events(tmp_path / "logs/a/events.out.tfevents.1", [("val/acc", step, 0.5) for step in (1, 2, 3)])
    path.write_bytes(damage(path.read_bytes()))
    load({})
    assert curve(root) == [(1, 0.5), (2, 0.5)]
    assert "cut short or damaged" in caplog.text


def test_a_metric_is_found_by_the_name_that_its_log_gave_it(cli, load):
    load({"a/metrics.csv": lightning(0, 0.2, 0.1)})
    assert [row["dev"] for row in cli("pick", "devset", "--metric", "acc", "--format", "json").json()] == [
        0.2
    ]
