"""Recording a run from any training loop."""

import logging
import platform
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache
from types import TracebackType
from typing import Any, Self

from ..directions import stated_directions
from ..errors import ReplayError
from ..keys import PHASES, RunKey
from ..run_facts import RunFacts
from ..storage.changes import commit_lock
from ..storage.checkpoints import Snapshot
from ..storage.journals import task_log
from ..storage.journals.run_log import RunLog
from ..storage.layout import RUN_JOURNAL, Location, locate
from ..storage.saved_files import SavedFile
from .checks import Claim, check_against_files, check_against_old_database
from .entries import Entry
from .predictions import Predicted, by_split, checked_predictions
from .values import (
    as_array,
    checked_facts,
    checked_hyperparameters,
    checked_name,
    checked_outcomes,
    checked_scores,
    checked_split,
    checked_whole,
)

log = logging.getLogger(__name__)


class Recorder:
    """Records one run, epoch by epoch. Any number of processes may record different runs at once.

        with Recorder("tagging", "basque", seed=1) as run:
            for epoch in range(1, 51):
                run.record(epoch, train={"loss": loss}, dev={"accuracy": dev}, test={"accuracy": test})

    A run that exists already is continued only with `resume=True`. What an old epoch lacks, such as a new
    split, is then added to it. An epoch that is recorded again replaces the abandoned one and all that
    followed it, which are kept in `replaced/`. With `unit="step"`, epochs are steps.

    In a search, `config` names the run's `hyperparameters`. `shared_model` states that for each seed and
    config, all the task's languages are scores of one trained model.

    `budget` is the epoch at which training is to end, `schedule` the length that a falling learning rate is
    planned for, and `kept_by` the dev metric that you keep the best checkpoint by.
    """

    def __init__(
        self,
        task: str,
        language: str,
        seed: int = 0,
        *,
        phase: str = "main",
        warehouse: Location = None,
        unit: str = "epoch",
        higher_is_better: str | Iterable[str] = (),
        lower_is_better: str | Iterable[str] = (),
        resume: bool = False,
        config: str = "",
        hyperparameters: Mapping[str, Any] | None = None,
        shared_model: bool = False,
        budget: int | None = None,
        schedule: int | None = None,
        kept_by: str | None = None,
    ) -> None:
        facts = checked_facts(None, budget, schedule, kept_by)
        if phase not in PHASES:
            raise ReplayError(f"The phase must be main or selection, not {phase!r}.")
        if unit not in ("epoch", "step"):
            raise ReplayError(f"The unit is epoch or step, not {unit!r}.")
        config = "" if config in ("", None) else checked_name(config, "config")
        key = RunKey(
            checked_name(task, "task"),
            checked_name(language, "language"),
            checked_whole(seed, "seed"),
            phase,
            config,
        )
        directions = stated_directions(higher_is_better, lower_is_better)
        for metric in directions:
            checked_name(metric, "metric")
        root = locate(warehouse)
        claim = Claim(key, unit, directions, checked_hyperparameters(hyperparameters), bool(shared_model))
        self._closed = False
        self._doubted_splits: set[str] = set()
        self._latest: int | None = None  # the last epoch recorded through this object
        check_against_old_database(root, claim)
        # From the check to the first line, so that no import or other recorder can come between.
        with commit_lock(root), ExitStack() as on_failure:
            news = check_against_files(root, claim)
            self._log = on_failure.enter_context(RunLog(root, key))
            if self._log.history.scores and not resume:
                raise ReplayError(
                    f"{key} is recorded already, up to {unit} {self.last_epoch}. Use another seed, or pass "
                    "resume=True to carry it on."
                )
            task_log.state(root, key.task, news)
            old = RunFacts.of(self._log.history.provenance)
            started = old.started or datetime.now(UTC).isoformat(timespec="milliseconds")
            provenance = {"started": started, "python": platform.python_version(), **facts}
            if old.ended_by:
                provenance["ended_by"] = None
            self._log.start("recorder", provenance, unit=unit, hyperparameters=claim.hyperparameters)
            on_failure.pop_all()
        self._ended_before = (self.last_epoch, old.ended_by)  # This holds if only old epochs are added to.
        self._stated: dict[str, Any] = {}
        self._old_until = self.last_epoch  # Up to here, epochs are from before the resume.
        self._old_splits = {split for scores in self._log.history.scores.values() for split, _ in scores}
        self._added: list[Entry] = []  # to the old epoch at hand
        self._opened = (self._log.folder / RUN_JOURNAL).stat().st_mtime_ns  # by the clock that files have
        self._late: tuple[int, str, SavedFile] | None = None  # a file that may yet be saved

    @property
    def last_epoch(self) -> int | None:
        """The last epoch in the warehouse, or None for a new run."""
        return self._log.history.last_epoch

    def record(
        self,
        epoch: int,
        *,
        outcomes: Mapping[str, Any] | None = None,
        predictions: Mapping[str, Any] | None = None,
        references: Mapping[str, Any] | None = None,
        sources: Mapping[str, Any] | None = None,
        weights: Mapping[str, Any] | None = None,
        checkpoint: object = None,
        **scores: Mapping[str, Any],
    ) -> None:
        """Store an epoch durably. Each further keyword is a split and its scores: `dev={"accuracy": 0.8}`.

        `outcomes` says for each example of a split whether it was right, in the same order every epoch.
        `predictions` are each example's text, class or class probabilities, and give the outcomes too. They
        need the split's `references` once, and `sources` may name its examples.
        `weights` (name -> array or tensor) are stored without loss; `checkpoint` names a file that you saved.
        Several calls for one epoch add up.
        """
        if self._closed:
            raise ReplayError(f"The recorder of {self._log.key} is closed. Record inside its `with` block.")
        epoch = checked_whole(epoch, "epoch")
        if not isinstance(outcomes, Mapping | None):
            raise ReplayError('Give outcomes by split, as in outcomes={"dev": [True, False]}.')
        values = {checked_split(split): checked_scores(split, metrics) for split, metrics in scores.items()}
        bits = {
            checked_split(split): checked_outcomes(split, right) for split, right in (outcomes or {}).items()
        }
        predicted = self._predicted(predictions, references, sources)
        for split, own in predicted.items():
            if bits.setdefault(split, own.outcomes) != own.outcomes:
                raise ReplayError(f"The outcomes of {split} are not those of its predictions. Give only one.")
        snapshot = None if weights is None else _snapshot(weights)
        if self._latest is not None and epoch < self._latest:
            raise ReplayError(
                f"Epoch {epoch} comes after {self._latest}. A new run needs a recorder of its own; to go "
                "back to a checkpoint, open the run again with resume=True."
            )
        entry = Entry(
            epoch, values, bits, predicted, snapshot, None if checkpoint is None else str(checkpoint)
        )
        if epoch != self._latest:
            self._note_late_file(entry.name)
            self._added = []
        if self._old_until is not None and epoch <= self._old_until:
            self._revisit(entry)
        elif epoch == self._latest:
            self._refuse_repeats(entry)
        for split, right in bits.items():
            self._compare_with_accuracy(split, right, values.get(split, {}))
        self._write(entry)
        self._latest = epoch

    def mark_untrained(self, epoch: int) -> None:
        """Say that `epoch`, which is recorded already, was evaluated before any training."""
        if self._closed or checked_whole(epoch, "epoch") != min(self._log.history.scores, default=None):
            raise ReplayError(f"Only the first epoch recorded in an open run can be untrained, not {epoch}.")
        self._log.mark_untrained(int(epoch))

    def state(
        self,
        *,
        ended_by: str | None = None,
        budget: int | None = None,
        schedule: int | None = None,
        kept_by: str | None = None,
    ) -> None:
        """Say what only shows as training goes, above all `ended_by="dev rule"`. It is stored on closing."""
        if self._closed:
            raise ReplayError(
                f"The recorder of {self._log.key} is closed. Call this inside its `with` block."
            )
        self._stated |= checked_facts(ended_by, budget, schedule, kept_by)

    def close(self) -> None:
        """Mark the run as complete. Until then, comparisons leave it out."""
        self._end("complete")

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.close()
        elif isinstance(error, Exception):
            self._end("failed", f"{type(error).__name__}: {error}")
        else:
            self._end("interrupted")

    def _predicted(self, predictions: Any, references: Any, sources: Any) -> dict[str, Predicted]:
        references, sources = by_split(references, "references"), by_split(sources, "sources")
        if (references or sources) and not predictions:
            raise ReplayError("references= and sources= go with predictions=, in the same call.")
        stored = self._log.history.examples
        return {
            (split := checked_split(name)): checked_predictions(
                split, given, references.get(name), sources.get(name), stored.get(split, ())
            )
            for name, given in by_split(predictions, "predictions").items()
        }

    def _end(self, status: str, error: str | None = None) -> None:
        if not self._closed:
            self._closed = True
            with self._log:
                self._note_late_file(None)
                self._log.finish(status, error, self._final_facts(status))

    def _final_facts(self, status: str) -> dict[str, Any]:
        facts, end = dict(self._stated), self.last_epoch
        ended_by = facts.pop("ended_by", None)
        if not ended_by and end == self._ended_before[0]:
            ended_by = self._ended_before[1]
        budget = facts.get("budget", self._log.history.provenance.get("budget"))
        if budget is not None and end is not None and end >= budget:
            if end > budget:  # It was trained on, and the budget was not stated again.
                facts["budget"] = None
            else:
                ended_by = "budget"
        return facts | ({"ended_by": ended_by} if ended_by and status == "complete" else {})

    def _revisit(self, entry: Entry) -> None:
        """Adds to an old epoch, unless this is training that goes over it again."""
        if entry.epoch in self._log.history.scores:
            goes_on_adding = self._latest is not None
            adds = entry.agrees_with(self._log) and (goes_on_adding or entry.adds_to(self._log.history))
        else:
            adds = bool(entry.scores) and not self._old_splits & entry.scores.keys()
        if adds or entry.names_only:
            self._added.append(entry._replace(snapshot=entry.snapshot and entry.snapshot.copy()))
            return
        self._log.rewind(entry.epoch)
        self._old_until = None
        for earlier in self._added:
            self._write(earlier)

    def _write(self, entry: Entry) -> None:
        epoch, name, has_weights = entry.epoch, entry.name, entry.epoch in self._log.history.frames
        saved = None if name is None else SavedFile.named(name)
        known = self._log.history.predicted.get(epoch, {})
        new = {split: own for split, own in entry.predicted.items() if split not in known}
        for split, own in new.items():
            self._log.add_examples(split, own.examples)
        self._log.add_epoch(
            epoch, entry.scores, outcomes=entry.outcomes, snapshot=None if has_weights else entry.snapshot,
            predictions={split: own.texts for split, own in new.items()},
            probabilities={split: own.probabilities for split, own in new.items()}, changes_only=False,
            checkpoint_name=name, saved=saved,
        )  # fmt: skip
        if name and saved and not saved.written_since(self._opened):
            self._late = epoch, name, saved

    def _note_late_file(self, next_name: str | None) -> None:
        """A loop may name its file first and then save it, over what an earlier training left there."""
        late, self._late = self._late, None
        if late and late[1] != next_name and (saved := late[2].noted()).sha256 not in (None, late[2].sha256):
            self._log.add_epoch(late[0], {}, checkpoint_name=late[1], saved=saved)

    def _compare_with_accuracy(self, split: str, right: list[bool], scores: Mapping[str, float]) -> None:
        """Only warns, and once: an error here would end the training."""
        share, accuracy = sum(right) / len(right), scores.get("accuracy", scores.get("acc"))
        if accuracy is None or split in self._doubted_splits:
            return
        # The score may be a percentage, and rounded.
        if min(abs(accuracy - share), abs(accuracy / 100 - share)) > 0.005:
            self._doubted_splits.add(split)
            log.warning(
                "%s: %s accuracy is %g, but %.1f%% of its outcomes are right. Dev-set samples and McNemar's "
                "test use the outcomes, and will not match the scores.",
                self._log.key, split, accuracy, 100 * share,
            )  # fmt: skip

    def _refuse_repeats(self, entry: Entry) -> None:
        repeats = entry.other_scores(self._log.history) + entry.other_predictions(self._log.history)
        if entry.snapshot and entry.epoch in self._log.history.frames:
            repeats.append("weights")
        if repeats:
            raise ReplayError(
                f"Epoch {entry.epoch} has its {repeats[0]} already. To record several evaluations an epoch, "
                'open the recorder with unit="step" and pass the step.'
            )


def _snapshot(weights: Mapping[str, Any]) -> Snapshot:
    if not isinstance(weights, Mapping):
        raise ReplayError("Pass weights as a dictionary of arrays or tensors, such as model.state_dict().")
    arrays = {}
    for name, tensor in weights.items():
        # PyTorch lets a module put any object under this name, and only pickle could store that.
        if str(name).endswith("_extra_state") and not hasattr(tensor, "dtype"):
            _warn_of_extra_state()
        else:
            arrays[str(name)] = as_array(tensor)
    if others := [
        name for name, array in arrays.items() if array.dtype.kind not in "biuf" or array.itemsize > 8
    ]:
        raise ReplayError(
            f"The weight {others[0]!r} is not an array of real numbers of up to 64 bits. Leave it out."
        )
    return Snapshot.of(arrays, compact=False)


@cache
def _warn_of_extra_state() -> None:
    log.warning("An _extra_state that is no tensor is not stored. Load these weights with strict=False.")
