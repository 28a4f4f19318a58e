"""fairseq's training log, with `--log-format` simple, tqdm or json, and with or without Hydra.

Only the lines that sum up a validation or a whole epoch are read.
"""

import json
import re
from dataclasses import replace
from typing import Any

from ....run_facts import Ending
from ...log import Facts, Position
from ..console_logs import FILES, located, mentions, plain_lines
from ..kept_by import dev_metric
from ..log_file import Format, LogFile
from ..table import Table

_SIGN = re.compile(
    r"""fairseq_cli\.train|epoch \d+ \| valid on '|"\w+_num_updates": "|num_updates \d+ \| lr """
)
_TEXT = re.compile(r"epoch (\d+) \| (?:valid on '(.+?)' subset \| )?(.*\bnum_updates \d.*)")
_JSON = re.compile(r'\{"epoch": \d+, .*"(\w[^"]*)_num_updates": .*\}')
# Only numbered names: `checkpoint_best.pt` and `checkpoint_last.pt` get overwritten.
_SAVED = re.compile(r"[Ss]aved checkpoint (?:(.+\d\.pt)|.+) \(epoch \d+ @ (\d+) updates")
# In the settings that each launch prints. 0 sets no limit.
_LIMIT = re.compile(r"\bmax_(epoch|update)(?:': |=)(\d+)")
# Speeds and sizes, and the best score so far.
_NO_SCORE = re.compile(
    r"wps|ups|wpb|bsz|ntokens|nsentences|sample_size|gnorm|clip|oom|loss_scale|(train_)?wall|gb_free|best(_.*)?"
)

_Summary = tuple[int, str | None, dict[str, Any]]  # the line, a validation's subset, and the statistics


def read(file: LogFile) -> Table:
    summaries = _summaries(file)
    subsets = list(dict.fromkeys(subset for _, subset, _ in summaries if subset))
    splits = {subset: file.vocabulary.split(subset) for subset in subsets}
    # fairseq keeps the checkpoint that is best on the first subset.
    dev = next((subset for subset in subsets if splits[subset] not in ("train", "test")), None)
    if "dev" in splits.values():
        dev = None
    records: list[tuple[int, dict[str, Any]]] = []
    for line, subset, stats in summaries:
        split = "dev" if subset and subset == dev else subset or "train"
        if subset and splits[subset] == "train":
            split = "train_subset"  # Not the running mean that is logged for the epoch.
        scores = {name: value for name, value in stats.items() if not _NO_SCORE.fullmatch(name)}
        records.append((line, {"split": split, **scores}))
    claims = [f"*{name}/*tfevents*" for name in ("train", "train_inner", *subsets)]
    kept = (
        dev_metric(file.vocabulary, record["split"], name.removeprefix("best_"))
        for (_, record), (_, _, stats) in zip(records, summaries, strict=True)
        for name in stats
        if name.startswith("best_")
    )
    facts = replace(_ending(file, summaries), kept_by=next(filter(None, kept), None))
    return Table.of_records(file.path, "fairseq", records, claims=claims, facts=facts)


def _ending(file: LogFile, summaries: list[_Summary]) -> Facts:
    limits: dict[str, int] = {}
    ending: Ending | None = None
    for _, text in plain_lines(file):
        if len(found := dict(_LIMIT.findall(text))) == 2:
            limits = {name: int(limit) for name, limit in found.items() if int(limit)}
            ending = "unfinished" if limits else None
        elif "early stop since valid performance" in text:
            ending = "dev rule"
        elif "Stopping training due to num_updates" in text:
            ending = "budget"
        elif "done training in" in text and ending in (None, "unfinished"):
            is_spent = summaries and str(summaries[-1][2].get("epoch")).lstrip("0") == str(
                limits.get("epoch")
            )
            ending = "budget" if is_spent else "finished"
    # Of two limits, the one that was not met is no budget.
    is_unsure = len(limits) > 1 and ending == "budget"
    return Facts(
        ending=ending, budget=Position() if is_unsure else Position(*map(limits.get, ("epoch", "update")))
    )


def _summaries(file: LogFile) -> list[_Summary]:
    summaries: list[_Summary] = []
    exact: dict[str, str] = {}  # Summaries give six digits, as in 1.20037e+06.
    for line, text in plain_lines(file):
        if found := _TEXT.search(text):
            pairs = (cell.strip().partition(" ") for cell in found[3].split("|"))
            summaries.append((line, found[2], {"epoch": found[1]} | {n: value for n, _, value in pairs}))
        elif found := _JSON.search(text):
            try:
                stats = {n.removeprefix(f"{found[1]}_"): value for n, value in json.loads(found[0]).items()}
            except json.JSONDecodeError as error:
                raise file.error(line, f"not valid JSON ({error.msg}). Mend or remove that line.") from None
            is_epoch = found[1] == "train" and "lr" in stats
            summaries.append((line, None if is_epoch else found[1], stats))
        elif found := _SAVED.search(text):
            exact[printed := f"{float(found[2]):g}"] = found[2]
            if found[1] and summaries and summaries[-1][2].get("num_updates") in (printed, found[2]):
                summaries[-1][2]["checkpoint"] = located(found[1], file)
    for _, _, stats in summaries:
        if (printed := str(stats.get("num_updates"))) in exact:
            stats["num_updates"] = exact[printed]
    return summaries


FORMAT = Format((*FILES, "hydra_train.log"), lambda file: mentions(file, _SIGN), read)
