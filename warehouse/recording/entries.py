"""What one call of `Recorder.record` says, and how that stands to what its epoch already has."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..storage.checkpoints import Snapshot
from ..storage.journals.run_log import RunHistory, RunLog, Scores, as_bits
from ..storage.saved_files import SavedFile
from .predictions import Predicted


class Entry(NamedTuple):
    epoch: int
    scores: Scores
    outcomes: Mapping[str, Sequence[bool]]
    predicted: Mapping[str, Predicted]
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

    def other_predictions(self, history: RunHistory) -> list[str]:
        """The splits for which the epoch has predictions that these, or these outcomes, contradict."""
        return [
            f"{split} predictions"
            for split, texts in history.predicted.get(self.epoch, {}).items()
            if (split in self.predicted and texts != hash(tuple(self.predicted[split].texts)))
            or (
                split in self.outcomes
                and history.outcomes[self.epoch][split] != hash(as_bits(self.outcomes[split]))
            )
        ]

    def agrees_with(self, run: RunLog) -> bool:
        history, epoch = run.history, self.epoch
        judged = history.outcomes.get(epoch, {})
        _, sha256 = history.names.get(epoch, (None, None))
        return not (
            self.other_scores(history)
            or self.other_predictions(history)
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
            or self.predicted.keys() - history.predicted.get(self.epoch, {}).keys()
            or (self.snapshot and not series and self.epoch not in history.frames)
        )
