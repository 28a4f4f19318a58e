"""Predictions from a user's own loop: how they are recorded, and what their votes score."""

import numpy as np
import pytest

import replay
from replay.checkpoints.combining.label_metrics import readings
from replay.checkpoints.combining.votes import Recorded, tally
from warehouse import Recorder
from warehouse.database.opening import reading
from warehouse.errors import NoWeights, ReplayError
from warehouse.keys import RunKey

TRUTH = np.arange(60) % 5 % 3
CHANCES = np.random.default_rng(0).dirichlet(np.ones(3), (2, 3, 60))  # [seeds, epochs, examples, classes]


def scores(chances):
    said = chances.argmax(axis=1)
    f1 = [2 * sum((said == n) & (n == TRUTH)) / (sum(said == n) + sum(n == TRUTH)) for n in range(3)]
    return {
        "accuracy": np.mean(said == TRUTH),
        "f1": round(100 * np.mean(f1), 2),
        "loss": -np.log(chances[np.arange(60), TRUTH]).mean(),
        "recall": 0.123,  # by no formula that we know
    }


def test_a_vote_takes_the_mean_probability_and_the_runs_own_formula(root):
    for seed, epochs in enumerate(CHANCES):
        with Recorder("t", "a", seed, warehouse=root) as run:
            for epoch, chances in enumerate(epochs, 1):
                run.record(
                    epoch, test=scores(chances), predictions={"test": chances}, references={"test": TRUTH}
                )
    with Recorder("t", "fold", warehouse=root) as run:
        run.record(1, predictions={"test": CHANCES[0, 0]}, references={"test": TRUTH[::-1]})

    options = {"warehouse": root, "language": "a"}
    [why] = replay.pick("vote:3", metric="recall", **options)["reason"].unique()
    assert "do not show how test recall is computed" in why
    for metric in ("accuracy", "f1", "loss"):
        expected = [scores(epochs.mean(axis=0))[metric] for epochs in CHANCES]
        found = replay.pick("vote:3", metric=metric, **options)["test"].to_list()
        assert found == pytest.approx(expected, abs=0.005 if metric == "f1" else 1e-6)
    assert replay.compare("last", "vote:3", by="language", metric="accuracy", **options)["mcnemar_p"][1] > 0

    with reading(root) as db:
        one, two, fold = (
            Recorded(db, RunKey("t", *own, "main"), "test") for own in [("a", 0), ("a", 1), ("fold", 0)]
        )
    mean = CHANCES[0, 0] + 0.5 * CHANCES[1, 2]
    assert tally([(two, 3, 0.5), (one, 1, 1)])[0] == list(map(str, mean.argmax(axis=1)))
    with pytest.raises(NoWeights, match="different test examples"):
        tally([(one, 1, 1), (fold, 1, 1)])


def test_a_prediction_stands_for_its_own_epoch_alone(root):
    answers, odd = {"test": ["a", ["b", "B"]]}, "it's\0\ud800"
    with Recorder("t", "a", warehouse=root) as run:
        run.record(1, test={"accuracy": 1}, outcomes={"test": [1, 1]})
        run.record(2, test={"accuracy": 0.5}, predictions={"test": [odd, "B"]}, references=answers)
        run.record(2, predictions={"test": [odd, "B"]})
        for wrong, message in [
            ({"predictions": {"test": ["x", "B"]}}, "has its test predictions already"),
            ({"outcomes": {"test": [1, 1]}}, "has its test predictions already"),
            ({"predictions": {"test": ["a"]}}, "2 references, but 1 predictions"),
            ({"predictions": {"test": "ab"}}, "a list or an array"),
            ({"predictions": {"test": [0.3, 0.9]}}, "texts or class numbers"),
            ({"predictions": {"test": [[2.0, -1.0], [0, 1]]}}, "softmax"),
            ({"predictions": {"test": [[1, 0], [0, 1]]}}, "class numbers, 0 to 1"),
            ({"predictions": {"test": [1, 2]}, "references": {"test": [1, 2]}}, "other examples before"),
            ({"predictions": {"dev": [1]}}, "need references="),
            ({"predictions": {"accuracy": 0.5}}, "need references="),
            ({"predictions": [1, 2]}, "by split"),
        ]:
            with pytest.raises(ReplayError, match=message):
                run.record(2, **wrong)
        run.record(3, test={"accuracy": 1}, outcomes={"test": [1, 1]})
    with Recorder("t", "a", warehouse=root, resume=True) as run:
        run.record(1, predictions={"test": np.array(["a", "b"])})
    rows = replay.sql("SELECT epoch, prediction, correct FROM predictions ORDER BY epoch, example", root)
    assert rows.rows() == [(1, "a", True), (1, "b", True), (2, "it's\0?", False), (2, "B", True)]
    assert "no predictions on test at 3" in replay.pick("vote:2", warehouse=root)["reason"].item()


def test_formulas_that_part_on_the_vote_give_it_no_score(root):
    with Recorder("v", "a", warehouse=root) as run:
        for epoch, said in enumerate(["100011", "100101", "100110"], 1):  # Both classes have the same F1.
            scored = {"test": {"f1": 2 / 3}, "predictions": {"test": [*said]}}
            run.record(epoch, **scored, references={"test": [*"000111"]})
    assert replay.pick("vote:3", warehouse=root)["test"].item() is None


def test_the_formulas_are_those_of_torchmetrics():
    metrics, torch = pytest.importorskip("torchmetrics.functional"), pytest.importorskip("torch")
    said = CHANCES[0, 0].argmax(axis=1)
    given = torch.tensor(said), torch.tensor(TRUTH), "multiclass"

    def ours(metric):
        return readings(metric, list(map(str, said)), [[str(label)] for label in TRUTH], None)

    for name in ("f1_score", "precision", "recall"):
        for way, average in {
            "micro": "micro",
            "macro": "macro",
            "weighted": "weighted",
            "class 1": "none",
        }.items():
            theirs = getattr(metrics, name)(*given, num_classes=3, average=average)
            assert ours(name)[way] == pytest.approx(float(theirs[1] if theirs.ndim else theirs))
    assert ours("mcc")["matthews"] == pytest.approx(float(metrics.matthews_corrcoef(*given, num_classes=3)))
