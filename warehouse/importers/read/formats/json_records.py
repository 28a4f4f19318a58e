"""JSON objects, as a list or one a line."""

import json
import re

from ..log_file import Format, LogFile, Turn
from ..table import Table


def recognises(file: LogFile) -> bool:
    return bool(re.match(r"\{|\[\s*[{\]]", file.first_text))


def read(file: LogFile) -> Table:
    if file.is_json_lines:
        return Table.of_records(file.path, "JSON Lines", file.json_lines())
    try:
        with file.open() as text:
            document = json.load(text)
    except json.JSONDecodeError as error:
        raise file.error(error.lineno, f"not valid JSON ({error.msg}).") from None
    entries = document if isinstance(document, list) else [document]
    records = ((number, entry) for number, entry in enumerate(entries, 1) if isinstance(entry, dict))
    is_one_object = isinstance(document, dict) and file.path.suffix.lower() == ".json"
    return Table.of_records(file.path, "JSON", records, "entry", is_one_object=is_one_object)


FORMAT = Format(("*.json", "*.jsonl", "*.ndjson"), recognises, read, Turn.ANY_JSON)
