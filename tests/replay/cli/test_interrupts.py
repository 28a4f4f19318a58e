"""Ctrl-C, sent for real. Each program says when it is under way, and would then work for ever."""

import os
import signal
import subprocess
import sys
import time

import pytest

from ..build import Run, add_task

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

# DuckDB runs this as one task, and so never looks for a signal itself.
ENDLESS = "SELECT sum(a.range * b.range % 7) FROM range(10000000) AS a, range(10000000) AS b"
PREAMBLE = """
import signal, sys, threading, duckdb, polars, replay, replay.cli.main, replay.results.picks
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
"""


def interrupt(script, times, *arguments):
    command = [sys.executable, "-uc", PREAMBLE + script, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            for _ in range(times):
                assert process.stdout.readline() == "begun\n", process.stderr.read()
                time.sleep(1)
                process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    return process.returncode, out, err


def test_python_gets_a_keyboard_interrupt_and_can_go_on(root, tmp_path):
    add_task(root, [Run("a", [0.5], [0.5])])
    policy = tmp_path / "endless.sql"
    policy.write_text(f"SELECT run_id, ({ENDLESS}) AS epoch FROM curves")
    script = f"""
for call, argument in ((replay.sql, {ENDLESS!r}), (replay.pick, {str(policy)!r})):
    try:
        print("begun")
        call(argument, warehouse=sys.argv[1])
    except KeyboardInterrupt:
        continue
    sys.exit("not interrupted")
print(replay.pick("last", warehouse=sys.argv[1])["test"].item())"""
    assert interrupt(script, 2, root) == (0, "0.5\n", "")


@pytest.mark.parametrize(
    "work",
    [
        "duckdb.sql('SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 1').fetchall()",
        f"duckdb.sql({ENDLESS!r}).fetchall()",
    ],
    ids=["a library raises an error of its own", "a library never returns"],
)
def test_any_command_ends_without_a_traceback(work):
    script = f"""
duckdb.execute("SET enable_progress_bar = false")

@replay.cli.main.app.command()
def work():
    print("begun")
    {work}

replay.cli.main.main()"""
    assert interrupt(script, 1, "work") == (130, "", "")
