"""OpenNMT-py's training log.

A validation names no step. It is at the next multiple of `valid_steps`, which need not be a reported step.
"""

import re
from dataclasses import dataclass

from ....run_facts import Ending
from ...log import Facts, Position
from ..console_logs import FILES, located, mentions, plain_lines
from ..log_file import Format, LogFile
from ..table import NotALog, Record, Table

_SIGN = re.compile(
    r"Start training loop (and validate|without)|Step +\d+(/ *\d+)?; acc: |\* tgt vocab size = "
)
_LOADED = re.compile(r"Loading checkpoint from .*?(?:_step_(\d+)\.pt)?\s*$")
_STARTED = re.compile(r"Start training loop (?:and validate every (\d+) steps)?")
_REPORT = re.compile(r"Step +(\d+)(?:/ *\d+)?; (acc: .*)")
_TOTAL = re.compile(r"Step +\d+/ *(\d+);")
_SCORE = re.compile(r"(?:^|\] )[Vv]alidation (\w+): +(\S+)\s*$")
_SAVED = re.compile(r"Saving checkpoint (.*_step_(\d+)\.pt)")
_TRAINING = {"acc": "train/accuracy", "ppl": "train/perplexity", "xent": "train/loss", "lr": "lr"}


@dataclass
class _Launch:
    """Where one start of the trainer has got to."""

    interval: int | None = None
    earliest: int | None = None  # the first step that the next validation can be at
    validated: int = 0

    def next_validation(self, file: LogFile, line: int) -> int:
        if self.earliest is None:
            raise file.error(
                line,
                "the log does not show which step this validation is at. Import the whole log, from `Start "
                "training loop` on, or TensorBoard's events.",
            )
        self.validated = self.earliest + -self.earliest % (self.interval or 1)
        self.earliest = self.validated + 1 if self.interval else None
        return self.validated


def read(file: LogFile) -> Table:
    records: list[Record] = []
    launch, loaded, step = _Launch(), "0", None
    budget, has_stalled = None, False
    for line, text in plain_lines(file):
        if found := _REPORT.search(text):
            if launch.interval and int(found[1]) <= launch.validated:
                raise file.error(
                    line,
                    f"step {found[1]} follows the validation of step {launch.validated}, so the steps of the "
                    "validations cannot be told. If runs wrote to one file at once, split it.",
                )
            launch.earliest, step = int(found[1]), None
            total = _TOTAL.search(text)
            budget, has_stalled = int(total[1]) if total else None, False
            stats = re.findall(r"(\w+): +([^;\s]+);", found[2])
            records.append((line, {"step": found[1]} | {_TRAINING[n]: v for n, v in stats if n in _TRAINING}))
        elif found := _SCORE.search(text):
            step = step or launch.next_validation(file, line)
            records.append((line, {"step": step, f"dev/{found[1]}": found[2]}))
            if found[1] == "accuracy":  # The last line of a validation.
                step = None
        elif found := _SAVED.search(text):
            records.append((line, {"step": found[2], "checkpoint": located(found[1], file)}))
        elif "Training finished after" in text:
            has_stalled = True
        elif found := _LOADED.search(text):
            loaded = found[1]
        elif found := _STARTED.search(text):
            launch = _Launch(int(found[1] or 0), int(loaded) + 1 if loaded else None)
            loaded, step = "0", None
    if not records:
        raise NotALog(
            f"{file.path} ends before OpenNMT-py's first report, as its -log_file can with -num_workers 0. "
            "Import what it printed, or its TensorBoard events."
        )
    if launch.interval is None and launch.validated:
        file.warn("lacks its first lines, so each validation is read as of the step reported before it.")
    claims = ["*???-??_??-??-??/*tfevents*"]  # Each launch has a folder such as `Nov-14_22-13-20`.
    ending: Ending | None = "dev rule" if has_stalled else None
    if budget and not has_stalled:
        ending = "budget" if int(records[-1][1]["step"]) >= budget else "unfinished"
    facts = Facts(ending=ending, budget=Position(step=budget))
    return Table.of_records(file.path, "OpenNMT-py", records, claims=claims, facts=facts)


FORMAT = Format(FILES, lambda file: mentions(file, _SIGN), read)
