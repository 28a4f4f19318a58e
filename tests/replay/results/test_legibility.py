"""Figures and tables show all that they rest on, and name only what they show."""

import math
from itertools import combinations, pairwise

import pytest

import replay
from analysis.figures import style
from analysis.figures.static.sheet import Drawing
from tests.replay.build import Run, add_task

from .studies import number, views


@pytest.fixture(scope="module")
def losses(tmp_path_factory):
    """One seed of x diverges, and y ends before the baseline's epoch."""
    runs = [
        Run("x", [3, 2, 1], [5, 3, 2]),
        Run("x", [3, 2, 1], [9, 6, math.nan], seed=1),
        Run("x", [1, 2, 3], [4, 4, 3], seed=2),
        Run("y", [1], [1]),
    ]
    root = add_task(tmp_path_factory.mktemp("losses") / "warehouse", runs, metric="loss", higher=False)
    options = {"output": root.parent / "r.html", "warehouse": root, "remaining_runs": True}
    return views(replay.report("fixed:2", "fixed:1", "fixed:3", **options))


def test_a_seed_that_diverges_hides_no_other_in_the_heat_map(losses):
    cells, red, baseline, *_ = losses["regret/0"]["figure"]["data"]
    assert dict(zip(cells["y"], cells["z"], strict=True)) == {
        "y": [0, None, None], "x, seed 0": [3, 1, 0], "x, seed 1": [3, 0, None], "x, seed 2": [1, 1, 0],
    }  # fmt: skip
    assert [row[2] for row in red["z"]] == [None, None, 1, None]
    assert cells["meta"] == {"languages": ["y", "x", "x", "x"], "seeds": [None, "0", "1", "2"]}
    assert baseline["y"] == cells["y"][1:]


def test_tables_give_the_direction_and_both_spreads_over_the_paired_seeds(losses):
    for key in ("summary/0", "means/0/1", "languages/0/0/1", "picks/0/0/x"):
        assert losses[key]["table"]["notes"][0].startswith("Lower")
    for policy, spreads in ((1, [(7 / 3) ** 0.5, 7**0.5]), (2, [0.5**0.5] * 2)):
        x, _ = losses[f"languages/0/0/{policy}"]["table"]["rows"]
        assert [number(x[at]["note"]) for at in (1, 3)] == pytest.approx(spreads, abs=1e-3)


def test_the_slider_says_where_the_baseline_has_no_score(losses):
    slider = losses["slider/0/0"]
    assert (slider["labels"][-1], slider["stops"][0]["readout"][-1]) == (
        "Runs that fixed:2 did not score",
        "1",
    )
    mark = losses["fixed-differences/0/0"]["figure"]["data"][-1]
    assert (mark["name"], mark["x"], mark["y"]) == ("fixed:2 has no score in a run", ["y", "x"], [0, None])
    whole, partial, *_ = losses["fixed-mean/0/0"]["figure"]["data"]
    assert [height is not None for height in whole["y"]] == [True, True, False] and partial["showlegend"]


def test_a_line_without_points_is_not_in_the_legend(root):
    runs = [Run("x", test=[0.1, 0.2, 0.3]), Run("y", test={4: 0.4, 5: 0.5})]
    figure = replay.figure("fixed-mean", "last:of=run", warehouse=add_task(root, runs), remaining_runs=True)
    assert [trace.name for trace in figure.data if trace.showlegend] == ["only the runs with a score there"]


def test_curves_show_members_configs_and_means_over_configs(rival_systems):
    policies = ("average:4,config=a", "last:config=b", "devset:tune=none")
    figure = replay.figure("curves", *policies, warehouse=rival_systems, task="ours", language="x")
    assert len({trace.line.color for trace in figure.data if "config " in (trace.name or "")}) == 4
    [bar] = [trace for trace in figure.data if "4 checkpoints" in str(trace.hovertext)]
    average, _, mean = replay.pick(*policies, warehouse=rival_systems, task="ours", language="x")["test"]
    assert (bar.x, bar.y) == ((1, 4), pytest.approx([100 * average] * 2))
    [marker] = [trace for trace in figure.data if trace.name == "devset:tune=none (mean over configs)"]
    assert marker.marker.symbol != "x" and marker.y == pytest.approx([100 * mean])


def test_policies_with_one_symbol_differ_plainly_in_colour():
    families = [f"{kind}:{size}" for kind in ("average", "vote", "top") for size in range(1, 9)]
    looks = style.looks(dict.fromkeys(families, False))
    assert len({looks[f"{kind}:1"].symbol for kind in ("average", "vote", "top")}) == 3
    for one, other in combinations(looks.values(), 2):
        apart = math.dist(*(bytes.fromhex(look.colour[1:]) for look in (one, other)))
        assert one.symbol != other.symbol or apart > 100
    assert (
        len({look.colour for look in style.looks(dict.fromkeys(map(str, range(100)), False)).values()}) == 100
    )


def test_a_printed_axis_ends_with_its_data_and_its_labels_stand_apart(root):
    add_task(root, [Run("x", [at / 100], [at / 100], config=f"c{at}") for at in range(22)])
    logarithmic = replay.figure("trials", "devset", warehouse=root).to_plotly_json()
    line = {"type": "scatter", "mode": "lines", "x": [100, 1900], "y": [0, 1], "line": {"color": style.INK}}
    crowded = style.figure([line], 380, xaxis=style.axis(tickvals=[100, 110, 120, 1900]), yaxis=style.axis())
    for figure, last in ((logarithmic, 22), (crowded, 1900)):
        drawing = Drawing(figure, 218)
        drawing.sheet.draw_without_rendering()
        [axes] = drawing.panels.values()
        boxes = [label.get_window_extent() for label in axes.get_xticklabels() if label.get_text()]
        assert last < axes.get_xlim()[1] < 1.2 * last
        assert len(boxes) > 1 and all(left.x1 < right.x0 for left, right in pairwise(boxes))
