"""Marian's lines such as `[valid] Ep. 1 : Up. 5000 : bleu : 11.2 : new best`."""

import re

from ...log import Facts
from ..console_logs import FILES, mentions, plain_lines
from ..kept_by import dev_metric
from ..log_file import Format, LogFile
from ..table import Table

_SCORE = re.compile(r"\[valid\] Ep\. [\d.]+ : Up\. (\d+) : (\S+) : (\S+)")


def read(file: LogFile) -> Table:
    scores = [(line, found) for line, text in plain_lines(file) if (found := _SCORE.search(text))]
    records = [(line, {"step": found[1], f"valid/{found[2]}": found[3]}) for line, found in scores]
    # It keeps a best model for each metric, and by default stops by the first.
    first = dev_metric(file.vocabulary, None, f"valid/{scores[0][1][2]}") if scores else None
    return Table.of_records(file.path, "Marian", records, facts=Facts(kept_by=first))


FORMAT = Format((*FILES, "valid.log"), lambda file: mentions(file, _SCORE), read)
