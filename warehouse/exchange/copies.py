"""Two folders of one run's name: whether they are one training, and which has more of it."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ..storage.checkpoints import FOLDER
from ..storage.journals import lines
from ..storage.journals.marks import read_marks
from ..storage.journals.run_log import RunHistory, copy_folder
from ..storage.layout import RUN_JOURNAL


class Copies:
    """Judged by what the journals add up to. A longer one may only have pruned, or have gone back."""

    def __init__(self, ours: Path | None, theirs: Path) -> None:
        """Without `ours`, we have the run as scores alone, if at all."""
        self.difference: str | None = None
        self.we_have_more = self.theirs_is_our_past = self.theirs_ended_since = False
        self.they_have_more = ours is None
        if ours is None:
            return
        our_lines, their_lines = (list(lines.read_lines(one / RUN_JOURNAL)) for one in (ours, theirs))
        if our_lines == their_lines:
            return
        our, their = RunHistory.read(ours), RunHistory.read(theirs)
        self.theirs_is_our_past = our_lines[: len(their_lines)] == their_lines
        is_our_future = their_lines[: len(our_lines)] == our_lines
        our_facts, their_facts = _facts(our), _facts(their)
        self.we_have_more, self.they_have_more = bool(our_facts - their_facts), bool(their_facts - our_facts)
        self.theirs_ended_since = (
            their.status != our.status
            and not self.theirs_is_our_past
            and (is_our_future or their.status == "complete")
        )
        our_marks, their_marks = read_marks(ours), read_marks(theirs)
        other = {at for at in our_marks.keys() & their_marks.keys() if our_marks[at] != their_marks[at]}
        # Weights that were added to an epoch change its mark, and take nothing away.
        other -= our.had_weights ^ their.had_weights
        for at in our.names.keys() & their.names.keys():
            if len({our.names[at][1], their.names[at][1]} - {None}) > 1:
                other.add(at)
        if other:
            self.difference = f"the checkpoint at {min(other)} has other weights or predictions"


def join(folders: Sequence[Path], target: Path) -> None:
    """Copy the last, which has come furthest. It gains the checkpoints that only the others have kept."""
    copy_folder(folders[-1], target)
    holders = [(folder, RunHistory.read(folder).frames) for folder in folders]
    frames = {at: (folder, frame) for folder, own in holders for at, frame in own.items()}
    if frames.keys() == holders[-1][1].keys():
        return
    (target / FOLDER).mkdir(exist_ok=True)
    for folder, frame in frames.values():
        if folder != folders[-1] and (folder / frame.file).exists():  # `check` names one that is missing.
            shutil.copyfile(folder / frame.file, target / frame.file)
    event = {"event": "checkpoints", "frames": [asdict(frames[at][1]) for at in sorted(frames)]}
    journal = target / RUN_JOURNAL
    journal.write_bytes(journal.read_bytes()[: lines.sound_bytes(journal)] + lines.encode(event))


def _facts(history: RunHistory) -> set[tuple[int | str, ...]]:
    return {
        *((at, "score", *series) for at, scores in history.scores.items() for series in scores),
        *((at, "outcomes", split) for at, splits in history.outcomes.items() for split in splits),
        *((at, "name") for at in history.names),
        *((at, "weights") for at in history.had_weights),
    }
