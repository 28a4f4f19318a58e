"""Why our morph scores lie below the paper's: the size of the dev set that stopped the runs."""

import tempfile
from pathlib import Path

import polars as pl

import replay

from ..pages import Row, interval_of, percent, points
from .paper import beside

_WHOLE_DEV = Path(__file__).with_name("whole-dev")
# Some samples outrun the recording, as the page says.
_SAMPLED = "devset:size=100,exhausted=score"
_CHECKED_FIRST = ("adyghe", "finnish", "spanish")


def by_dev_file(root: Path) -> list[Row]:
    # Each language's dev file is as long as its test file, and that is scored whole.
    sizes = replay.sql(
        """SELECT DISTINCT language, bit_length(correct) AS examples
           FROM outcome_bits JOIN run_index USING (run_id)
           WHERE task = 'morph' AND phase = 'main' AND split = 'test'""",
        root,
    )
    both = beside(root, "morph").join(sizes, on="language")
    sampled = pl.col("examples") > 100
    return [
        {"Dev file": "50 or 100 examples, all used"} | _against_paper(both.filter(~sampled)),
        {"Dev file": "1,000 examples, 100 used"} | _against_paper(both.filter(sampled)),
    ]


def with_whole_dev_files(root: Path) -> list[Row]:
    """The sampled and the whole dev set on the very same curves, so that nothing else differs."""
    published = beside(root, "morph").select("language", "devset_test", "devset_epoch")
    with tempfile.TemporaryDirectory() as folder:
        replay.import_logs(_WHOLE_DEV, warehouse=folder)
        picks = replay.pick(_SAMPLED, "devset", warehouse=folder).join(published, on="language")
    first = picks.filter(pl.col("language").is_in(_CHECKED_FIRST))
    return [
        {"Runs": name, "Dev examples": size} | _against_paper(part.filter(policy=policy))
        for name, part in (("all", picks), (", ".join(_CHECKED_FIRST), first))
        for size, policy in (("100", _SAMPLED), ("1,000", "devset"))
    ]


def _against_paper(both: pl.DataFrame) -> Row:
    both = both.sort("language")
    ours, theirs, *epochs = both.select(pl.mean("test", "devset_test", "asked_epoch", "devset_epoch")).row(0)
    return {
        "Languages": both.height,
        "Epoch, ours / paper": "{:.0f} / {:.0f}".format(*epochs),
        "DevSet, ours / paper": f"{percent(ours)} / {percent(theirs)}",
        "Gap": points(ours - theirs),
        "95% interval": interval_of(both["test"] - both["devset_test"]),
    }
