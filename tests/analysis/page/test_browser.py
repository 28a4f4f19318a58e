"""The report in headless Chromium. Opening a page is slow, so most tests share one."""

import io
from dataclasses import replace
from xml.etree import ElementTree

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import replay
from replay.results.reporting import results

from ...replay.build import Run, add_task, folds_of, peak
from ...replay.results import rivals
from ...replay.results.studies import LANGUAGES, ODD_NAMES, POLICIES, number
from .browsing import choose, chromium, follow, opened, point_at, rows, saved, settle, texts, traces

TASK = "a <i>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def shared_page(browser, study):
    """On the remaining runs, so that each part has numbers to check."""
    written = replay.report(
        *POLICIES, output=study.parent / "rest.html", warehouse=study, remaining_runs=True
    )
    with opened(browser, written) as page:
        yield page


@pytest.fixture
def page(shared_page):
    """On the first task and pair. No test may cause a console message or a request."""
    follow(shared_page, task=TASK, baseline="devset", policy="devlang")
    yield shared_page
    assert shared_page.complaints == []


@pytest.mark.parametrize(("baseline", "policy"), [("devset", "devlang"), ("patience:4", "devset")])
def test_the_numbers_are_those_of_compare(page, study, baseline, policy):
    follow(page, task=TASK, baseline=baseline, policy=policy)
    expected = replay.compare(baseline, *POLICIES, warehouse=study, remaining_runs=True)
    row = expected.filter(task=pl.lit(TASK), policy=pl.lit(policy)).row(0, named=True)

    def points(key):
        return pytest.approx(100 * row[key], abs=0.00501)

    of_task = [cells for cells in rows(page, "summary") if cells[0].startswith(TASK)]
    [shown] = [cells for cells in of_task if cells[1].startswith(policy)]
    assert [number(shown[2]), number(shown[3])] == [points("test"), points("delta")]
    assert [number(end) for end in shown[4].split(" to ")] == [points("ci_low"), points("ci_high")]
    assert number(shown[5]) == pytest.approx(row["p_uncorrected"], abs=0.000501)
    assert shown[6] == f"{row['better']} / {row['equal']} / {row['worse']}"
    assert (number(shown[7]), number(shown[9])) == (points("regret"), row["runs"])
    assert [int(cells[1]) for cells in rows(page, "counts")] == [row["better"], row["equal"], row["worse"]]
    means = [number(cells[1]) for cells in rows(page, "means")]
    assert means == [points(key) for key in ("baseline_score", "test", "delta", "max_delta")]
    headline = page.inner_text(".verdict[aria-current=true] .headline")
    assert headline.startswith(policy if row["delta"] > 0 else baseline)
    scope = f" (comparing {row['runs']} of 16 runs)" if row["left_out"] else ""
    assert headline.endswith(f"by {100 * abs(row['delta']):.2f} points{scope}")
    file = pl.read_csv(io.BytesIO(saved(page, "summary")[1]))
    same = ["task", "policy", "delta", "ci_low", "ci_high", "p_value", "worse", "regret", "epochs", "runs"]
    assert_frame_equal(file[same], expected[same], check_exact=True)


@pytest.mark.parametrize(("epoch", "ended"), [(3, []), (14, ["short", "007"])])
def test_the_slider_shows_the_fixed_policy(page, study, epoch, ended):
    page.fill("#stop", str(epoch))
    page.wait_for_function(
        "at => document.querySelector('#fixed-differences [data-view]').stop.epoch == at", arg=epoch
    )
    options = {"warehouse": study, "task": TASK, "remaining_runs": True}
    row = replay.compare("devset", f"fixed:{epoch}", **options).row(1, named=True)
    readout = page.locator("#readout dd").all_inner_texts()
    expected = [epoch, *(100 * row[key] for key in ("test", "baseline_score", "delta"))]
    assert [number(text) for text in readout[:4]] == pytest.approx(expected, abs=0.00501)
    assert readout[5:] == [f"{row['runs']} of 16", str(row["left_out"])]

    languages = replay.compare("devset", f"fixed:{epoch}", by="language", **options).gather_every(2, 1)
    bars, crosses, *_ = traces(page, "fixed-differences")
    names = bars["meta"]["languages"]
    expected = dict(languages.select("language", 100 * pl.col("delta")).rows())
    assert dict(zip(names, bars["y"], strict=True)) == pytest.approx(expected, abs=1e-3)
    assert [name for name, y in zip(names, crosses["y"], strict=True) if y is not None] == ended
    assert traces(page, "fixed-mean")[2]["x"] == [epoch]


def test_a_bar_that_runs_off_the_axis_is_marked_in_the_saved_file(page):
    page.fill("#stop", "1")
    name, content = saved(page, "fixed-differences")
    bars, *marks = traces(page, "fixed-differences")
    low, _ = page.eval_on_selector("#fixed-differences .js-plotly-plot", "plot => plot.layout.yaxis.range")
    [cut] = [mark for mark in marks if mark["marker"]["symbol"] == "triangle-down"]
    assert cut["y"] == [low if height < low else None for height in bars["y"]] and low in cut["y"]
    assert name.endswith("-at-1.svg") and b"the bar goes on past the axis" in content


def test_the_slider_snaps_to_recorded_steps(page):
    choose(page, task="b")
    page.fill("#stop", "415")
    assert page.inner_text("#readout dd") == page.input_value("#stop") == "400"
    page.press("#stop", "ArrowRight")
    assert page.inner_text("#readout dd") == "470"


def test_a_click_opens_the_curves_with_picks_and_stops(page, study):
    [bars, *_] = traces(page, "differences")
    language = bars["meta"]["languages"][1]
    assert page.input_value("#language") != language
    page.mouse.click(*point_at(page, "differences", 1, bars["y"][1] / 2))
    choose(page, seed="1")
    assert page.input_value("#language") == language

    picks = replay.pick(*POLICIES, warehouse=study, task=TASK).filter(language=pl.lit(language), seed=1)
    dev, test, *marks = traces(page, "curves")
    for pick in picks.iter_rows(named=True):
        marker, *stop = [mark for mark in marks if mark["legendgroup"] == pick["policy"]]
        assert (marker["x"], marker["y"]) == ([pick["epoch"]], [pytest.approx(100 * pick["test"])])
        assert [line["x"][0] for line in stop] == [pick["stopped_at"]] * (pick["status"] == "ok")
        at = test["x"].index(pick["epoch"])
        assert (dev["y"][at], test["y"][at]) == pytest.approx((100 * pick["dev"], 100 * pick["test"]))


def test_a_click_on_the_heat_map_opens_that_row_even_beside_another_rows_pick(page):
    cells, picks, *_ = traces(page, "regret")
    languages, epochs = (
        cells["meta"]["languages"],
        dict(zip(picks["meta"]["languages"], picks["x"], strict=True)),
    )
    for row in (2, 4, 6):
        # At the edge of the row, towards the marker.
        page.mouse.click(*point_at(page, "regret", epochs[languages[row + 1]], row + 0.4))
        page.wait_for_function(
            "() => document.getElementById('regret').getBoundingClientRect().top > innerHeight"
        )
        assert page.input_value("#language") == languages[row]
        settle(page)


def test_names_stay_text(page):
    assert sorted(cells[0] for cells in rows(page, "languages")) == sorted(LANGUAGES)
    assert sorted(page.locator("#differences .xtick text").all_text_contents()) == sorted(LANGUAGES)
    assert page.inner_text(".verdict .eyebrow b") == TASK
    for trace in traces(page, "epochs"):
        for name, x, y in zip(trace["meta"]["languages"], trace["x"], trace["y"], strict=True):
            point_at(page, "epochs", x, y)
            label = "name => document.querySelector('#epochs .hovertext .line')?.textContent === name"
            page.wait_for_function(label, arg=name, timeout=20_000)
    for row, name in enumerate(traces(page, "regret")[0]["meta"]["languages"]):
        if name in ODD_NAMES:
            point_at(page, "regret", 1, row)
            page.wait_for_function(label.replace("#epochs", "#regret"), arg=name, timeout=20_000)
    assert b"'=1+1" in saved(page, "languages")[1]


def test_the_table_searches_and_sorts(page):
    page.fill("#search", "ARAB")
    assert [cells[0] for cells in rows(page, "languages")] == ["Ärabic"]
    page.fill("#search", "")
    for descending in (False, True):
        page.click("#languages th button:has-text('devlang − devset')")
        *scored, unscored = rows(page, "languages")
        differences = [number(cells[5]) for cells in scored]
        assert differences == sorted(differences, reverse=descending)
        assert unscored[0] == "short"


def test_censored_and_exhausted_picks_are_marked(page, study):
    assert "2 runs of devlang censored" in page.inner_text(".verdict[aria-current=true]")
    assert traces(page, "differences")[-1]["name"] == "no score: censored"
    page.click("#languages td button:has-text('short')")
    settle(page)
    legend = page.locator("#curves .legendtext").all_text_contents()
    assert legend[2:] == ["devset", "devlang (censored)", "patience:4 (censored)"]
    assert texts(page, "#picks .badge") == ["censored", "censored"]
    picks = replay.pick("patience:4", warehouse=study, task=TASK).filter(status="exhausted")
    follow(page, task=TASK, language=picks["language"][0], seed=picks["seed"][0])
    assert texts(page, "#curves .legendtext")[-1] == "patience:4 (exhausted)"
    assert texts(page, "#picks .badge") == ["exhausted"]


def test_a_figure_saves_as_svg(page):
    texts = {
        "".join(node.itertext()) for node in ElementTree.fromstring(saved(page, "differences")[1]).iter()
    }
    assert texts >= set(LANGUAGES)


def test_a_task_without_test_scores_is_labelled(page):
    page.click(".verdict[data-task='2']")
    settle(page)
    verdict = page.inner_text(".verdict[aria-current=true]")
    assert "cannot be compared" in verdict and "devset selected on the scores that are reported" in verdict
    assert "not test scores" in verdict and "points" not in verdict
    assert [trace["name"] for trace in traces(page, "curves") if "hovertemplate" in trace] == ["dev accuracy"]
    assert not any("test" in text for text in page.locator(".js-plotly-plot text").all_text_contents())
    assert not page.is_visible("#dev-size")


def test_a_thinned_report_says_so(browser, study, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "MAX_CURVES", 4)
    path = replay.report("devset", "devlang", output=tmp_path / "thin.html", warehouse=study, task=TASK)
    with opened(browser, path) as page:
        settle(page)
        assert "Curves are kept for 4 of 16 runs" in page.inner_text("#thinned")
        assert len(rows(page, "languages")) == len(LANGUAGES)
        page.click("#languages td button:has-text('short')")
        settle(page)
        assert "thinned out" in page.inner_text("#curves .empty")


def test_each_task_opens_on_its_verdicts_pair_and_shows_only_what_it_has(browser, root, tmp_path):
    run, bare = Run("a", peak(1, 3), [0.1, 0.9, 0.5]), Run("a", loss=[3, 2, 1])
    add_task(root, [run, *folds_of(run, [peak(2, 3)] * 2, test=[0.2] * 3)], task="folds")
    add_task(root, [replace(run, language="b")], task="plain")
    add_task(root, [bare, *folds_of(bare, [peak(2, 3)] * 2)], task="unscored")
    with opened(browser, replay.report(output=tmp_path / "r.html", warehouse=root)) as page:
        settle(page)
        pairs = ["refit is ahead of devset by 80.00 points", "last is ahead of devset by 40.00 points"]
        assert texts(page, ".verdict:not([hidden]) .headline") == pairs
        assert "best bet is refit" in texts(page, "#answer-0 .headline")[0]
        choose(page, policy="cv")
        assert texts(page, ".verdict .headline") == [pairs[0].replace("refit", "cv"), pairs[1]]
        choose(page, task="plain")
        assert texts(page, "#policy option") == ["devset", "last"]
        choose(page, task="unscored")
        assert texts(page, ".bar nav a:not([hidden])") == ["Languages", "Method"]
        assert not page.is_visible("#policy") and not page.locator(".empty").count()
        assert texts(page, "#curves .legendtext") == ["folds' models on held-out rows (mean)", "last", "cv"]


def test_a_figure_opens_alone(browser, study, cli, tmp_path):
    path = tmp_path / "one.html"
    cli("report", "--figure", "fixed-differences", "--task", TASK, "-w", study, "-o", path)
    with opened(browser, path) as page:
        page.wait_for_selector(".slider-group", state="attached")
        assert sorted(page.locator(".xtick text").all_text_contents()) == sorted(LANGUAGES)
        assert page.text_content(".gtitle").startswith(TASK)


def test_searches_systems_and_windows_have_their_sections(page, browser, rival_systems, tmp_path):
    assert texts(page, ".bar nav a:not([hidden])") == [
        "Summary",
        "Languages",
        "Fixed epoch or step",
        "Method",
    ]
    path = replay.report(*rivals.POLICIES, output=tmp_path / "r.html", warehouse=rival_systems)
    expected = replay.rank(*rivals.POLICIES, warehouse=rival_systems)
    with opened(browser, path, "#search-section") as other:
        settle(other)
        assert texts(other, ".bar nav a:not([hidden])")[1:4] == ["Systems", "Searches", "Combined"]
        assert 0 < other.locator("#search-section").bounding_box()["y"] < 120
        for part in ("ranking", "trials", "search-cost", "window"):
            assert texts(other, f"#{part} .scatterlayer .point")
        shown = [(cells[1], int(cells[2]), number(cells[3])) for cells in rows(other, "ranks")]
        assert shown == [
            (task, rank, pytest.approx(100 * test, abs=0.00501))
            for task, rank, test in expected["task", "rank", "test"].rows()
        ]
        assert pl.read_csv(io.BytesIO(saved(other, "ranks")[1]))["test"].equals(expected["test"])
        assert saved(other, "trials")[0] == "ours-trials.svg"


def test_chromiums_automatic_dark_theme_leaves_the_pages_own_alone(page):
    def legend():
        return page.locator("#differences .legend").screenshot()

    light, session = legend(), page.context.new_cdp_session(page)
    page.emulate_media(color_scheme="dark")
    try:
        dark = legend()
        session.send("Emulation.setAutoDarkModeOverride", {"enabled": True})
        assert legend() == dark != light
    finally:
        session.send("Emulation.setAutoDarkModeOverride", {})
        page.emulate_media(color_scheme="light")
