import json

import pytest

from warehouse import Recorder, import_logs
from warehouse.errors import ReplayError

from ..helpers import curve, query, write


@pytest.fixture
def load(root, tmp_path):
    def run(content, **options):
        if not isinstance(content, str):
            content = "epoch,dev_acc\n" + "".join(f"{epoch},{value}\n" for epoch, value in content)
        return import_logs(
            write(tmp_path / "log.csv", content), warehouse=root, task="t", language="a", **options
        )

    return run


FIRST = [(1, 0.1), (2, 0.2), (3, 0.3), (4, 0.4)]


def test_a_resumed_run_replaces_what_it_abandoned(load, root, caplog):
    load("epoch,dev_acc,test_acc\n1,.1,.1\n2,.2,.2\n3,.3,\n4,.4,.4\n5,.5,\n3,.35,\n4,.45,\n")
    assert curve(root) == [(1, 0.1), (2, 0.2), (3, 0.35), (4, 0.45)]
    assert curve(root, "test") == [(1, 0.1), (2, 0.2)]
    assert "line 7 (back from epoch 5 to 3)" in caplog.text


def test_importing_again_adds_only_what_is_new(load, root):
    assert load(FIRST[:2]).added and load(FIRST).updated
    assert load(FIRST).unchanged and load(FIRST[:3]).unchanged
    assert curve(root) == FIRST


def test_an_overwritten_log_erases_no_history_and_the_old_one_cannot_come_back(load, root):
    for log in (FIRST, [(4, 0.45), (5, 0.5)], FIRST):
        load(log)
    assert curve(root) == [*FIRST[:3], (4, 0.45), (5, 0.5)]


@pytest.mark.parametrize("second", [[(1, 0.15), (2, 0.25)], [(1, 0.1), (2, 0.25)]])
def test_another_run_under_the_same_name_is_refused(second, load, root):
    with pytest.raises(ReplayError, match=r"line 6: .* two runs"):
        load(FIRST + second)
    load(FIRST)
    with pytest.raises(ReplayError, match="another run"):
        load(second)
    assert curve(root) == FIRST
    load(second, replace=True)
    assert curve(root) == second


@pytest.mark.parametrize("last_row", ["3,30,,.9", "2,30,,.9", "0,0,,.9", ",,,.9"])
def test_a_lone_test_score_belongs_to_no_epoch(last_row, load, root):
    load(f"epoch,step,val_acc,test_acc\n0,9,.1,\n1,19,.3,\n2,29,.2,\n{last_row}\n")
    assert curve(root, "test") == []
    assert [value for _, value in curve(root, "final_test")] == [0.9]


def test_a_test_score_beside_its_dev_score_keeps_its_epoch(load, root):
    load("epoch,dev_acc,test_acc\n1,.1,\n2,.3,.9\n3,.2,\n")
    assert curve(root, "test") == [(2, 0.9)]


def test_training_scores_with_no_epoch_are_left_out(load, root, caplog):
    load("epoch,step,train_loss,val_acc\n,5,2,\n0,9,,.1\n")
    assert (curve(root), curve(root, "train", "loss")) == ([(0, 0.1)], [])
    assert "no epoch are left out" in caplog.text


def test_validation_after_fit_is_no_epoch(load, root):
    load("epoch,step,val_acc\n0,9,.1\n1,19,.3\n2,29,.2\n3,30,.3\n")
    assert curve(root) == [(0, 0.1), (1, 0.3), (2, 0.2)]


def test_transformers_evaluation_of_the_best_model_does_not_replace_the_last(load, root):
    history = [
        {"epoch": 0.5, "step": 5, "loss": 3.0},
        {"epoch": 1.0, "step": 10, "loss": 2.0},
        {"epoch": 1.0, "step": 10, "eval_accuracy": 0.8, "eval_runtime": 1},
        {"epoch": 2.0, "step": 20, "eval_accuracy": 0.6, "eval_runtime": 1},
        {"epoch": 2.0, "step": 20, "train_runtime": 9, "train_loss": 2.2},
        {"epoch": 2.0, "step": 20, "eval_accuracy": 0.8, "eval_runtime": 1},
    ]
    load(json.dumps({"best_model_checkpoint": "out/checkpoint-10", "log_history": history}))
    assert curve(root) == [(1, 0.8), (2, 0.6)]
    assert curve(root, "train", "loss") == [(1, 2.5)]
    assert query(root, "SELECT epoch, name FROM checkpoint_names") == [(1, "out/checkpoint-10")]


def test_several_evaluations_an_epoch_are_counted_in_steps_and_units_never_mix(load, root):
    load("epoch,step,val_acc\n0,5,.1\n0,10,.2\n1,15,.3\n")
    assert curve(root) == [(5, 0.1), (10, 0.2), (15, 0.3)]
    with pytest.raises(ReplayError, match="counts steps"):
        load(FIRST, seed=1)


def test_a_recorded_run_is_never_altered(load, root):
    with Recorder("t", "a", warehouse=root) as run:
        run.record(1, dev={"accuracy": 0.9})
    with pytest.raises(ReplayError, match="a sweep or a recorder"):
        load(FIRST, replace=True)
    assert curve(root) == [(1, 0.9)]


def test_keras_event_files_join_across_their_folders(root, tmp_path):
    from tensorboard.summary import Writer

    for folder, values in (("train", [2.0, 1.0]), ("validation", [3.0, 2.5])):
        writer = Writer(str(tmp_path / "logs" / "basque" / folder))
        for epoch, value in enumerate(values):
            writer.add_scalar("epoch_loss", value, epoch)
        writer.close()
    import_logs(tmp_path / "logs", warehouse=root)
    assert query(root, "SELECT language, unit FROM runs JOIN tasks USING (task)") == [("basque", "epoch")]
    assert (curve(root, "train", "loss"), curve(root, "dev", "loss")) == (
        [(0, 2), (1, 1)],
        [(0, 3), (1, 2.5)],
    )


def steps(*pairs):
    return "step,dev_acc\n" + "".join(f"{step},{value}\n" for step, value in pairs)


SMALL = [(100, 0.1), (200, 0.2), (300, 0.3), (400, 0.4)]


@pytest.mark.parametrize("other", [[(250, 0.7), (500, 0.6)], [(250, 0.7), (400, 0.6)]])
def test_a_log_that_evaluates_in_between_is_another_run(other, load, root):
    load(steps(*SMALL))
    with pytest.raises(ReplayError, match=r"in between the steps .* another run"):
        load(steps(*other))
    assert curve(root) == SMALL
    load(steps(*other), replace=True)
    assert curve(root) == other


def test_two_runs_in_one_file_need_not_share_a_step(load):
    with pytest.raises(ReplayError, match=r"line 6: .* back from step 400 to 250.* two runs"):
        load(steps(*SMALL, (250, 0.7), (500, 0.6)))


@pytest.mark.parametrize("order", [(2, 0, 4, 3, 1), (4, 3, 2, 1, 0)])
def test_one_runs_steps_may_come_in_any_order(order, load, root):
    run = [*SMALL, (430, 0.5)]
    load(steps(*(run[at] for at in order)))
    assert curve(root) == run


@pytest.mark.parametrize("parts", [[(0, 3), (1, 2)], [(0, 1, 3), (0, 2, 3)]], ids=["gap", "samples"])
def test_parts_of_one_run_fill_each_others_gaps(parts, load, root):
    for part in parts:
        load(steps(*(SMALL[at] for at in part)))
    assert curve(root) == SMALL


def test_runs_that_count_from_0_and_from_1_are_pointed_out(load, caplog):
    load(FIRST)
    assert "epoch 0" not in caplog.text
    load([(0, 0.1), (1, 0.2)], seed=1)
    assert "start at epoch 0 in 1 run and at epoch 1 in 1 run" in caplog.text


def test_only_transformers_evaluation_at_step_zero_is_untrained(load, root):
    history = [{"step": 0, "eval_accuracy": 0.8}, {"epoch": 1.0, "step": 10, "eval_accuracy": 0.5}]
    load(json.dumps({"log_history": history}))
    assert curve(root) == [(0, 0.8), (1, 0.5)]
    load("epoch,val_accuracy\n0,.1\n1,.2\n", seed=1)
    load(json.dumps({"log_history": history[1:]}), seed=2)
    assert query(root, "SELECT untrained_epoch FROM run_index ORDER BY seed") == [(0,), (None,), (None,)]


@pytest.mark.parametrize("state", ["work/out", "work/out/checkpoint-20", "work/copies"])
def test_transformers_checkpoints_are_found_from_any_folder(state, root, tmp_path, monkeypatch):
    history = [{"epoch": epoch, "step": 10 * epoch, "eval_accuracy": 0.5} for epoch in (1, 2)]
    best = write(tmp_path / "work/out/checkpoint-10/model.safetensors", "").parent
    content = json.dumps({"best_model_checkpoint": "./out/checkpoint-10", "log_history": history})
    write(tmp_path / state / "trainer_state.json", content)
    monkeypatch.chdir(best)
    import_logs(f"../../../{state}/trainer_state.json", warehouse=root)
    assert query(root, "SELECT name FROM checkpoint_names WHERE epoch = 1") == [(str(best.resolve()),)]


def test_a_budget_is_a_count_also_where_epochs_start_at_0(load, caplog):
    with caplog.at_level("INFO"):
        load([(0, 0.1), (1, 0.2)])
    assert "(--rule 50) ends at epoch 49" in caplog.text
