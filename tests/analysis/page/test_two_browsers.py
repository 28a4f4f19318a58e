"""Links, wording, saved files, keys, screens, missing scores and many policies, in Chromium and in Firefox.

Opening a page is slow, so each browser opens one, of a study that has every hard case.
"""

import csv
import io
import math
import random
import shutil
from contextlib import ExitStack
from xml.etree import ElementTree

import pytest
from PIL import Image

import replay
from replay.results.reporting import results
from tests.replay.build import Run, insert_task
from warehouse.database.opening import writing

from ...replay.results.studies import number
from . import firefox
from .browsing import LAPTOP, choose, chromium, follow, opened, rows, saved, settle, texts, traces

POLICIES = [
    "devset",
    "devlang",
    "fixed:2750",
    "fixed:90000",
    *(f"patience:{n}" for n in range(1, 9)),
    "oracle",
]
LANGUAGES = ["__proto__", "constructor", "hindi", "thai", "diverges", "one-nan", "late"]
STEPS = range(500, 4001, 500)
LINK = "#method-section?task=steps&policy=patience:2&language=thai"


def runs_in_steps(rng):
    """The last step is the best, and the dev set knows it, but for the runs that DevLang learns from."""
    for language in LANGUAGES:
        steps = (2000, 4000) if language == "late" else STEPS
        test = {step: step / 8000 + rng.random() / 40 for step in steps}
        dev = dict(test)
        if language == "diverges":
            for curve in (dev, test):
                curve |= dict.fromkeys((3500, 4000), math.nan)
        if language == "one-nan":
            test[1500] = math.nan
        yield Run(language, dev, test)
        yield Run(language, {step: -abs(step - 2000) / 1e4 + 0.5 for step in steps}, phase="selection")


def runs_of_shared_models(rng):
    for language in ("en", "de"):
        for seed in range(5):
            yield Run(language, *([rng.random() for _ in range(4)] for _ in range(2)), seed=seed)


@pytest.fixture(scope="module")
def hard(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("hard") / "warehouse", random.Random(0)
    with writing(root) as db:
        insert_task(db, list(runs_of_shared_models(rng)), task="shared")
        insert_task(db, list(runs_in_steps(rng)), task="steps", unit="step")
        db.execute("UPDATE tasks SET shared_model = true WHERE task = 'shared'")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(results, "MAX_BASELINES", 2)
        replay.report(*POLICIES, output=root.parent / "report.html", warehouse=root)
    return root


@pytest.fixture(scope="module")
def compared(hard):
    """By task and policy."""
    return replay.compare(*POLICIES, warehouse=hard).rows_by_key(
        ["task", "policy"], named=True, unique=True, include_key=True
    )


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def shared_page(request, hard, tmp_path_factory):
    """In the dark theme."""
    path = hard.parent / "report.html"
    with ExitStack() as stack:
        if request.param == "chromium":
            page = stack.enter_context(opened(stack.enter_context(chromium()), path, LINK, dark=True))
        elif program := shutil.which("firefox-esr") or shutil.which("firefox"):
            profile = tmp_path_factory.mktemp("firefox")
            page = stack.enter_context(firefox.opened(program, profile, path.as_uri() + LINK, LAPTOP))
        else:
            pytest.skip("needs `firefox-esr` or `firefox` on PATH")
        settle(page)
        page.on_opening = chosen(page), below_the_bar(page, "#method-section")
        yield page


@pytest.fixture
def page(shared_page):
    follow(shared_page, task="steps", policy="devlang", language="thai")
    yield shared_page
    assert shared_page.complaints == []


def chosen(page):
    return texts(page, ":is(#task, #policy, #baseline, #language) option:checked")


def box(page, selector):
    return page.eval_on_selector(selector, "node => node.getBoundingClientRect().toJSON()")


def below_the_bar(page, selector):
    return box(page, selector)["top"] - box(page, "#bar")["bottom"]


def points(value):
    return pytest.approx(100 * value, abs=0.00501)


def csv_rows(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))


def test_a_link_opens_its_section_with_its_choices(shared_page):
    choices, gap = shared_page.on_opening
    assert choices == ["steps", "patience:2", "devset", "thai"]
    assert 0 <= gap < 20


def test_a_reload_keeps_the_choices_and_the_place(page):
    choose(page, policy="patience:2")
    page.click("#languages td button:has-text('constructor')")
    page.click("#languages th button:has-text('−')")
    page.fill("#search", "hi")
    page.press("#stop", "ArrowLeft")
    page.click(".bar nav a:has-text('Fixed')")
    settle(page)
    before = texts(page, "#readout dd"), rows(page, "languages")
    page.reload()
    settle(page)
    assert chosen(page) == ["steps", "patience:2", "devset", "constructor"]
    assert (texts(page, "#readout dd"), rows(page, "languages")) == before
    assert texts(page, "#languages th[aria-sort=ascending]") == ["patience:2 − devset (points)"]
    assert 0 <= below_the_bar(page, "#fixed-section") < 20


def test_a_link_leads_to_its_section_whatever_was_scrolled(page):
    choose(page, policy="patience:2")
    follow(page, task="steps", policy="devlang", language="hindi")
    page.evaluate(
        """() => new Promise((arrive) => {
            addEventListener("hashchange", arrive, { once: true });
            scrollTo(0, 0);
            document.querySelector("nav a[data-section=fixed-section]").click();
            dispatchEvent(new Event("scrollend"));
        }).then(() => {})"""
    )
    settle(page)
    assert 0 <= below_the_bar(page, "#fixed-section") < 20
    assert chosen(page) == ["steps", "devlang", "devset", "hindi"]
    page.evaluate("() => scrollTo(0, 0)")
    page.click(".bar nav a:has-text('Fixed')")
    assert 0 <= below_the_bar(page, "#fixed-section") < 20


def test_a_link_to_what_is_not_there_says_so_in_place_of_other_numbers(page):
    def numbers():
        return page.eval_on_selector("#readout dd", "node => getComputedStyle(node).visibility")

    follow(page, "fixed-section", task="steps", language="elvish", policy="vote:9")
    assert texts(page, "#unknown span")[0].endswith("policy vote:9, language elvish.")
    notice = box(page, "#unknown")
    assert 0 <= notice["top"] < notice["bottom"] < LAPTOP["height"] and numbers() == "hidden"
    page.click("#unknown button")
    assert (box(page, "#unknown")["height"], numbers()) == (0, "visible")
    assert "policy=devlang" in page.evaluate("() => location.hash")


def test_back_undoes_one_click_on_a_language_at_a_time(page):
    for language in ("hindi", "late", "late"):
        page.click(f"#languages td button:has-text('{language}')")
        settle(page)
        assert 0 <= below_the_bar(page, "#curves") < 20
    for language, event in (("late", "popstate"), ("hindi", "hashchange"), ("thai", "hashchange")):
        page.evaluate(
            """event => new Promise((arrive) => {
                addEventListener(event, arrive, { once: true });
                history.back();
            }).then(() => {})""",
            event,
        )
        settle(page)
        assert chosen(page) == ["steps", "devlang", "devset", language]
        assert box(page, "#languages")["top"] < LAPTOP["height"]


def test_every_number_of_the_summary_is_the_command_lines(page, compared):
    shown = rows(page, "summary")
    assert len(shown) == len(compared)
    for cells, row in zip(shown, compared.values(), strict=True):
        assert cells[0] == row["task"] and cells[1].startswith(row["policy"])
        assert number(cells[9]) == row["runs"]
        if row["test"] is None:
            assert cells[2] == cells[7] == "–"
            continue
        assert [number(cells[2]), number(cells[7])] == [points(row["test"]), points(row["regret"])]
        assert number(cells[8]) == pytest.approx(row["epochs"], abs=0.0501)
        if row["policy"] != "devset":
            assert number(cells[3]) == points(row["delta"])
            assert cells[6] == f"{row['better']} / {row['equal']} / {row['worse']}"
        if row["ci_low"] is not None:
            assert [number(end) for end in cells[4].split(" to ")] == [
                points(row["ci_low"]),
                points(row["ci_high"]),
            ]
            assert number(cells[5]) == pytest.approx(max(0.001, row["p_uncorrected"]), abs=0.000501)


def test_every_number_of_a_pair_is_the_command_lines(page, hard, compared):
    row, options = compared["steps", "devlang"], {"warehouse": hard, "task": "steps"}
    assert [int(cells[2]) for cells in rows(page, "counts")] == [row["better"], row["equal"], row["worse"]]
    means = [number(cells[2]) for cells in rows(page, "means")]
    assert means == [points(row[key]) for key in ("baseline_score", "test", "delta", "max_delta")]

    languages = replay.compare("devset", "devlang", by="language", **options).gather_every(2, 1)
    assert {cells[0]: [number(cells[at]) for at in (1, 3, 4, 5)] for cells in rows(page, "languages")} == {
        name: [points(theirs), points(ours), epoch, points(delta)]
        for name, theirs, ours, epoch, delta in languages[
            "language", "baseline_score", "test", "epoch", "delta"
        ].rows()
    }
    [bars] = traces(page, "differences")
    drawn = dict(zip(bars["meta"]["languages"], bars["y"], strict=True))
    assert drawn == {name: points(delta) for name, delta in languages["language", "delta"].rows()}

    picks = replay.pick(*POLICIES, language="thai", **options)
    for cells, pick in zip(rows(page, "picks"), picks.iter_rows(named=True), strict=True):
        if pick["test"] is not None:
            expected = [pick["asked_epoch"], pick["epoch"], points(pick["dev"]), points(pick["test"])]
            assert [number(cells[at]) for at in (1, 2, 4, 5)] == expected


def test_the_verdict_has_one_sign_and_goes_by_the_pairs_own_p(page, compared):
    row = compared["steps", "devlang"]
    headline, scores, interval, p = texts(page, "#verdict-1 .findings > :first-child p")
    assert row["delta"] < 0 and headline.startswith("devset")
    assert headline.endswith(f"by {-100 * row['delta']:.2f} points")
    assert scores == f"devset scores {row['baseline_score']:.2%} and devlang {row['test']:.2%}."
    assert interval.endswith(f"{-100 * row['ci_high']:.2f} to {-100 * row['ci_low']:.2f}.")
    assert p.startswith(f"For this pair alone, p = {row['p_uncorrected']:.3f}")
    assert {"p alone", "Minus devset (points)"} < set(texts(page, "#summary th"))
    assert rows(page, "means")[2][0] == "devlang − devset"


def test_a_pair_has_one_verdict_from_either_side_and_it_is_that_of_compare(page, hard, compared):
    def said():
        return texts(page, "#verdict-1 .findings > :first-child p"), texts(page, "#answer-1 p")

    pair, answer = said()
    page.click("#swap")
    settle(page)
    assert chosen(page)[1:3] == ["devset", "devlang"] and said() == (pair, answer)
    alone = replay.compare("devset", "devlang", warehouse=hard, task="steps")["p_value"][1]
    # Corrected for the report's other policies, it would be no finding.
    assert alone < 0.05 < compared["steps", "devlang"]["p_value"]
    assert pair[0].startswith("devset beats devlang")
    assert f"p = {alone:.3f}: unlikely by chance" in pair[-1] and "comparisons: p" in pair[-1]


def test_a_shared_models_verdict_says_what_was_tested(page):
    [tested] = texts(page, ".verdict .tested")
    assert tested in texts(page, "#verdict-0")[0]
    assert "these 2 languages" in tested and "t over 5 seeds" in tested and "other languages" in tested


def test_a_saved_table_is_the_one_on_the_screen(page, hard):
    page.fill("#search", "h")
    for _ in range(2):
        page.click("#languages th button:has-text('Language')")
    name, content = saved(page, "languages")
    header, *lines = csv_rows(content)
    assert name == "steps-languages-devlang-vs-devset-search-h.csv"
    assert [line[0] for line in lines] == [cells[0] for cells in rows(page, "languages")] == ["thai", "hindi"]
    assert len(header) == len(texts(page, "#languages th"))
    exact = replay.compare("devset", "devlang", by="language", warehouse=hard, task="steps", language="thai")
    assert [float(lines[0][at]) for at in (1, 3, 5)] == list(exact["baseline_score", "test", "delta"].row(1))

    name, content = saved(page, "counts")
    assert name == "shared+steps-counts-devlang-vs-devset.csv"
    assert csv_rows(content) == [texts(page, "#counts th"), *rows(page, "counts")]
    assert saved(page, "summary")[0] == "shared+steps-summary-vs-devset.csv"


def test_languages_named_like_javascripts_own_are_drawn_and_saved(page):
    for labels in ("#differences .xtick", "#fixed-differences .xtick", "#regret .ytick"):
        assert sorted(texts(page, labels)) == sorted(LANGUAGES)
    assert len(texts(page, "#differences .bars .point")) == len(LANGUAGES)
    name, content = saved(page, "differences")
    assert name == "steps-differences-devlang-vs-devset.svg"
    assert {"".join(node.itertext()) for node in ElementTree.fromstring(content).iter()} >= set(LANGUAGES)


def test_the_arrow_keys_change_one_side_only(page):
    page.press("#baseline", "ArrowDown")
    assert chosen(page)[1:3] == ["devlang", "fixed:2750"]  # the baseline of the verdict's pair
    page.press("#baseline", "ArrowUp")
    assert chosen(page)[1:3] == ["devlang", "devset"]
    page.click("#swap")
    assert chosen(page)[1:3] == ["devset", "devlang"]
    for key, policy in (("ArrowDown", "fixed:2750"), ("ArrowUp", "devset")):
        page.press("#policy", key)
        assert chosen(page)[1:3] == [policy, "devlang"]


def test_scores_that_are_not_finite_are_marked(page):
    follow(page, task="steps", language="diverges")
    [marks] = [
        trace for trace in traces(page, "curves") if trace.get("name", "").startswith("test accuracy is")
    ]
    assert marks["x"] == [3500, 4000]
    assert "test accuracy is NaN or infinite" in texts(page, "#curves .legendtext")
    layer = traces(page, "regret")[1]
    marked = {
        (language, step)
        for language, shares in zip(layer["meta"]["languages"], layer["z"], strict=True)
        for step, share in zip(layer["x"], shares, strict=True)
        if share
    }
    assert marked == {("diverges", 3500), ("diverges", 4000), ("one-nan", 1500)}
    assert len(texts(page, "#regret .hm image")) == 2
    assert "no finite score" in texts(page, "#regret .legendtext")


def test_a_run_does_not_count_before_its_first_evaluation(page, hard):
    cells = traces(page, "regret")[0]
    late = cells["z"][cells["meta"]["languages"].index("late")]
    assert [regret is None for regret in late] == [step < 2000 for step in STEPS]
    for step, languages, early, moved in ((1000, LANGUAGES[:-1], "1", "0"), (2500, LANGUAGES, "0", "1")):
        page.fill("#stop", str(step))
        readout = dict(zip(texts(page, "#readout dt"), texts(page, "#readout dd"), strict=True))
        assert readout["Runs not yet evaluated"] == early
        assert readout["Runs scored at their nearest step"] == moved
        assert readout["Runs paired"] == f"{len(languages)} of 7"
        row = replay.compare("devset", f"fixed:{step}", warehouse=hard, task="steps")[1]
        for label, column in (("Mean test accuracy", "test"), ("fixed − devset", "delta")):
            if early == "0":
                assert number(readout[label]) == points(row[column].item())
            else:
                assert (readout[label], row[column].item()) == ("–", None)


def test_the_heat_map_marks_the_chosen_pair_where_it_was_evaluated(page):
    choose(page, policy="fixed:2750")
    marked = {trace["name"]: trace["x"] for trace in traces(page, "regret") if trace.get("visible") is True}
    assert list(marked) == ["devset", "fixed:2750"]
    assert sorted(marked["fixed:2750"]) == [2000, *[2500] * 6]
    assert texts(page, "#regret .legendtitletext") == [f"Marked at first: 2 of {len(POLICIES)} policies"]
    assert "7 runs of fixed:2750 scored at the nearest step" in texts(page, "#verdict-1")[0]


def test_every_one_of_many_policies_is_named_and_can_be_told_apart(page):
    for part in ("cost", "curves", "regret"):
        assert {name.split(" ")[0] for name in texts(page, f"#{part} .legendtext")} >= set(POLICIES)
        assert box(page, f"#{part} .legend .scrollbar")["height"] == 0
    assert "fixed:90000 (not drawn: censored)" in texts(page, "#cost .legendtext")
    colours = page.eval_on_selector_all("#picks .swatch", "all => all.map(one => one.style.background)")
    assert len(set(colours)) == len(POLICIES)
    for part, layer in (("curves", ".subplot.xy4"), ("cost", ".subplot.xy")):
        boxes = page.eval_on_selector_all(
            f"#{part} {layer} .point",
            """all => all.map(one => one.getBoundingClientRect())
                         .map(box => [box.x, box.y, box.width].map(Math.round))""",
        )
        assert len({tuple(place) for place in boxes}) == len(POLICIES) - 1


def test_a_phone_shows_every_choice_and_number_without_scrolling_sideways(page):
    page.set_viewport_size({"width": 390, "height": 800})
    try:
        page.wait_for_selector("#summary .stacked")
        choose(page, policy="oracle (upper bound)")
        cut_off = page.eval_on_selector_all(
            "html, select, td, nav a, .main-svg, .legendtext",
            """all => all.filter((one) => one.getBoundingClientRect().right > 390
                || one.matches("html, select, td") && one.scrollWidth > one.clientWidth + 1)
                         .map((one) => one.outerHTML.slice(0, 200))""",
        )
        assert cut_off == []
        heights = page.eval_on_selector_all(
            "button, select, input, nav a, summary", "all => all.map((one) => one.offsetHeight)"
        )
        assert min(filter(None, heights)) >= 44
        assert box(page, "#regret .nsewdrag")["width"] > 390 / 2
        narrow = box(page, "#policy")["width"]
    finally:
        page.set_viewport_size(LAPTOP)
    page.wait_for_selector("#summary .scroll:not(.stacked)")
    assert narrow > 0.85 * box(page, "#policy")["width"]


def test_the_dark_theme_has_light_legends_on_a_dark_ground(page):
    page.eval_on_selector("#differences", "card => card.scrollIntoView()")
    legend = box(page, "#differences .legend")
    clip = {side: legend[side] for side in ("x", "y", "width", "height")}
    image = Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("L")
    _, ground = max(image.getcolors())
    assert ground < 40 and image.getextrema()[1] > 170
    card = page.eval_on_selector("#differences", "card => getComputedStyle(card).backgroundColor")
    assert number(card) == pytest.approx(ground, abs=2)
