"""`replay table`."""

import io
import shutil
import subprocess

import polars as pl
import pytest

import replay
from analysis.tables import Column, Language, ScoreTable, render_scores
from replay import ReplayError
from tests.replay.build import Run, add_task, insert_task
from warehouse.database.opening import writing

EARLY = [0.9, 0.1]  # devset picks epoch 1


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    root = tmp_path_factory.mktemp("tables")
    errors = {("dev", "wer"): [30, 0.5], ("test", "wer"): [0.75, 0.5]}
    with writing(root) as db:
        runs = [
            Run("a", [*EARLY, 0.1], [0.76, 0.70, 0.99], other=errors),
            Run("a", EARLY, [0.768, 0.72], seed=1, other=errors),
            Run("b", [*EARLY, 0.1], [0.5004, 0.4996, 0.4], other=errors),
            Run("c", EARLY, [0.1, 0.3], other=errors),
            Run("d", EARLY, [0.9, 0.9], status="running"),
        ]
        insert_task(db, runs, task="ours", directions={"wer": False})
        insert_task(db, [Run("a", EARLY, [0.8, 0.6]), Run("b", EARLY, [0.2, 0.9])], task="theirs")
    return root


def markdown(stored, *policies, **options):
    *grid, _, caption = replay.table(*policies, format="markdown", warehouse=stored, **options).splitlines()
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in grid]
    return {name: cells for name, *cells in rows if not name.startswith("-")}, caption


def test_only_comparable_usable_scores_are_bold(stored):
    rows, caption = markdown(
        stored, "devset", "fixed:2", "fixed:3", "oracle", task="ours", remaining_runs=True
    )
    assert rows == {
        "Language": ["DevSet", "Fixed (2)", "Fixed (3)", "Oracle"],
        "a": ["**76.4** ± 0.6", "71.0 ± 1.4", "99.0†", "87.9 ± 15.7"],
        "b": ["**50.0**", "**50.0**", "40.0", "50.0"],
        "c": ["10.0", "**30.0**", "–", "30.0"],
        "d": ["–"] * 4,
        "Mean of 3": ["45.5", "**50.3**", "69.5†", "56.0"],
        "Shared mean": ["63.0", "60.0", "**69.5**", "74.5"],
    }
    for fact in (
        "Test accuracy (%) on ours",
        "1 to 2 seeds",
        "Fixed (3) has 2",
        "1 of 5 runs",
        "upper bound",
    ):
        assert fact in caption


def test_csv_has_the_numbers_of_compare(stored):
    asked = {"task": "ours", "warehouse": stored, "remaining_runs": True}
    table = pl.read_csv(io.StringIO(replay.table("devset", "fixed:3", format="csv", **asked)))
    languages = replay.compare("devset", "fixed:3", by="language", **asked)
    means = replay.compare("devset", "fixed:3", **asked)
    for policy, name in (("devset", "DevSet"), ("fixed:3", "Fixed (3)")):
        own = pl.col("policy") == policy
        assert table[:4, [name, f"{name} sd", f"{name} runs"]].rows() == (
            languages.filter(own).select("test", "seed_sd", "runs").rows()
        )
        assert table[name][4] == pytest.approx(means.filter(own)["test"].item(), rel=1e-14)


def test_systems_have_the_numbers_of_rank(stored, cli):
    rows = cli("table", "devset", "last", "--by", "system", "--format", "json", "-w", stored).json()
    means = {row["policy"].lower(): row for row in rows if row["language"] == "Mean"}
    for policy, task, test in replay.rank("devset", "last", warehouse=stored)[
        "policy", "task", "test"
    ].rows():
        assert means[policy][task] == pytest.approx(test, rel=1e-14)
    rows, caption = markdown(stored, "devset", by="system", names={"ours": "Ours", "b": "Basque"})
    assert (rows["Language"], rows["Basque"]) == (["Ours", "theirs"], ["**50.0**", "20.0"])
    assert "not every system has a score: c, d" in caption


def test_a_small_percentage_is_no_fraction_and_lower_may_be_better(stored):
    rows, caption = markdown(stored, "fixed:1", "devset", task="ours", metric="wer", language="c")
    assert rows["c"] == ["0.750", "**0.500**"]
    assert caption.startswith("Test wer on ours; lower is better.")


def test_opposite_metrics_have_no_mean(stored):
    rows, caption = markdown(stored, "fixed:1", "fixed:2", task="ours", metric_for={"b": "wer"}, decimals=2)
    assert rows["b"] == ["test/wer", "0.75", "**0.50**"]
    assert rows["c"] == ["test/accuracy", "0.10", "**0.30**"]
    assert not any("Mean" in name for name in rows)
    assert "lower wer is better" in caption


def test_dev_scores_and_rules_that_never_fired_are_owned_up_to(stored):
    rows, caption = markdown(stored, "patience:5", task="theirs", metric="dev/accuracy")
    assert rows["Mean"] == ["90.0‡"]
    assert "Dev accuracy (%) on theirs. These are not test scores" in caption


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "pdf"}, "one of"),
        ({"decimals": -1}, "0 to 12"),
        ({"names": {"devsett": "A"}}, "no policy, task or language"),
        ({"names": {"devset": "Last"}}, "Two columns"),
    ],
)
def test_mistakes_are_explained(stored, options, message):
    with pytest.raises(ReplayError, match=message):
        replay.table("devset", "last", warehouse=stored, **options)


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ("devlang:median", "DevLang (median) takes the median of the best epochs of other development"),
        ("patience:1,like=hf", "Patience (1,like=hf) stops after the stated number"),
        ("devmean", "over a model's languages."),
        ("devmean", "chosen by the same mean dev score"),
        ("devmean:others=true", "over a model's other languages."),
        ("devmean:others=true", "chosen by the same mean dev score"),
        ("devmean:languages=x", "over a model's stated languages."),
        ("devmean:languages=x+y,others=true", "over a model's other stated languages."),
        ("devmean:tune=none", "chosen at random"),
        ("source:x", "chosen by the dev scores of the stated language"),
        ("source:x,tune=dev", "chosen by dev score"),
    ],
)
def test_a_caption_comes_from_the_header_and_follows_the_parameters(root, policy, said):
    with writing(root) as db:
        insert_task(db, [Run(language, EARLY, EARLY, config=config) for language in "xyz" for config in "ab"])
        db.execute("UPDATE tasks SET shared_model = true")
    assert said in " ".join(replay.table(policy, warehouse=root, format="table").split())


def made(languages, columns, seeds=1, value=0.7645):
    rows = [
        (column, language, seed, value + seed / 10, False)
        for column in columns
        for language in languages
        for seed in range(seeds)
    ]
    runs = pl.DataFrame(rows, ["column", "language", "seed", "value", "exhausted"], orient="row")
    runs = runs.with_columns(
        own_work=False, seedless=False, gap=pl.lit(None, pl.String), scale=pl.lit("fraction")
    )
    return ScoreTable(
        {"task": "t_1 &"}, runs, [Column(name, name) for name in columns],
        [Language(name, name, "test/accuracy", True) for name in languages], True, True, None,
        "50% of a_b.", [],
    )  # fmt: skip


@pytest.mark.parametrize("value", [0.7645, 0.7645 - 2e-16])
def test_halves_round_up_whatever_their_dust(value):
    assert r"a & \textbf{76.5} & \textbf{76.5} \\" in render_scores([made("a", "xy", value=value)], "latex")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdfLaTeX")
@pytest.mark.parametrize("points", [10, 12])
def test_long_and_wide_tables_fit_their_pages(tmp_path, points):
    many = [f"middle-high-{number}" for number in range(103)]
    tables = [
        made(many, ["DevSet", "DevLang"]),
        made(["[a]", "हिन्दी", r"\input{x} #$"], [f"Patience ({number})" for number in range(12)], seeds=3),
    ]
    text = render_scores(tables, "latex")
    assert all(text.count(f"\n{name} &") == 1 for name in many)
    assert all(text.count(f"Patience ({number})") == 1 for number in range(12))
    preamble = rf"\documentclass[{points}pt]{{article}}\usepackage{{booktabs}}\begin{{document}}"
    (tmp_path / "t.tex").write_text(f"{preamble}\n{text}\\end{{document}}", encoding="utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "t"], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0
    assert b"Overfull" not in done.stdout
    assert b"too large" not in done.stdout


def test_a_plus_in_a_metrics_name_is_no_mixture(root):
    add_task(root, [Run("a", [31, 42], [30, 41])], metric="chrf++")
    caption = markdown(root, "devset")[1]
    assert caption.startswith("Test chrf++ on t.") and "Selection is on dev chrf++." in caption


def test_the_caption_has_the_search_that_each_policy_made(root):
    runs = [Run(language, EARLY, EARLY, config=config) for language in "xyz" for config in "ab"]
    add_task(root, [*runs, Run("x", [0.1, 0.1], EARLY, config="c")])
    with writing(root) as db:
        db.execute("UPDATE tasks SET shared_model = true")
    caption = markdown(root, "devset", "source:x", "devmean:others=true", "devmean:languages=x,y")[1]
    for fact in (
        "For DevSet, the config is chosen by dev score, among 2 to 3.",
        "For Source (x), the config is chosen by the dev scores of the stated language,",
        "DevMean (others=true) takes the epoch with the best mean dev score over a model's other languages.",
        "(languages=x,y) takes the epoch with the best mean dev score over a model's stated languages.",
        "(others=true), DevMean (languages=x,y), the config is chosen by the same mean dev score,",
    ):
        assert fact in caption
    assert "by dev score, among 2." in markdown(root, "devset", language="y")[1]


def test_a_family_that_does_two_things_is_named_by_its_members(stored):
    caption = markdown(stored, "devlang", "devlang:median", "devlang:median,k=1", task="theirs")[1]
    assert "DevLang takes the mean" in caption
    assert "DevLang (median) or DevLang (median,k=1) takes the median" in caption
