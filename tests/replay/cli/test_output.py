"""Table formats, `replay sql` and `replay policies`."""

import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

import replay
from replay.policies import headers
from warehouse.errors import ReplayError

from ..build import Run, add_task, peak, ramp


@pytest.fixture
def filled(root):
    return add_task(
        root, [Run("a", peak(2, 3), ramp(3), outcomes={"dev": ["01"]}), Run("b", peak(3, 3), ramp(3))]
    )


@pytest.mark.parametrize("format", ["table", "csv", "json", "markdown", "latex"])
def test_the_oracle_is_marked_in_every_format(filled, cli, format):
    out = cli("compare", "devset", "oracle", "--format", format).out
    if format == "csv":
        assert [row["upper_bound"] for row in csv.DictReader(io.StringIO(out))] == ["false", "true"]
    else:
        assert ('"upper_bound": true' if format == "json" else "oracle (upper bound)") in out


def test_sql_gives_any_type_in_any_format(filled, cli):
    query = """SELECT sum(epoch) AS n, 1.5 AS n, INTERVAL 1 DAY AS i, any_value(correct) AS bits, [1, 2] AS l,
                      {a: 'query(x)'} AS s, DATE '2020-01-02' AS d FROM outcome_bits;"""
    expected = {
        "n": 1,
        "n_": 1.5,
        "i": "1 day",
        "bits": "01",
        "l": [1, 2],
        "s": {"a": "query(x)"},
        "d": "2020-01-02",
    }
    assert cli("sql", query, "--format", "json").json() == [expected]
    for format in ("table", "csv", "markdown", "latex"):
        assert "2020-01-02" in cli("sql", query, "--format", format).out
    pivot = "PIVOT (SELECT language, split FROM scores) ON split ORDER BY language"
    assert replay.sql(pivot, filled).rows() == [("a", 3, 3), ("b", 3, 3)]
    assert "epoch" in replay.sql("DESCRIBE scores", filled)["column_name"]
    assert "The views are" in cli("sql", "FROM score", ok=False).err


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM score_values",
        "COPY scores TO 'made'",
        "SELECT 1; COPY scores TO 'made'",
        "WITH x AS (COPY scores TO 'made') FROM x",
        "FROM query('WITH x AS (COPY scores TO ''made'') FROM x')",
        "EXPLAIN ANALYZE COPY scores TO 'made'",
        "COPY (PIVOT scores ON split) TO 'made'",
        "ATTACH 'made' (READ_WRITE)",
        "EXPORT DATABASE 'made'",
        "FROM enable_logging(storage = 'file', storage_path = 'made')",
    ],
)
def test_sql_writes_nothing(filled, tmp_path, monkeypatch, query):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ReplayError, match="Only one query that reads"):
        replay.sql(query, filled)
    assert not (tmp_path / "made").exists()


def test_every_policy_and_parameter_is_listed_and_documented(cli):
    listing = cli("policies").out
    page = (Path(__file__).parents[3] / "docs" / "policies.md").read_text(encoding="utf-8")
    for name in headers.built_in_names():
        assert f"  {name}: " in listing and f"`{name}" in page
        for parameter in headers.built_in(name).parameters:
            assert f"      {parameter.name}" in listing and f"`{parameter.name}" in page
    assert cli("policies", "patience:like=hf").out.startswith("-- The EarlyStoppingCallback")
    assert [row["policy"] for row in cli("policies", "--format", "json").json() if row["upper_bound"]] == [
        "oracle"
    ]


def test_names_print_in_an_ascii_locale(root):
    add_task(root, [Run(language, [0.5], [0.5]) for language in ("עברית", "a")], task="ترجمة")
    command = [sys.executable, "-m", "replay", "pick", "last", "-w", root]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True)
    assert "עברית" in done.stdout.decode() and "ترجمة" in done.stderr.decode(), done.stderr


def test_logs_imported_from_python_can_be_replayed(root, tmp_path):
    (tmp_path / "log.csv").write_text("epoch,dev_accuracy,test_accuracy\n1,0.5,0.4\n2,0.3,0.6\n")
    replay.import_logs([tmp_path / "log.csv"], warehouse=root, task="t")
    assert replay.pick("devset", warehouse=root).select("epoch", "test").rows() == [(1, 0.4)]


def test_epoch_one_is_not_printed_as_a_score(root, cli):
    add_task(root, [Run("a", [0.9, 0.1], [0.5, 0.5])])
    assert cli("pick", "fixed:1", "--wide").out.splitlines()[2].split()[4:8] == ["1", "1", "1", "0.9000"]
    assert "1.0000" not in cli("compare", "fixed:1").out
