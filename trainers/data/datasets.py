"""A task's files as examples: prepared, checked and cut to the task's limits."""

import hashlib
import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from warehouse.errors import ReplayError

from ..examples import Dataset, Example, Source, Symbols
from ..spec import DataFormat, TaskSpec
from .readers import read_rows, shared_headers
from .readers.headings import Names, forms_of_headers
from .readers.locate import languages_in, split_files
from .readers.preparation import prepare_rows
from .readers.rows import Row, Skipped

# Symbols in a source, a target or a list of tags. The longest form in the paper's data has 60.
MAX_SYMBOLS = 250
# A file is refused when more rows than this are unusable, and they are over a tenth of it.
_TOLERATED_ROWS = 5
_LISTED_ROWS = 20
# Past train_limit. Counting a whole corpus would take seconds.
_COUNTED_ROWS = 10_000

logger = logging.getLogger(__name__)


def find_languages(spec: TaskSpec, data_dir: Path) -> list[str]:
    """The languages that have a training file in `data_dir`, in name order."""
    if languages := languages_in(spec.files, data_dir):
        return languages
    remedy = "Check --data."
    if spec.name in ("morph", "norm"):
        remedy = f"Check --data, or download them with: replay data {spec.name} {data_dir}"
    raise ReplayError(
        f"{data_dir} has no training files named like {' or '.join(spec.files.train)}. {remedy}"
    )


def load_dataset(spec: TaskSpec, data_dir: Path, language: str) -> Dataset:
    train_files, dev_files, test_files = (
        split_files(spec.files, data_dir, language, split) for split in ("train", "dev", "test")
    )
    headers = shared_headers([*train_files, *dev_files, *test_files], spec.data)
    train: list[Example] = []
    unread = 0
    for path in train_files:
        rows = _rows(spec.data, path, headers)
        if not spec.train_limit or len(train) < spec.train_limit:
            train += read_pairs(spec.data, path, rows, spec.train_limit and spec.train_limit - len(train))
        # What lies past the limit is only counted, and no fault in it matters.
        with suppress(ReplayError):
            usable = (row for row in rows if isinstance(row, Row) and row.source and row.target)
            unread += len(list(islice(usable, _COUNTED_ROWS - unread)))
    dev, test = (_evaluation_set(spec.data, files, headers) for files in (dev_files, test_files))
    sizes = {"train": len(train) + unread, "dev": len(dev), "test": len(test)}
    if spec.data.sample_dev and spec.dev_limit:
        dev = _sample(dev, spec.dev_limit, language)
    kept = {"train": train, "dev": dev[: spec.dev_limit or None], "test": test[: spec.test_limit or None]}
    cut_from = {split: f"{size:,}" for split, size in sizes.items() if size > len(kept[split])}
    if unread == _COUNTED_ROWS:
        cut_from["train"] += " or more"
    return Dataset(**kept, cut_from=cut_from, headers=sorted(map("\t".join, headers)))


def read_examples(spec: TaskSpec, path: Path, headers: Iterable[str] = ()) -> list[Example]:
    """A whole file, read as the task reads a test set. `headers` are those of its `Dataset`."""
    return _evaluation_set(spec.data, [path], forms_of_headers(headers, spec.data, need_target=True))


def _evaluation_set(data: DataFormat, paths: Iterable[Path], headers: Collection[Names]) -> list[Example]:
    pairs = [pair for path in paths for pair in read_pairs(data, path, _rows(data, path, headers))]
    return by_source(pairs) if data.several_answers else pairs


def by_source(pairs: Iterable[Example]) -> list[Example]:
    """One example for each source, with all its answers."""
    answers: dict[Source, dict[Symbols, None]] = {}
    for source, (answer,) in pairs:
        answers.setdefault(source, {})[answer] = None
    return [Example(source, tuple(distinct)) for source, distinct in answers.items()]


def _rows(data: DataFormat, path: Path, headers: Collection[Names]) -> Iterator[Row | Skipped]:
    yield from prepare_rows(read_rows(path, data, own_headers=headers), data.preparation)


def read_pairs(
    data: DataFormat,
    path: Path,
    rows: Iterable[Row | Skipped],
    limit: int = 0,
    remedy: str = "set data.columns in a spec",
) -> list[Example]:
    pairs: list[Example] = []
    skipped: list[Skipped] = []
    # Running text repeats its words, and repeats share one object.
    known: dict[tuple[str, ...], Example] = {}
    for row in rows:
        if isinstance(row, Skipped):
            skipped.append(row)
            continue
        cells = row[1:]
        if cells not in known:
            if gap := gap_in(data, row, need_target=True):
                skipped.append(gap)
                continue
            answer = _symbols(row.target, data.target_separator, path, row.line)
            known[cells] = Example(source_of(data, path, row), (answer,))
        pairs.append(known[cells])
        if len(pairs) == limit:
            break
    report_skipped(path, len(pairs), skipped, remedy)
    return pairs


def gap_in(data: DataFormat, row: Row, need_target: bool) -> Skipped | None:
    if not row.source.replace(data.source_separator, "").strip():
        return Skipped(row.line, "its source is empty")
    if need_target and not row.target.replace(data.target_separator, "").strip():
        return Skipped(row.line, "its target is empty")
    if "tags" in data.columns and not row.tags.replace(data.tag_separator, "").strip():
        return Skipped(row.line, "it has no tags")
    return None


def source_of(data: DataFormat, path: Path, row: Row) -> Source:
    return Source(
        _symbols(row.source, data.source_separator, path, row.line),
        _symbols(row.tags, data.tag_separator, path, row.line),
    )


def _symbols(text: str, separator: str, path: Path, line: int) -> Symbols:
    symbols = tuple(filter(None, map(str.strip, text.split(separator))) if separator else text)
    if len(symbols) > MAX_SYMBOLS:
        raise ReplayError(
            f"{path}:{line}: a cell has {len(symbols):,} symbols, and the limit is {MAX_SYMBOLS}. "
            "The models work on words: shorten or remove this row."
        )
    return symbols


def report_skipped(path: Path, kept: int, skipped: Sequence[Skipped], remedy: str) -> None:
    faults = [row for row in skipped if not row.is_expected]
    if not kept and not faults:
        raise ReplayError(f"{path} holds no examples.")
    if not kept or len(faults) > max(_TOLERATED_ROWS, (kept + len(faults)) / 10):
        raise ReplayError(
            f"{path}: {len(faults):,} of {kept + len(faults):,} rows cannot be used. The first is line "
            f"{faults[0].line}: {faults[0].reason}. Mend the file, or {remedy} to match it."
        )
    for row in skipped[:_LISTED_ROWS]:
        logger.warning("%s:%d: skipped: %s.", path, row.line, row.reason)
    if rest := skipped[_LISTED_ROWS:]:
        lines_by_reason: dict[str, list[str]] = {}
        for row in rest:
            lines_by_reason.setdefault(row.reason, []).append(str(row.line))
        for reason, lines in lines_by_reason.items():
            logger.warning("%s: also skipped, as %s: line %s.", path, reason, ", ".join(lines))


def _sample(examples: Sequence[Example], size: int, language: str) -> list[Example]:
    """A sample in file order. A hash, unlike a library's generator, draws the same one in every version."""

    def ticket(index: int) -> bytes:
        return hashlib.sha256(f"{language}\t{index}".encode()).digest()

    return [examples[index] for index in sorted(sorted(range(len(examples)), key=ticket)[:size])]
