"""The verdict, the default policies, and what the terminal shows."""

import html
import re
import shlex

import pytest

import replay
from benchmarks.verdict import false_wins
from tests.docs import PROJECT, blocks
from warehouse.database.opening import writing

from ..build import Run, add_task, peak, ramp


def flat(text):
    return " ".join(text.split())


def rising(languages, **options):
    """Later epochs score higher in every language, and the dev set asks for the second."""
    return [
        Run(f"l{at}", peak(2, 5), [0.5 + epoch * (10 + at) / 1000 for epoch in range(5)], **options)
        for at in range(languages)
    ]


def test_the_readmes_commands_work_and_the_report_says_what_the_terminal_does(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = blocks(f"{PROJECT}/README.md#what-an-answer-looks-like")
    [(_, _, commands), (_, _, shown)] = found
    loaded, compared = (cli(*shlex.split(line, comments=True)[1:]) for line in commands.splitlines())
    assert loaded.out.endswith("Next: replay compare --task morph-long\n")
    assert shown in compared.out and "Warning" not in compared.err
    screens = re.split(r"\n(?=\S+: test accuracy)", compared.out)
    assert len(screens) == 3 and all(len(screen.splitlines()) <= 23 for screen in screens)
    assert max(map(len, compared.out.splitlines())) <= 80

    page = cli("report", "--task", "norm-again", "--task", "transl-again").out.strip()
    words = re.findall(r'<p class="(?:headline|words)">(.*?)</p>', (tmp_path / page).read_text("utf-8"))
    for screen in screens[1:]:
        assert flat(screen.split("\n\n")[1]) in html.unescape(" ".join(words))

    rows = replay.compare("devset", "vote:200,at=450", warehouse=tmp_path / "warehouse", task="morph-long",
                          exclude_dev_languages=True, exclude_language="welsh")  # fmt: skip
    assert rows["languages"].to_list() == [92, 92]


@pytest.mark.parametrize(("languages", "is_clear"), [(8, True), (6, False)])
def test_the_headline_goes_by_the_corrected_p_and_a_pair_by_its_own(root, cli, languages, is_clear):
    add_task(root, rising(languages))
    policies, alone = ("devset", "fixed:1", "last"), 2 / 2**languages
    said = flat(cli("compare", *policies, "oracle").out)
    assert f"Without a dev set, {'use' if is_clear else 'the best bet is'} last" in said
    assert ("last beats devset by" in said) == is_clear != ("which may be chance" in said)
    assert f"p = {3 * alone:.3f}, or alone p = {alone:.3f})" in said and "allow for 3 comparisons" in said
    # Six languages bound no interval at the corrected level, and the usual one would leave out zero.
    assert ("95% interval over languages" in said) == is_clear
    # The page opens on that pair for its result, so it too goes by the corrected p.
    page = replay.report(*policies, warehouse=root, output=root / "report.html").read_text("utf-8")
    assert f'"headline">last {"beats" if is_clear else "is ahead of"} devset by' in page


def test_the_best_of_equally_good_policies_is_seldom_said_to_win():
    corrected, alone = false_wins(studies=60)
    assert corrected <= 0.05 < alone


def test_where_nothing_can_be_said_the_verdict_says_why(root, cli):
    add_task(root, [*rising(2), Run("short", peak(2, 3), ramp(3))], task="cut", rule=(5, None))
    add_task(root, [Run("a", peak(2, 3))], task="dev")
    cut, dev = (flat(cli("compare", "--task", task).out) for task in ("cut", "dev"))
    assert "has no score in 1 of 3 runs" in cut and "beats" not in cut
    assert "With a dev set, nothing can be said: devset selected on the scores that are reported" in dev
    assert "add last" in flat(cli("compare", "devset", "--task", "cut", "--exclude-language", "short").out)
    add_task(root, [Run(f"l{at}", peak(at, at + 3), ramp(at + 3)) for at in (2, 3, 5)], task="stopped")
    stopped = flat(cli("compare", "devset", "last", "--task", "stopped", ok=False).out)
    assert "nothing can be said: a dev rule ended the runs" in stopped and "add last" not in stopped
    assert "no language 'x'" in cli("compare", "--exclude-language", "x", ok=False).err


def test_a_pick_within_a_falling_schedule_is_called_so(root, cli):
    with writing(add_task(root, rising(2))) as db:
        db.execute("""UPDATE run_index SET provenance = '{"schedule": 20}'""")
    assert "run (epoch 5 of a 20-epoch schedule)." in flat(cli("compare", "devset", "fixed:5").out)


def test_one_cause_is_one_line_and_a_policy_without_any_score_fails_the_command(root, cli):
    for task, length in (("a", 3), ("b", 4)):
        add_task(root, [Run("x", peak(2, length), ramp(length))], task=task)
    for command in ("pick", "compare"):
        result = cli(command, "devset", "fixed:9", ok=False)
        warning, *_, error = result.err.splitlines()
        assert warning.startswith("Warning: a, b: censored") and error == "Error: fixed:9 scored no run."
        assert (
            "devset" in result.out
            and max(map(len, result.out.splitlines())) <= 80
            and result.err.count("Warning") == 1
        )
    cli("compare", "devset", "fixed:4")


def test_help_cuts_no_summary_off(cli):
    assert "..." not in cli("--help").out.split("Options:")[1] and "Others" not in cli("--help").out
