import replay


def test_outcomes_have_a_row_for_each_example_and_epoch(root):
    with replay.Recorder("t", "de", warehouse=root, config="small") as run:
        run.record(1, dev={"accuracy": 1 / 3}, outcomes={"dev": [False, False, True]})
        run.record(2, dev={"accuracy": 2 / 3}, outcomes={"dev": [True, False, True]})
    found = replay.sql("FROM outcomes ORDER BY epoch, example", root)
    assert found.row(2, named=True) == {
        "task": "t", "language": "de", "seed": 0, "phase": "main", "epoch": 1, "split": "dev",
        "example": 2, "correct": True, "config": "small",
    }  # fmt: skip
    assert found["correct"].to_list() == [False, False, True, True, False, True]
