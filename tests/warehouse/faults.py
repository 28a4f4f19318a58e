"""Commands that write, and ways to strike them down at a chosen moment, in a forked process."""

import errno
import json
import logging
import os
import resource
import signal
import sys
import time

import numpy as np

from warehouse import Recorder, import_logs
from warehouse.database.opening import reading
from warehouse.errors import ReplayError
from warehouse.keys import RunKey
from warehouse.maintenance import removal

FAULTS = ("kill", "kill anywhere", "ctrl-c", "full disk")
REFUSED = 3  # the exit code of a command that ended with a message


def sweep(root, inputs):
    from ..trainers import toy

    toy.sweep(root, inputs / "toy", "epochs=2", "extend=1", languages=["aa"], dev_languages=[])


def record(root, inputs):
    with Recorder("fresh", "a", warehouse=root, lower_is_better="slips", resume=True) as run:
        for epoch in (1, 2, 3):
            run.record(epoch, dev={"slips": epoch}, weights={"w": np.float32([epoch])})


def import_(root, inputs):
    import_logs(inputs / "two-tasks.csv", warehouse=root, rule=2, lower_is_better="slips", replace=True)


def merge(root, inputs):
    import_logs(inputs / "other", warehouse=root, replace=True)


def prune(root, inputs):
    removal.prune(root, {RunKey("t", "a", 0, "main"): {2}, RunKey("t", "b", 0, "main"): set()})


def drop(root, inputs):
    removal.drop_task(root, "t")


def migrate(root, inputs):
    with reading(root):
        pass


COMMANDS = {
    command.__name__.strip("_"): command for command in (sweep, record, import_, merge, prune, drop, migrate)
}


def run(command, root, inputs, fault=None, moment=0.0, room=0):
    """`moment` counts steps, each of which writes to the warehouse; for `kill anywhere`, seconds of CPU.

    On a full disk, no file grows past `room` bytes from that step on. Without a fault, the steps and the
    seconds are written beside the warehouse.
    """
    logging.disable()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    steps, fsync = 0, os.fsync

    def step(makes_a_file=False):
        nonlocal steps
        steps += 1
        if steps == moment and fault in ("kill", "ctrl-c"):
            os.kill(os.getpid(), signal.SIGKILL if fault == "kill" else signal.SIGINT)
        if steps >= moment and fault == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
            if makes_a_file and not room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def audit(event, arguments):
        if event in ("os.rename", "os.remove", "os.rmdir"):
            step()
        elif event == "os.mkdir" or (event == "open" and arguments[2] & os.O_CREAT):
            step(makes_a_file=not os.path.lexists(str(arguments[0])))

    def counted_fsync(descriptor):
        step()
        fsync(descriptor)

    os.fsync = counted_fsync
    sys.addaudithook(audit)
    started = time.process_time()
    if fault == "kill anywhere":
        # Its default action ends the process as SIGKILL does, also in the midst of DuckDB's own writing.
        signal.setitimer(signal.ITIMER_PROF, moment)
    try:
        COMMANDS[command](root, inputs)
    except (KeyboardInterrupt, ReplayError, OSError) as error:
        # The three that the command line turns into one line.
        if fault is None or (fault == "ctrl-c") != isinstance(error, KeyboardInterrupt):
            raise
        os._exit(REFUSED)
    if fault is None:
        root.with_suffix(".json").write_text(json.dumps([steps, time.process_time() - started]))
    os._exit(0)
