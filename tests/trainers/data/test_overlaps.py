"""A sweep does not score a model on what it was trained or chosen on."""

import pytest

from trainers.spec import load_spec
from trainers.sweep import plan
from warehouse.errors import ReplayError


def planned(folder, train, dev, test, *overrides):
    for split, numbers in {"train": train, "dev": dev, "test": test}.items():
        (folder / f"aa.{split}.txt").write_text("".join(f"w{'x' * at}\tv{'y' * at}\n" for at in numbers))
    request = plan.Request(folder / "warehouse", load_spec("norm", overrides), folder, ["norm"])
    return plan.make_plan(request, plan.Stored(None, {}))


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        (
            ([1, 2, 3], [4], [1, 2, 3], "train_limit=1"),
            r"test examples of aa \(aa.test.txt\) are among its train",
        ),
        (([1, 2, 3], [3, 1], [4]), "dev examples .* among its train"),
        (([1, 2], [3, 4], [4, 3]), "test examples .* among its dev"),
    ],
)
def test_a_split_that_repeats_another_is_refused(tmp_path, splits, message):
    with pytest.raises(ReplayError, match=message):
        planned(tmp_path, *splits)


def test_a_lesser_overlap_is_reported(tmp_path, caplog):
    planned(tmp_path, [1, 2], [3], [4, 5])
    assert not caplog.messages
    planned(tmp_path, [1, 2], [3], [2, 5])
    assert caplog.messages == ["Some test examples are also train examples: 1 of 2 in aa."]
