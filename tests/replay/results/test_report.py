"""The report's content, its figures and its command, without a browser."""

import html
import re
import subprocess
import sys

import duckdb
import polars as pl
import pytest

import replay
from analysis.report import FIGURES, Measure, looks, spread
from analysis.tables import is_share
from replay.results.reporting import fixed_epochs, results
from tests.replay.build import Run, add_task, insert_task, peak, ramp
from warehouse.database.opening import writing
from warehouse.errors import ReplayError

from .studies import POLICIES, number, views

TASK = "a <i>"


def test_every_slider_stop_equals_compare(written, study):
    """On uneven steps, with lower is better, a NaN and an unfinished run."""
    stops = views(written)["slider/1/1"]["stops"]
    # At step 0, only "a" has been evaluated.
    assert stops[0]["readout"][5:8] == ["1 of 3", "0", "2"]
    fixed = [f"fixed:{stop['epoch']}" for stop in stops]
    expected = replay.compare("devlang", *fixed, warehouse=study, task="b").slice(1)
    assert expected["runs"].n_unique() == 3 and expected["delta"].count()
    for stop, row in zip(stops, expected.iter_rows(named=True), strict=True):
        if row["delta"] is None:
            assert stop["readout"][1:6] == ["–"] * 4 + [f"{row['runs']} of 3"]
            continue
        shown = [number(text) for text in stop["readout"][1:4]]
        assert shown == pytest.approx([row["test"], row["baseline_score"], row["delta"]], abs=0.000501)
        assert stop["readout"][4:6] == [
            f"{row['better']} / {row['equal']} / {row['worse']}",
            f"{row['runs']} of 3",
        ]


def test_lower_is_better_turns_the_verdict_and_the_colours(root, tmp_path):
    # The test loss is the epoch in thousandths, so the earlier pick wins.
    runs = [Run(f"l{at}", [-value for value in peak(8 + at, 20)], ramp(20)) for at in range(7)]
    add_task(root, runs, metric="loss", higher=False)
    found = views(replay.report("devset", "fixed:2", output=tmp_path / "r.html", warehouse=root))
    assert "fixed:2 beats devset by 0.009000" in found["verdict/0/0/1"]["html"]
    [bars] = found["differences/0/0/1"]["figure"]["data"]
    assert (bars["name"], bars["y"][0]) == ("fixed:2 better", -0.006)
    assert found["regret/0"]["figure"]["data"][0]["z"][0][:3] == [0, 0.001, 0.002]


def test_a_verdict_on_the_runs_that_lasted_claims_no_more(root, tmp_path):
    runs = [Run(f"l{at}", peak(2, 9), ramp(9)) for at in range(7)] + [Run("short", peak(2, 5), ramp(5))]
    page = replay.report(
        "devset",
        "fixed:5",
        "fixed:9",
        remaining_runs=True,
        warehouse=add_task(root, runs),
        output=tmp_path / "r.html",
    )
    whole, censored = (views(page)[f"verdict/0/0/{policy}"]["html"] for policy in (1, 2))
    assert "fixed:5 beats devset by 0.30 points<" in whole and "no random sample" not in whole
    assert "fixed:9 is ahead of devset by 0.70 points (comparing 7 of 8 runs)" in censored
    assert "no random sample" in censored


def test_figure_one_pairs_the_same_seeds(root):
    runs = [Run("a", peak(2, 9), ramp(9)), Run("a", peak(4, 5), ramp(5), seed=1)]
    [points] = replay.figure(
        "epochs", "devset", "fixed:7", remaining_runs=True, warehouse=add_task(root, runs)
    ).data
    assert (points.x, points.y) == ((5,), (0.5,))


def test_dev_sizes_equal_compare(written, study):
    drawn, whole, *_ = views(written)["dev-size/0"]["figure"]["data"]
    draws = re.search(r"(\d+) draws", drawn["name"])[1]
    sized = [f"devset:size={size},draws={draws}" for size in drawn["x"]]
    expected = replay.compare("devset", *sized, warehouse=study, task=TASK)
    assert drawn["x"] == [2, 5, 10, 20]
    assert [whole["y"][0], *drawn["y"]] == pytest.approx(list(100 * expected["test"]), abs=1e-3)
    assert drawn["error_y"]["array"] == pytest.approx(list(100 * expected["draw_sd"][1:]), abs=1e-3)


def test_dev_sizes_keep_to_a_plain_budget_and_mark_exhausted_draws(root):
    """Where epoch 2 wins in a sample, a rule that extends would want an epoch 3."""
    runs = [Run("a", [8 / 11, 3 / 11], ramp(2), outcomes={"dev": ["1" * 8 + "000", "0" * 8 + "111"]})]
    with writing(add_task(root, runs, rule=(2, 1))) as db:
        insert_task(db, runs, rule=(3, None), task="u")
        db.execute("""UPDATE run_index SET provenance = '{"ended_by": "budget"}' WHERE task = 'u'""")
    plain, short = (replay.figure("dev-size", "devset", warehouse=root, task=t).data[0] for t in "tu")
    assert plain.x == short.x == (2, 5, 10)
    assert plain.name.startswith("devset:2 on a sample") and plain.marker.symbol == ("circle",) * 3
    assert short.marker.symbol == ("circle-open",) * 3
    assert all("exhausted" in text for text in short.hovertext)


def test_costs_equal_compare(written, study):
    _, *points = views(written)["cost/0/0"]["figure"]["data"]
    expected = replay.compare(*POLICIES, warehouse=study, task=TASK)
    expected = expected.sort(expected["test"].is_null(), maintain_order=True)  # Those not drawn come last.
    assert [point["x"][0] for point in points] == pytest.approx(list(expected["epochs"]))
    assert [point["y"][0] for point in points] == pytest.approx(list(100 * expected["test"]))


def test_the_sql_in_the_page_gives_the_picks(written, study):
    query = re.search(r'<pre class="sql">(.*)</pre>', views(written)["method/0"]["html"], re.DOTALL)[1]
    with duckdb.connect(study / "warehouse.duckdb", read_only=True) as db:
        found = pl.DataFrame(db.sql(html.unescape(query)))
    columns = ["language", "seed", "policy", "epoch", "test", "status"]
    assert found[columns].rows() == replay.pick(*POLICIES, warehouse=study, task=TASK)[columns].rows()


@pytest.mark.parametrize(
    "name", [name for name in FIGURES if name not in ("trials", "search-cost", "window")]
)
def test_each_figure_is_the_one_in_the_page(written, study, name):
    run = {"language": "007", "seed": 1} if name == "curves" else {}
    figure = replay.figure(name, *POLICIES, warehouse=study, task=TASK, **run)
    key = "curves/0/1/007" if run else next(key for key in views(written) if key.startswith(f"{name}/0"))
    in_page = views(written)[key]["figure"]["data"][0]
    assert (list(figure.data[0].x), list(figure.data[0].y)) == (in_page["x"], in_page["y"])
    assert figure.layout.yaxis.title.text or name == "regret"
    assert name in replay.figure.__doc__


def test_unfinished_runs_count_only_on_request(written, study, tmp_path):
    assert "1 run unfinished" in views(written)["verdict/1/0/1"]["html"]
    path = replay.report(output=tmp_path / "r.html", warehouse=study, task="b", include_unfinished=True)
    assert views(path)["slider/0/0"]["stops"][2]["readout"][5] == "4 of 4"


@pytest.mark.parametrize(
    ("runs", "policies", "headline"),
    [
        ([Run("a", peak(2, 5), ramp(5))], [], "Without a dev set, there is only last (0.50%)."),
        ([Run("a", peak(2, 5), ramp(5))], ["devset"], "devset scores 0.20% over 1 run"),
        ([Run("a", peak(2, 5), ramp(5))], ["devset", "fixed:2"], "devset and fixed:2 tie"),
        ([Run("a", peak(2, 5), ramp(5))], ["fixed:9", "oracle"], "oracle (upper bound) scores 0.50%"),
        ([Run("a", [], ramp(5)), Run("b")], ["last", "fixed:2"], "last is ahead of fixed:2 by 0.30 points"),
        ([Run("a", peak(2, 5), ramp(5), status="running")], [], "No run was scored by both"),
        ([Run("a", [float("nan")] * 3, [float("inf")] * 3)], [], "No run was scored by both"),
    ],
)
def test_thin_evidence_still_gives_a_report(root, tmp_path, runs, policies, headline):
    path = replay.report(*policies, output=tmp_path / "r.html", warehouse=add_task(root, runs))
    assert headline in path.read_text(encoding="utf-8")


def test_a_task_that_cannot_be_replayed_is_named(study, tmp_path):
    path = replay.report("last", output=tmp_path / "r.html", warehouse=study, metric="perplexity")
    assert "asked for: a &lt;i&gt;, c." in path.read_text(encoding="utf-8")


def test_thinning_keeps_the_means_and_the_picks(root, tmp_path, monkeypatch):
    for module, limits in {
        results: {"MAX_CURVE_POINTS": 1, "MIN_POINTS_PER_CURVE": 10, "MAX_BASELINES": 1},
        fixed_epochs: {"MAX_PICKS": 1, "MAX_LANGUAGES": 2},
    }.items():
        for name, limit in limits.items():
            monkeypatch.setattr(module, name, limit)
    add_task(root, [Run(f"l{at}", peak(13 + at, 100), ramp(100)) for at in range(5)])
    found = views(replay.report(output=tmp_path / "r.html", warehouse=root))
    for said in (
        "Only devset can be the baseline",
        "10 of 100 epochs",
        "2 of 5 languages",
        "about 10 evenly",
    ):
        assert said in found["thinned/0"]["html"]
    assert found["slider/0/0"]["stops"][-1]["readout"][:4] == ["100", "10.00%", "1.50%", "+8.50 points"]
    assert found["curves/0/0/l0"]["figure"]["data"][0]["x"] == sorted({*range(1, 100, 10), 13, 16, 100})


def test_a_policy_keeps_its_colour():
    one, other = looks({"last": False, "devlang": False}), looks({"devlang": False, "devset": False})
    assert one["devlang"] == other["devlang"]
    many = looks({f"fixed:{at}": False for at in range(40)})
    assert len({(look.colour, look.symbol) for look in many.values()}) == 40


@pytest.mark.parametrize(
    ("metric", "low", "high", "value", "text"),
    [
        ("accuracy", 0, 0.9, 0.5134, "51.34%"),
        ("accuracy", 10, 90, 51.34, "51.34"),
        ("loss", 0.1, 0.9, 0.5134, "0.5134"),
        ("accuracy_loss", 0.1, 0.9, 0.5134, "0.5134"),
        ("power", 0.1, 0.9, 0.5134, "0.5134"),
        ("accuracy", 0, 1, -2e-6, "−0.0002%"),
        ("loss", 1, 2, float("nan"), "NaN"),
    ],
)
def test_only_rates_read_as_percentages(metric, low, high, value, text):
    assert Measure.of("test", metric, low, high, is_share(metric, low, high)).score(value) == text


def test_spread_keeps_both_ends():
    assert (spread(range(101), 3), spread("ab", 5), spread("abc", 0)) == ([0, 50, 100], ["a", "b"], [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "r.pdf"], "must end in .html"),
        (["-o", "."], "is a folder"),
        (["--figure", "pie"], "The figures are differences,"),
        (["--figure", "regret"], "Choose it with --task"),
        (["--figure", "dev-size", "--task", "c"], "per-example dev outcomes"),
        (["devset", "--figure", "epochs", "--task", "c"], "Name a second"),
        (["--figure", "curves", "--task", "c", "--language", "w"], ": x, y, z"),
        (["--figure", "curves", "--task", "c", "--seed", "4"], "has no seed 4"),
        (["--figure", "regret", "--task", "c", "--seed", "0"], "not for regret"),
        (["--seed", "0"], "goes with --figure curves"),
        (["--figure", "curves", "--seed", "every"], "a whole number or all"),
        (["--figure", "cost", "-o", "f.eps"], "must end in .pdf, .svg"),
        (["--figure", "cost", "-o", "f.pdf", "--width", "8"], "such as 12cm"),
        (["--figure", "cost", "--width", "page"], "A width goes with"),
        (["fixed:1..500"], "at most 100"),
    ],
)
def test_mistakes_are_explained(cli, study, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in cli("report", "-w", study, *arguments, ok=False).err
    assert list(tmp_path.iterdir()) == []


def test_a_task_without_main_runs_is_refused(root, tmp_path):
    add_task(root, [Run("a", peak(2, 5), phase="selection")])
    with pytest.raises(ReplayError, match="no main runs"):
        replay.report(output=tmp_path / "r.html", warehouse=root)


def test_the_command_works_beside_a_users_own_package(study, tmp_path):
    (tmp_path / "analysis").mkdir()
    (tmp_path / "analysis" / "__init__.py").write_text("raise SystemExit('the wrong package')")
    command = [sys.executable, "-m", "replay", "report", "-w", study, "--task", "c", "-o", "new/r.html"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert printed == f"{tmp_path / 'new' / 'r.html'}\n"
    assert "verdict/0/0/1" in views(tmp_path / "new" / "r.html")


def test_the_report_takes_a_small_percentage_for_no_fraction(root, tmp_path):
    """Only the dev curve shows that these error rates are percentages already."""
    for task in ("t", "u"):
        add_task(root, [Run("a", [30, 0.8], [0.9, 0.75])], task=task, metric="wer", higher=False)
    found = views(replay.report("devset", "fixed:1", warehouse=root, output=tmp_path / "r.html"))
    assert "devset scores 0.7500 and fixed:1 0.9000" in found["verdict/0/0/1"]["html"]
    assert found["curves/0/0/a"]["figure"]["data"][0]["y"] == [30, 0.8]
    assert found["ranking/"]["figure"]["data"][0]["x"] == [0.75, 0.9]


def test_a_swept_error_rate_reads_in_percent_though_it_passes_one(root):
    add_task(root, [Run("a", [1.2, 0.5], [1.25, 0.5])], metric="wer", higher=False)
    with writing(root) as db:
        db.execute("""UPDATE tasks SET settings = '{"error_rates": true}'""")
    assert replay.figure("curves", "devset", warehouse=root).data[1].y == (125, 50)


def test_only_the_runs_behind_a_number_mark_it_as_exhausted(root, tmp_path):
    """The rule fires in the one seed that is paired."""
    runs = [
        Run("x", peak(2, 4), ramp(4)),
        Run("x", peak(2, 2), ramp(2), seed=1, status="running"),
        Run("x", ramp(3), ramp(3), seed=2),
    ]
    patience = "patience:1,exhausted=score"
    asked = {"warehouse": add_task(root, runs), "remaining_runs": True}
    page = replay.report("fixed:4", patience, output=tmp_path / "r.html", **asked)
    found = views(page)
    assert replay.compare("fixed:4", patience, **asked)["runs", "exhausted"].row(1) == (1, 0)
    for name in ("differences", "epochs"):
        for pair in ("0/1", "1/0"):
            [trace] = found[f"{name}/0/{pair}"]["figure"]["data"]
            assert trace["name"] == "fixed:4 better"
    badges = [row[0]["badges"] for row in found["summary/0"]["table"]["rows"]]
    assert badges == [["1 censored"], ["1 exhausted"]]
    [row] = found["languages/0/0/1"]["table"]["rows"]
    assert row[3]["badges"] == ["exhausted in 1 of 3 seeds", "unfinished in 1 of 3 seeds"]
    for policies in (("last", patience), (patience, "last")):
        assert "exhausted" in replay.figure("differences", *policies, warehouse=root).data[-1].name


def test_an_unfinished_run_that_counts_and_is_censored_allows_no_win(root, tmp_path):
    runs = [Run(f"l{at}", peak(2, 9), ramp(9)) for at in range(7)]
    add_task(root, [*runs, Run("short", peak(2, 5), ramp(5), status="running")])
    asked = {"warehouse": root, "output": tmp_path / "r.html", "include_unfinished": True}
    asked["remaining_runs"] = True
    assert (
        "fixed:9 is ahead of" in views(replay.report("devset", "fixed:9", **asked))["verdict/0/0/1"]["html"]
    )
