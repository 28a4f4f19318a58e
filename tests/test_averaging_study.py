import json
import shlex

import pytest

import replay
from studies.averaging import DEVELOPMENT, TASK, averaging_tables, grid, page
from studies.pages import interval, percent, points
from warehouse.errors import ReplayError

from .docs import blocks
from .replay.cli.test_command import PROJECT, without

LANGUAGES = 103


def test_the_page_comes_from_the_shipped_curves_and_its_commands_give_its_figures(shipped, monkeypatch):
    root, documented = shipped, page.PAGE.read_text(encoding="utf-8")
    assert page.rewritten(root) == documented, "run: python -m studies.averaging"

    monkeypatch.setenv("REPLAY_WAREHOUSE", str(root))
    [code] = [text for _, language, text in blocks(page.PAGE) if language == "python"]
    exec(code, scope := {})
    assert len(scope["others"]) == LANGUAGES - len(DEVELOPMENT)
    rows = {row["Policy"]: row for row in averaging_tables.beside_devset(root)}
    assert scope["table"]["policy"].to_list() == list(rows)
    for row in scope["table"].slice(1).iter_rows(named=True):
        assert [rows[row["policy"]][name] for name in ("Test", "Δ", "95% interval", "Epochs")] == [
            percent(row["test"]),
            points(row["delta"]),
            interval(row["ci_low"], row["ci_high"]),
            round(row["epochs"]),
        ]

    readme = " ".join((PROJECT / "README.md").read_text(encoding="utf-8").split())
    gains = {row["Against"]: row for row in averaging_tables.gain_of_the_rule(root)}
    devlang, devset = (
        [gains[rival][name].replace("+", "") for name in ("Δ", "95% interval")]
        for rival in ("devlang", averaging_tables.EQUAL_COST)
    )
    assert (
        f"`{averaging_tables.RULE}`, scored {devlang[0]} points above DevLang (95% interval {devlang[1]}) "
        f"and {devset[0]} above DevSet trained for as long ({devset[1]}), "
        f"over {len(scope['others'])} languages"
    ) in readme


def test_the_pages_commands_answer_for_every_language_without_torch_or_weights(tmp_path):
    shell = "".join(text for _, language, text in blocks(page.PAGE) if language == "sh")
    rows = []
    for arguments in (shlex.split(line)[1:] for line in shell.splitlines() if line.startswith("replay ")):
        as_json = ["--format", "json"] * (arguments[0] == "compare")
        result = without(["numba", "torch"], *arguments, *as_json, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        rows += json.loads(result.stdout) if as_json else []
    assert {"average:50,at=700", "devset:tune=devlang", "devset:tune=none"} < {row["policy"] for row in rows}
    assert {(row["task"], row["languages"], row["left_out"]) for row in rows} == {
        (TASK, LANGUAGES, 0),
        ("norm-again", 9, 0),
        (grid.TASK, grid.TARGETS, 0),
    }
    tasks = replay.sql("SELECT DISTINCT task FROM runs", tmp_path / "replay-warehouse")["task"]
    assert "morph" not in tasks


def test_an_unknown_study_is_refused_with_the_names_that_there_are(root):
    with pytest.raises(
        ReplayError, match=r"No study named '\.\./bundled'.*Choose from: averaging, labels, tuning"
    ):
        replay.import_logs(bundled_study="../bundled", warehouse=root)
    assert not root.exists()


def test_the_curves_leave_room_in_a_wheel_of_ten_megabytes():
    assert 0 < sum(path.stat().st_size for path in PROJECT.glob("warehouse/bundled*/**/*.parquet")) < 9e6
