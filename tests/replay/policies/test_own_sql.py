"""Policies as users write them: on the command line, and in files of their own."""

from pathlib import Path

import pytest

import replay
from replay.policies import headers, specs
from warehouse.errors import ReplayError

from ..build import Run, add_task, peak, ramp


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    runs = [Run("a", peak(3, 9), ramp(9), loss={1: 4, 10: 2}), Run("it's", peak(5, 9), ramp(9))]
    runs += [Run("a", peak(8, 9), phase="selection"), Run("b", peak(6, 9), phase="selection")]
    return add_task(tmp_path_factory.mktemp("own"), runs)


@pytest.fixture
def run(filled, tmp_path):
    def picks(sql, arguments="", encoding="utf-8"):
        path = tmp_path / "my policy.sql"
        path.write_bytes(sql.encode(encoding))
        return replay.pick(f"{path}{arguments}", warehouse=filled)

    return picks


def test_parameters_have_defaults_and_stay_values(run):
    sql = """-- param later: integer >= 0 = 1  -- epochs past the best; $not_a_parameter
             SELECT run_id, arg_max(epoch, score) + $later AS Epoch FROM Curves /* nor $this; */
             WHERE language <> $skip AND '$nor_this;' <> '' GROUP BY run_id;  -- done"""
    assert run(sql, ":skip=x' OR '1'='1")["epoch"].to_list() == [4, 6]
    picks = run(sql.replace("\n", "\r\n"), ":2,skip=it's", "utf-8-sig")
    assert picks.select("epoch", "status").rows() == [(5, "ok"), (None, "no_data")]


def test_a_null_stopped_at_means_exhausted(run):
    picks = run(
        "SELECT DISTINCT run_id, 2 AS epoch, CASE WHEN language = 'a' THEN 4 END AS stopped_at FROM curves"
    )
    assert picks.select("stopped_at", "status").rows() == [(4, "ok"), (None, "exhausted")]


def test_epochs_with_only_a_training_loss_appear_when_the_policy_reads_it(run):
    assert run("SELECT run_id, count(*) AS epoch FROM curves GROUP BY ALL")["asked_epoch"].to_list() == [9, 9]
    picks = run("SELECT run_id, count(*) + sum(train_loss) AS epoch FROM curves GROUP BY ALL")
    assert picks["asked_epoch"].to_list() == [16, None]


def test_a_policys_own_steps_may_have_any_name(run):
    sql = """WITH RECURSIVE points AS (SELECT 1 AS x), task_runs AS (FROM points), series AS (FROM range(2)),
                 scores(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM scores WHERE n < 7)
             SELECT DISTINCT run_id, (SELECT max(n) FROM scores) AS epoch FROM curves, task_runs, series"""
    assert run(sql)["epoch"].to_list() == [7, 7]


@pytest.mark.parametrize(("name", "arguments"), [("devlang", ""), ("patience", ":2"), ("source", ":b")])
def test_a_copy_of_a_built_in_policy_works_as_it_does(run, filled, name, arguments):
    copied = run((headers.FOLDER / f"{name}.sql").read_text(), arguments)
    original = replay.pick(name + arguments, warehouse=filled)
    # Only a built-in file is trusted to leave a run's own scores alone.
    assert copied.drop("policy", "uses_dev").equals(original.drop("policy", "uses_dev"))


@pytest.mark.parametrize(
    ("sql", "why"),
    [
        ("SELECT run_id, epoch FROM scores", "reads `scores`"),
        ("SELECT run_id, (SELECT max(epoch) FROM score_values) AS epoch FROM curves", "reads `score_values`"),
        ("WITH scores AS (FROM scores) FROM scores", "reads `scores`"),
        ("WITH a AS (FROM scores), scores AS (FROM curves) FROM a", "reads `scores`"),
        ("FROM (WITH scores AS (FROM curves) FROM scores), scores", "reads `scores`"),
        ("WITH RECURSIVE scores AS (FROM scores UNION FROM scores) FROM scores", "reads `scores`"),
        ("WITH scores AS (FROM curves) FROM main.scores", "reads `main.scores`"),
        ("FROM query_table('scores')", r"reads `query_table\(\)`"),
        ("FROM 'test.csv'", "reads `test.csv`"),
        ("FROM range((SELECT count(*) FROM scores))", "reads `scores`"),
        ("FROM (SHOW TABLES)", "catalog"),
        ("FROM ({{oracle}})", "not a built-in policy that it may use"),
        ("WITH x AS (DELETE FROM curves RETURNING *) FROM x", "single SELECT"),
        ("FROM curves; FROM curves", "single SELECT"),
        ("-- nothing", "single SELECT"),
        ("SELEC 1", "not valid SQL"),
        ("SELECT run_id, test AS epoch FROM curves", '"test" not found'),
        ("SELECT DISTINCT run_id FROM curves", "must return columns named run_id and epoch"),
        ("SELECT run_id, epoch FROM curves", r"more than one row for a \(seed 0, main\)"),
        ("SELECT 99 AS run_id, 1 AS epoch", "run_id 99, which is not in"),
        ("SELECT NULL AS run_id, 1 AS epoch", "run_id NULL"),
        ("SELECT DISTINCT run_id, 5 AS epoch, 4 AS stopped_at FROM curves", "after its own stopped_at"),
        ("SELECT DISTINCT run_id, 5 AS epoch, 40 AS stopped_at FROM curves", "past the recording"),
        ("SELECT DISTINCT run_id, $n AS epoch FROM curves", "n=VALUE"),
        ("-- param n: whole\nSELECT $n", "cannot read"),
    ],
)
def test_a_faulty_policy_is_refused_with_the_reason(run, sql, why):
    with pytest.raises(ReplayError, match=why):
        run(sql)


@pytest.mark.parametrize(
    ("spec", "labels"),
    [
        ("fixed:10..35:10", ["fixed:10", "fixed:20", "fixed:30"]),
        ("patience:1..2,like=hf", ["patience:1,like=hf", "patience:2,like=hf"]),
        ("gl:alpha=0.1..0.3:0.1", ["gl:alpha=0.1", "gl:alpha=0.2", "gl:alpha=0.3"]),
        ("up:1..2,strip=3..4", ["up:1,strip=3", "up:1,strip=4", "up:2,strip=3", "up:2,strip=4"]),
    ],
)
def test_a_range_is_a_family(spec, labels):
    assert [policy.label for policy in specs.parse([spec, labels[0]])] == labels


def test_values_may_be_spaced_quoted_or_in_another_case():
    one, two = specs.parse(["Patience: 5, Min-Delta = 1e-3, like=Keras", 'source:"a=1, ""b"""'])
    assert (one.file.name, one.given) == ("patience.keras", {"patience": 5, "min_delta": 0.001})
    assert two.given == {"languages": ['a=1, "b"']}


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ("devlnag", "Did you mean devlang"),
        ("fixed", "fixed:epoch=VALUE"),
        ("fixed:-1", "at least 0"),
        ("fixed:nan", "must be a number"),
        ("fixed:1,5", "only the first value"),
        ("patience:2.5", "whole number"),
        ("patience:2,patience=3", "twice"),
        ("patience:2,like=torch", "one of keras, lightning, hf"),
        ("patience:2,like=hf,warmup=3", "no parameter warmup"),
        ("oracle:3", "It takes: tune, seeds, runs, config, trials"),
        ("train-loss", "threshold=VALUE or patience=VALUE"),
        ("devset:draws=5", "without size"),
        ("devset:extend=5", "needs a budget"),
        ("devlang:k=2,draws=99999", "limit"),
        ("fixed:9..1", "runs upwards"),
        ("fixed:1..9:0", "runs upwards"),
        ("fixed:1..99999999999", "more than 2,000"),
        ("source:klingon", "no language 'klingon'"),
        ("./absent.sql", "Cannot read"),
    ],
)
def test_a_mistaken_policy_is_explained(filled, spec, why):
    with pytest.raises(ReplayError, match=why):
        replay.pick(spec, warehouse=filled)


def manuals_policy():
    page = (Path(__file__).parents[3] / "docs" / "policies.md").read_text(encoding="utf-8")
    return page.split("```sql\n")[1].split("```")[0]


def test_the_manuals_policy_counts_a_score_exactly_on_the_margin(root, tmp_path):
    (tmp_path / "mine.sql").write_text(manuals_policy(), encoding="utf-8")
    add_task(root, [Run("a", [0.1, 0.29, 0.32], [0.5] * 3)])
    assert replay.pick(f"{tmp_path}/mine.sql:0.03", warehouse=root)["epoch"].to_list() == [2]


def test_the_examples_in_the_manual(run):
    assert run(manuals_policy(), ":0..0.9:0.9")["epoch"].to_list() == [3, 1, 5, 1]
    assert run("SELECT run_id, epoch * 1.2 AS epoch FROM ({{devset}})")["epoch"].to_list() == [4, 6]
