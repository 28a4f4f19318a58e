"""fairseq's training log, with `--log-format` simple, tqdm or json, and with or without Hydra.

Only the lines that sum up a validation or a whole epoch are read.
"""

import json
import re
from typing import Any

from ..console_logs import FILES, located, mentions, plain_lines
from ..log_file import Format, LogFile
from ..table import Table

_SIGN = re.compile(
    r"""fairseq_cli\.train|epoch \d+ \| valid on '|"\w+_num_updates": "|num_updates \d+ \| lr """
)
_TEXT = re.compile(r"epoch (\d+) \| (?:valid on '(.+?)' subset \| )?(.*\bnum_updates \d.*)")
_JSON = re.compile(r'\{"epoch": \d+, .*"(\w[^"]*)_num_updates": .*\}')
# Only numbered names: `checkpoint_best.pt` and `checkpoint_last.pt` get overwritten.
_SAVED = re.compile(r"[Ss]aved checkpoint (.+\d\.pt) \(epoch \d+ @ (\d+) updates")
# Speeds and sizes, and the best score so far.
_NO_SCORE = re.compile(
    r"wps|ups|wpb|bsz|ntokens|nsentences|sample_size|gnorm|clip|oom|loss_scale|(train_)?wall|gb_free|best(_.*)?"
)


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
    return Table.of_records(file.path, "fairseq", records, claims=claims)


def _summaries(file: LogFile) -> list[tuple[int, str | None, dict[str, Any]]]:
    """The line, the subset if it is of a validation, and the statistics."""
    summaries: list[tuple[int, str | None, dict[str, Any]]] = []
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
        elif (found := _SAVED.search(text)) and summaries and summaries[-1][2].get("num_updates") == found[2]:
            summaries[-1][2]["checkpoint"] = located(found[1], file)
    return summaries


FORMAT = Format((*FILES, "hydra_train.log"), lambda file: mentions(file, _SIGN), read)
