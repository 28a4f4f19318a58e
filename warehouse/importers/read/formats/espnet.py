"""ESPnet2's lines such as `3epoch results: [train] loss=9.1, [valid] loss=9.4, acc=0.61`.

A resume moves the earlier log to `train.1.log`, and that one to `train.2.log`. They are read as one.
"""

import re
from dataclasses import replace
from itertools import count, takewhile

from ....run_facts import Ending
from ...log import Facts, Position
from ..console_logs import FILES, mentions, plain_lines
from ..log_file import Format, LogFile
from ..names import metric_name
from ..table import NotALog, Record, Table

_SIGN = re.compile(r"epoch results: \[train\]|INFO: \d+/\d+epoch started|-m espnet2\.bin\.\w+_train ")
_RESULTS = re.compile(r"(\d+)epoch results: (.*)")
_STARTED = re.compile(r"(\d+)/(\d+)epoch started")
_BEST = re.compile(r"The best model has been updated: (.*)")
_NO_SCORE = re.compile(r".*time|total_count|gpu_.*|(optim\d+_)?lr_?\d+|grad_norm|clip|loss_scale")


def read(file: LogFile) -> Table:
    rotated = (file.path.with_suffix(f".{number}{file.path.suffix}") for number in count(1))
    earlier = list(takewhile(lambda path: path.is_file(), rotated))
    records: list[Record] = []
    ending: Ending | None = None
    budget, criteria, lines = None, set[str](), count(1)
    for path in [*reversed(earlier), file.path]:
        for line, text in plain_lines(replace(file, path=path)):
            if found := _RESULTS.search(text):
                records.append((next(lines) if earlier else line, _record(found[1], found[2], file)))
            elif found := _STARTED.search(text):
                budget, ending = int(found[2]), "unfinished"
                if found[1] == "1" and records:
                    file.warn("starts afresh after an earlier training, whose scores are left out.")
                    records, criteria = [], set()
            elif found := _BEST.search(text):
                criteria.update(found[1].strip().split(", "))
            elif "[Early stopping]" in text:
                ending = "dev rule"
            elif "The training was finished at" in text:
                ending = "budget"
    if not records:
        raise NotALog(f"{file.path} ends before ESPnet's first epoch does.")
    # It keeps a best model for each criterion, and does not say which is used.
    on_dev = [name.removeprefix("valid.") for name in criteria if name.startswith("valid.")]
    facts = Facts(
        ending=ending, budget=Position(budget), kept_by=metric_name(*on_dev) if len(on_dev) == 1 else None
    )
    claims = [*(path.name for path in earlier), "tensorboard/*"]
    return Table.of_records(
        file.path, "ESPnet", records, "result" if earlier else "line", facts=facts, claims=claims
    )


def _record(epoch: str, results: str, file: LogFile) -> dict[str, str]:
    record = {"epoch": epoch}
    for split, stats in re.findall(r"\[(train|valid)\] ([^\[]*)", results):
        for name, value in re.findall(r"(\w+)=([^,\s]+)", stats):
            if name in ("optim0_lr0", "lr_0"):
                record["lr"] = value
            elif not _NO_SCORE.fullmatch(name):
                record[f"{split}/{name}"] = value
    if file.path.with_name(f"{epoch}epoch.pth").is_file():
        record["checkpoint"] = str(file.path.absolute().with_name(f"{epoch}epoch.pth"))
    return record


FORMAT = Format(FILES, lambda file: mentions(file, _SIGN), read)
