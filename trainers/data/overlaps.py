"""Examples that two splits share. A model is then scored on what it was trained or chosen on."""

import filecmp
import logging
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path

from warehouse.errors import ReplayError
from warehouse.wording import some

from ..examples import Dataset, Example, Source, Symbols
from ..spec import TaskSpec
from .readers.locate import split_files

log = logging.getLogger(__name__)

# A split that is scored, and one that it must not repeat.
_APART = (("dev", "train"), ("test", "train"), ("test", "dev"))


def check(spec: TaskSpec, data_dir: Path, datasets: Mapping[str, Dataset]) -> None:
    """Refuses a split that is another over again, and reports lesser overlaps: real words do recur."""
    for scored, seen in _APART:
        shares = {}
        for language, dataset in datasets.items():
            ours, theirs = (split_files(spec.files, data_dir, language, split) for split in (scored, seen))
            examples, known = getattr(dataset, scored), _pairs(getattr(dataset, seen))
            if not examples:
                continue
            repeated = sum(not known.isdisjoint(_pairs([example])) for example in examples)
            # Limits may keep different parts of one file, so its examples alone would not show it.
            is_copy = any(filecmp.cmp(*files, shallow=False) for files in product(ours, theirs))
            if is_copy or repeated == len(examples):
                raise ReplayError(
                    f"The {scored} examples of {language} ({some([path.name for path in ours])}) are among "
                    f"its {seen} examples ({some([path.name for path in theirs])}), so a score on them would "
                    f"say nothing about new ones. Give {scored} examples of its own."
                )
            if repeated:
                shares[f"{repeated:,} of {len(examples):,} in {language}"] = repeated / len(examples)
        if shares:
            worst_first = sorted(shares, key=shares.__getitem__, reverse=True)
            log.warning("Some %s examples are also %s examples: %s.", scored, seen, some(worst_first, 4))


def _pairs(examples: Iterable[Example]) -> set[tuple[Source, Symbols]]:
    return {(source, answer) for source, answers in examples for answer in answers}
