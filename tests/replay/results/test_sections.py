"""The figures of searches, windows and rival systems have the command line's numbers."""

import pytest

import replay
from replay import ReplayError
from replay.results.reporting import searches
from tests.replay.build import Run, add_task

from .rivals import TASKS
from .studies import views


def by_name(figure):
    return {trace.name: (list(trace.x), list(trace.y)) for trace in figure.data}


def percent(scores):
    return pytest.approx([100 * score for score in scores], rel=1e-5)


def test_a_search_is_drawn_as_compare_gives_it(rival_systems):
    where = {"warehouse": rival_systems, "task": "ours"}
    policies = ("devset", "fixed:2,trials=2", "devset:tune=none", "median")
    rows = replay.compare("devset:trials=1..3", "fixed:2,trials=1..3", *policies[2:], **where)
    assert rows["test"].n_unique() > 3
    scores, epochs = rows["test"].to_list(), rows["epochs"].to_list()
    assert by_name(replay.figure("trials", *policies, **where)) == {
        "devset": ([1, 2, 3], percent(scores[:3])),
        "fixed:2": ([1, 2, 3], percent(scores[3:6])),
        "devset:tune=none": ([1], percent(scores[6:7])),
        "median": ([3], percent(scores[7:])),
    }
    assert by_name(replay.figure("search-cost", **where))["devset"] == (epochs[:3], percent(scores[:3]))


def test_a_mean_over_fewer_runs_stands_apart(root):
    """One config of y has no test score, so a search that could end with it has none."""
    runs = [Run(language, [0.9], [0.8], config="a") for language in "xy"]
    runs += [Run("x", [0.1], [0.2], config="b"), Run("y", [0.1], [float("nan")], config="b")]
    drawn = by_name(replay.figure("trials", "devset", warehouse=add_task(root, runs)))
    assert drawn == {"devset (1 without a score)": ([2], [80])}
    drawn = by_name(replay.figure("trials", "devset", warehouse=root, remaining_runs=True))
    assert drawn == {"devset": ([2], [80]), "devset (fewer runs)": ([1], [50])}


def test_the_page_leaves_a_large_search_to_the_figure(root, tmp_path, monkeypatch):
    monkeypatch.setattr(searches, "MAX_PICKS", 1)
    add_task(root, [Run("x", [at / 100], [at / 100], config=f"c{at}") for at in range(30)])
    found = views(replay.report("devset", warehouse=root, output=tmp_path / "r.html"))
    assert "--figure trials" in found["thinned/0"]["html"]
    [curve] = replay.figure("trials", "devset", warehouse=root).data
    assert (curve.x[:3], curve.x[-1], curve.y[0], curve.y[-1]) == ((1, 2, 3), 30, 14.5, 29)


def test_windows_are_those_that_were_named(rival_systems):
    where, policies = {"warehouse": rival_systems, "task": "ours"}, ("last", "average:2..4:2", "ema:0.75")
    last, two, four, ema = replay.compare(*policies, **where)["test"]
    drawn = by_name(replay.figure("window", *policies, "average:3", **where))
    assert drawn.pop("last")[1] == percent([last, last])
    assert drawn == {
        "average:N (1 without a score)": ([2, 4], percent([two, four])),
        "ema:0.75": ([4], percent([ema])),
    }
    with pytest.raises(ReplayError, match="Name the combinations"):
        replay.figure("window", **where)


def test_systems_are_drawn_as_rank_gives_them(rival_systems):
    rows = replay.rank("devset", "last", warehouse=rival_systems)
    assert by_name(replay.figure("ranking", "devset", "last", warehouse=rival_systems)) == {
        name: (percent(rows.filter(task=task)["test"]), [0, 1])
        for task, name in zip(TASKS, ("ours", "theirs &lt;b&gt;"), strict=True)
    }


def test_a_band_spans_the_seeds_where_all_have_a_score(root):
    nan = float("nan")
    runs = [
        Run("x", test={1: 0.1, 3: 0.3, 4: 0.5, 5: 0.6}),
        Run("x", test={1: 0.3, 2: 0.6, 4: 0.7}, seed=1),
        Run("y", test=[0.2, 0.2, nan, 0.4]),
        Run("y", test=[0.4, 0.6, 0.8, 0.6], seed=1),
    ]
    figure = replay.figure("curves", "last", language=["y", "x"], warehouse=add_task(root, runs))

    def heights(name, axis):
        return [list(trace.y) for trace in figure.data if (trace.name, trace.yaxis) == (name, axis)]

    assert [note.text for note in figure.layout.annotations] == ["y, 2 seeds", "x, 2 seeds"]
    assert heights("test accuracy", "y") == [[30, 40, None, 50]]
    assert heights("one seed alone", "y") == [[None, 60, 80, 60]]
    assert heights("test accuracy", "y2") == [[20, 40, 47.5, 60, None]]
    assert heights("range of seeds", "y2") == [[30, 60, 65, 70, 50, 30, 20, 10]]
    assert heights("one seed alone", "y2") == [[None, None, None, 50, 60]]
    assert heights("last", "y2") == [[60, 70]]
    one, every = (
        replay.figure("curves", "last", language="x", seed=s, warehouse=root) for s in (None, "all")
    )
    assert (list(one.data[0].y), every.data[0].name) == ([10, 30, 50, 60], "range of seeds")


def test_a_mean_says_when_the_baseline_leaves_runs_out(root):
    runs = [Run("x", [0.1, 0.9], [0.1, 0.8], config=config) for config in "ab"]
    add_task(root, runs + [Run("y", [0.9], [0.2], config=config) for config in "ab"])
    for name, kind in (("cost", "mean"), ("trials", "expected")):
        whole, part = (
            replay.figure(name, first, "last", warehouse=root, remaining_runs=True)
            for first in ("devset", "fixed:2")
        )
        assert (whole.data[-1].y[-1], whole.layout.yaxis.title.text) == (50, f"{kind} test accuracy (%)")
        assert part.data[-1].y[-1] == 80
        assert part.layout.yaxis.title.text == f"{kind} test accuracy (%)<br>over 1 of 2 runs"
    line = replay.figure("fixed-mean", "fixed:2", warehouse=root, remaining_runs=True).data[0]
    assert line.name == "all runs that fixed:2 scored"


def test_dev_sizes_rest_on_the_same_runs_and_count_them(root):
    """b has no outcomes. In c, the last epoch has no test score, and wins only on three examples or more."""
    rivals = ["1" * at + "0" + "1" * (2 - at) + "1" * 3 for at in range(3)]
    runs = [
        Run("a", [1, 0], [0.9, 0.8], outcomes={"dev": ["111111", "000000"]}),
        Run("b", [0.7, 0.3], [0.1, 0.2]),
        Run("c", [5 / 6] * 3 + [1], [0.5] * 3 + [float("nan")], outcomes={"dev": [*rivals, "111111"]}),
    ]
    with pytest.raises(ReplayError, match="has no score in 1 of 3 runs"):
        replay.figure("dev-size", "fixed:1", warehouse=add_task(root, runs))
    figure = replay.figure("dev-size", "fixed:1", warehouse=root, remaining_runs=True)
    assert (figure.data[0].x, figure.data[0].y, figure.data[-1].y[0]) == ((2, 5), (90, 90), 90)
    assert figure.layout.yaxis.title.text.endswith("over 1 of 3 runs")


def test_a_policy_without_a_stop_is_not_said_to_lack_a_score(rival_systems, tmp_path):
    (own := tmp_path / "own.sql").write_text("SELECT run_id, max(epoch) AS epoch FROM curves GROUP BY run_id")
    figure = replay.figure("search-cost", "devset", own, warehouse=rival_systems, task="ours")
    assert figure.data[-1].name.endswith("(it has no stop)")


def test_the_difference_in_epochs_is_named_for_what_was_asked(root):
    """Both policies pick step 200."""
    add_task(root, [Run("a", {100: 0.1, 200: 0.9, 300: 0.1}, {100: 0.1, 200: 0.2, 300: 0.3})], unit="step")
    figure = replay.figure("epochs", "devset", "fixed:240", warehouse=root)
    assert (figure.data[0].x, figure.layout.xaxis.title.text) == ((40,), "fixed:240 − devset (asked steps)")


def test_a_band_is_no_mean_of_the_seeds_that_have_the_curve(root):
    runs = [Run("x", [0.1, 0.2], [0.2, 0.4]), Run("x", [0.3, 0.4], seed=1)]
    drawn = by_name(replay.figure("curves", "devset", seed="all", warehouse=add_task(root, runs)))
    assert [drawn[name][1] for name in ("dev accuracy", "test accuracy", "one seed alone")] == [
        [20, 30], [None, None], [20, 40],
    ]  # fmt: skip


def test_curves_say_which_language_they_show_and_which_runs_are_unfinished(root, cli, tmp_path):
    runs = [Run(language, [0.1, 0.2], [0.2, 0.4]) for language in "xy"]
    add_task(root, [*runs, Run("x", [0.3], [0.3], seed=1, status="running")])
    one, both = (replay.figure("curves", "last", language="x", seed=s, warehouse=root) for s in (1, "all"))
    assert one.data[2].name == "last (unfinished)"
    assert both.layout.annotations[0].text == "x, 2 seeds (1 unfinished)"
    said = cli("report", "last", "--figure", "curves", "-w", root, "-o", tmp_path / "f.svg").err
    assert "These are the curves of x." in said and "left out" not in said
