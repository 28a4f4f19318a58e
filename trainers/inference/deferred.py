"""Scoring checkpoints on the test set after a sweep has left that for later."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from warehouse.errors import DamagedFile
from warehouse.keys import RunKey
from warehouse.storage.journals.run_log import RunLog

from .recorded_splits import RecordedSplits


def score_tests(root: Path, key: RunKey, epochs: Iterable[int]) -> Iterator[tuple[int, str | None]]:
    """Each epoch once its score is stored, or else with the reason why it is not."""
    with RunLog(root, key) as run:
        splits = RecordedSplits(key, run.history)
        for epoch in sorted(epochs):
            problem = None
            if epoch not in run.history.frames:
                problem = "its test score was deferred, and its weights are gone"
            elif "test" not in run.history.outcomes.get(epoch, ()):  # Or another process got here first.
                try:
                    scores, predictions = splits.evaluate(run.checkpoints.read(epoch).weights(), "test")
                except DamagedFile as error:
                    problem = str(error).rstrip(".")
                else:
                    run.add_epoch(epoch, scores, predictions=predictions)
            yield epoch, problem
