"""Runs -> runs with their final labels."""

from collections import defaultdict
from typing import NamedTuple

from ...batching import grouped
from ..log import Notices, Run
from ..options import Options
from ..stored import Stored
from .configs import note_unlike_runs, with_configs
from .folder_names import named_as_configs, numbered_as_seeds, refuse_doubtful_languages
from .languages import split_by_language, with_tracked_language
from .replicates import with_folds, without_reruns
from .restarts import with_restarts
from .seeds import repeats_as_seeds, replicates_as_seeds, with_tracked_seeds


class Labelling(NamedTuple):
    runs: list[Run]
    notices: Notices


def label(runs: list[Run], options: Options, stored: Stored) -> Labelling:
    """Each rule sees the labels that those before it led to. `precedence` says whose proposal stands."""
    notices: Notices = defaultdict(list)
    labelled = []
    runs = without_reruns(runs, notices)
    # A repeat takes the task of the run that it repeats.
    for task, own in grouped(repeats_as_seeds(runs, notices), lambda run: run.key.task).items():
        known, shared_model = list(stored.runs(task).values()), options.shared_model
        if shared_model is None:
            shared_model = task in stored.tasks and stored.tasks[task].shared_model
        own = [with_tracked_language(run) for run in own]
        own = replicates_as_seeds(numbered_as_seeds(own, known, notices))
        own = named_as_configs(with_configs(own, known, notices), known, notices)
        refuse_doubtful_languages(own, known)
        own = with_folds(with_tracked_seeds(own, notices), known, notices)
        # These two divide a run, and come last so that its parts inherit all else.
        if options.restarts:
            own = with_restarts(own, options.restarts, notices)
        own = [part for run in own for part in split_by_language(run, notices, shared_model=shared_model)]
        note_unlike_runs(own, known, notices)
        labelled += own
    return Labelling(labelled, notices)
