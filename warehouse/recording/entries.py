"""What one call of `Recorder.record` says, and how that stands to what its epoch already has."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..storage.checkpoints import Snapshot
from ..storage.journals.run_log import RunHistory, RunLog, Scores, as_bits
from ..storage.saved_files import SavedFile


class Entry(NamedTuple):
    epoch: int
    scores: Scores
    outcomes: Mapping[str, Sequence[bool]]
    snapshot: Snapshot | None
    name: str | None  # of a file that the user saved

    @property
    def names_only(self) -> bool:
        return self.name is not None and not (self.scores or self.outcomes or self.snapshot)

    def other_scores(self, history: RunHistory) -> list[str]:
        """Those that the epoch has with another value. As text, NaN equals NaN."""
        recorded = history.scores[self.epoch]
        return [
            f"{split} {metric}"
            for split, metrics in self.scores.items()
            for metric, value in metrics.items()
            if (old := recorded.get((split, metric), value)) != value and repr(old) != repr(value)
        ]

    def agrees_with(self, run: RunLog) -> bool:
        history, epoch = run.history, self.epoch
        judged = history.outcomes.get(epoch, {})
        _, sha256 = history.names.get(epoch, (None, None))
        return not (
            self.other_scores(history)
            or any(
                judged[split] != hash(as_bits(self.outcomes[split]))
                for split in judged.keys() & self.outcomes
            )
            or (self.name and sha256 and SavedFile.named(self.name).sha256 != sha256)
            or (self.snapshot and epoch in history.frames and not run.checkpoints.holds(epoch, self.snapshot))
        )

    def adds_to(self, history: RunHistory) -> bool:
        series = {(split, metric) for split, metrics in self.scores.items() for metric in metrics}
        return bool(
            series - history.scores[self.epoch].keys()
            or self.outcomes.keys() - history.outcomes.get(self.epoch, {}).keys()
            or (self.snapshot and not series and self.epoch not in history.frames)
        )
