"""`compare` and the report on a task with configs, and with a metric for each language."""

import pytest

import replay
from tests.replay.build import Run, add_task

from .studies import number, views


def run(language, config, dev, outcomes):
    test = [bits.count("1") / 4 for bits in outcomes]
    mcc = {("dev", "mcc"): dev, ("test", "mcc"): [score - 0.5 for score in test]}
    return Run(language, dev, test, config=config, outcomes={"test": outcomes}, other=mcc)


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    """`devset` picks epoch 1 of a, `last:tune=dev` epoch 2 of b, and the best test score is in c."""
    runs = [
        run(language, *config)
        for language in "xy"
        for config in (
            ("a", [0.9, 0.1], ["1000", "0000"]),
            ("b", [0.1, 0.5], ["0000", "0111"]),
            ("c", [0.2, 0.2], ["1111", "0000"]),
        )
    ]
    return add_task(tmp_path_factory.mktemp("search") / "w", runs, directions={"mcc": True})


def test_compare_follows_each_policys_own_config(search):
    rows = replay.compare(
        "devset", "last:tune=dev", "last:tune=none", warehouse=search, by="language", language="x"
    )
    assert rows.select("runs", "test", "regret", "epochs", "gained", "lost").rows() == [
        (1, 0.25, 0.75, 6, None, None),
        (1, 0.75, 0.25, 6, 3, 1),
        (1, 0.25, 0.75, 2, None, None),
    ]


def test_the_report_counts_a_search_once_and_draws_the_chosen_configs(search, tmp_path):
    policies, options = ("devset", "last:tune=dev", "last:tune=none"), {"metric_for": {"y": "mcc"}}
    found = views(replay.report(*policies, warehouse=search, output=tmp_path / "r.html", **options))
    verdict = found["verdict/0/0/1"]["html"]
    assert "3 configs" in verdict and "mix metrics" in verdict and "left out" not in verdict
    drawn = {trace.get("name"): trace["y"] for trace in found["curves/0/0/x"]["figure"]["data"]}
    assert drawn == {
        "dev accuracy, config a": [90, 10], "test accuracy, config a": [25, 0], "devset": [25],
        "dev accuracy, config b": [10, 50], "test accuracy, config b": [0, 75], "last:tune=dev": [75],
        None: [0.5, 1],
        "last:tune=none (mean over configs)": [25],  # the stops
    }  # fmt: skip
    assert found["curves/0/0/y"]["figure"]["data"][1]["name"] == "test mcc, config a"
    assert [row[1]["text"] for row in found["picks/0/0/x"]["table"]["rows"]] == ["a", "b", "–"]
    stops = found["slider/0/0"]["stops"]
    assert [(number(stop["readout"][1]), stop["readout"][5]) for stop in stops] == [
        (0, "2 of 2"),
        (-0.25, "2 of 2"),
    ]
    assert found["cost/0/0"]["figure"]["data"][0]["x"] == [1, 2]


def test_the_slider_leaves_out_a_search_that_is_unfinished(root, tmp_path):
    """The baseline needs one config, which is finished. For y, a fixed stop waits for x's other config."""
    runs = [Run(language, [0.5, 0.6], [0.5, 0.6], config="a") for language in "xy"]
    runs += [Run("x", [0.9], [0.1], config="b", status="running"), Run("y", [0.1], [0.2], config="b")]
    page = replay.report("devset:config=a", warehouse=add_task(root, runs), output=tmp_path / "r.html")
    assert replay.compare("devset:config=a", "fixed:1", warehouse=root)["runs", "test"].row(1) == (1, 0.5)
    readout = views(page)["slider/0/0"]["stops"][0]["readout"]
    assert readout[1:6] == ["50.00%", "60.00%", "−10.00 points", "0 / 0 / 1", "1 of 1"]
    assert views(page)["regret/0"]["figure"]["data"][0]["y"] == ["x"]


def test_a_search_without_dev_scores_gets_fixed_stops_at_a_random_config(root, tmp_path):
    add_task(root, [Run("x", test=[0.1, score], config=name) for name, score in (("a", 0.2), ("b", 0.3))])
    found = views(replay.report("last:config=a", "last:config=b", warehouse=root, output=tmp_path / "r.html"))
    assert "last:config=b scores 30.00%" in found["verdict/0/0/1"]["html"]
    assert found["slider/0/0"]["stops"][1]["readout"][1] == "25.00%"
