"""A metric for each language."""

import pytest

import replay
from warehouse.database.opening import reading
from warehouse.errors import ReplayError

from ..build import Run, add_task, peak, ramp

MCC, WER = {"cola": "mcc"}, {"cola": "wer"}


@pytest.fixture(scope="module")
def glue(tmp_path_factory):
    """For cola, accuracy is best at epoch 1, mcc at 3 and wer at 5. The others have accuracy alone."""
    other = {
        ("dev", "mcc"): peak(3, 6),
        ("test", "mcc"): [0.1, 0.2, 0.3, 0.4, 0.35, 0.3],
        ("dev", "wer"): [1 - score for score in peak(5, 6)],
        ("test", "wer"): [0.9, 0.8, 0.7, 0.2, 0.5, 0.6],
    }
    runs = [Run("cola", peak(1, 6), ramp(6), other=other)]
    runs += [Run("rte", peak(1, 6), ramp(6)), Run("sst", peak(3, 6), ramp(6))]
    return add_task(tmp_path_factory.mktemp("glue") / "w", runs, directions={"mcc": True, "wer": False})


def test_each_language_is_picked_and_scored_by_its_own_metric(glue):
    picks = replay.pick("devset", warehouse=glue, metric_for=MCC)
    assert picks.select("language", "epoch", "test", "metric", "select_on").rows() == [
        ("cola", 3, 0.3, "test/mcc", "dev/mcc"),
        ("rte", 1, 0.001, "test/accuracy", "dev/accuracy"),
        ("sst", 3, 0.003, "test/accuracy", "dev/accuracy"),
    ]
    chosen = replay.pick("devset", warehouse=glue, metric_for=MCC, select_on="accuracy")
    assert chosen.select("epoch", "test", "select_on").row(0) == (1, 0.1, "dev/accuracy")


def test_devlang_reads_each_language_by_its_own_metric_and_direction(glue, cli):
    assert replay.pick("devlang", warehouse=glue, metric_for=WER)["epoch"].to_list() == [2, 4, 3]
    query = cli("pick", "devlang", "-w", glue, "--metric-for", "cola=wer", "--show-sql").out
    with reading(glue) as db:
        assert sorted(db.sql(query).select("language", "epoch").fetchall()) == [
            ("cola", 2), ("rte", 4), ("sst", 3)
        ]  # fmt: skip


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["cola"], "takes LANGUAGE=METRIC"),
        (["cola=mcc", "cola=wer"], "both mcc and wer"),
        (["colla=mcc"], "languages are: cola, rte, sst"),
        (["rte=mcc"], "t/rte has no test metric 'mcc'"),
        (["cola=dev/mcc"], "would mix dev scores with test scores"),
    ],
)
def test_mistakes_are_named(glue, given, message):
    with pytest.raises(ReplayError, match=message):
        replay.pick("devset", warehouse=glue, metric_for=given)


def test_means_say_that_they_mix_metrics(glue, caplog):
    row = replay.compare("devset", "last", warehouse=glue, metric_for=MCC).row(0, named=True)
    assert (row["test"], row["regret"]) == pytest.approx((0.304 / 3, 0.108 / 3))
    assert row["metric"] == "test/accuracy+mcc"
    assert "mix metrics: test/mcc for cola; test/accuracy for rte, sst" in caplog.text


def test_directions_that_differ_allow_no_mean_over_languages(glue):
    with pytest.raises(ReplayError, match="higher accuracy is better, but lower wer"):
        replay.compare("devset", "last", warehouse=glue, metric_for=WER)
    rows = replay.compare("devset", warehouse=glue, metric_for=WER, by="language")
    assert rows["metric"].to_list() == ["test/wer", "test/accuracy", "test/accuracy"]
    assert rows["regret"].to_list() == pytest.approx([0.3, 0.005, 0.003])
