"""Which folders of a path name a config, where the hyperparameters in them differ, and which a language."""

import re
from collections import defaultdict

from ...batching import grouped
from ..log import Notices, Run
from ..precedence import Source
from ..read.hyperparameters import differing_names, spelled
from ..read.names import plain
from ..stored import StoredRun

_LANGUAGE = re.compile(r"(.*_)?(language|lang|dataset|corpus|treebank)(_name|_code|_pair)?|task(_name)?")
# These differ from one language to the next, however alike the training is.
_OF_THE_DATA = re.compile(
    rf"{_LANGUAGE.pattern}|.*(data|dataset|train|dev|val|valid|validation|test)_(dir|path|file|root)"
    r"|.*(vocab_size|(num|n)_(labels|classes|tags))|data|paths_(train|dev|vectors)|initialize_vectors"
)
_RUN_NAME = re.compile(r"(?i)(version|run|config|exp|experiment|job)[-_ ]?\d+|[0-9a-f]{8,}|[\d_:T-]{8,}")


def without_configs(runs: list[Run], stored: list[StoredRun], notices: Notices) -> dict[str, str]:
    """Each language as the path gave it -> that language without the folders that name a config."""
    by_path = [run for run in runs if "language" not in run.stated]
    kept = {
        language: [folder for level, folder in enumerate(language.split("/")) if level not in levels]
        for language, levels in _config_levels(by_path, stored, notices).items()
    }
    languages = {run.key.language: run.key.language for run in runs}
    languages |= {language: "/".join(folders) or "default" for language, folders in kept.items()}
    # Runs named `version_3` may be of several languages, which only their files tell.
    shortened = [run for run in by_path if run.key.language in kept]
    for neighbours in grouped(shortened, lambda run: languages[run.key.language]).values():
        if naming := sorted(filter(is_language, differing_names(neighbours))):
            for run in neighbours:
                own = [spelled((run.hyperparameters or {}).get(name)) for name in naming]
                languages[run.key.language] = "/".join([*kept[run.key.language], "-".join(own)])
    return languages


def _config_levels(runs: list[Run], stored: list[StoredRun], notices: Notices) -> dict[str, set[int]]:
    """A language such as `basque/lr0.1` -> which of its folders name a config."""
    # Where `trial_3` tells the configs apart, the folder above it is the language.
    has_trials = any(map(differing_names, grouped(runs, lambda run: run.key.language).values()))
    with_configs = {run.key.language for run in stored if run.key.config}
    with_runs = {run.key.language for run in stored}
    # Neighbours differ in one folder: its level and the other folders -> the runs.
    families = defaultdict(list)
    for run in runs:
        folders = run.key.language.split("/")
        for level in range(len(folders)):
            families[level, (*folders[:level], *folders[level + 1 :])].append(run)
    levels = defaultdict(set)
    for (level, rest), neighbours in families.items():
        names = {run.key.language: run.key.language.split("/")[level] for run in neighbours}
        is_last = level == len(rest) and not has_trials
        is_own = is_last and not any(map(_has_runs_below, neighbours))
        differing = differing_names(neighbours) if len(names) > 1 else set()
        joins = ("/".join(rest) or "default") in with_configs and not names.keys() & with_runs
        if _name_configs(neighbours, names, differing, is_own=is_own) or (is_own and joins):
            for language in names:
                levels[language].add(level)
        elif is_last and differing and not any(map(is_of_the_data, differing)):
            notices[
                "Folders whose hyperparameters differ are read as languages. If they are configs, say so, "
                "as in --layout '{config}/seed{seed}/*'"
            ] += names.values()
    # One language's search may have a single `version_0` so far.
    for run in runs if levels else []:
        for level, folder in enumerate(run.key.language.split("/")):
            if _RUN_NAME.fullmatch(folder):
                levels[run.key.language].add(level)
    return dict(levels)


def _has_runs_below(run: Run) -> bool:
    return run.origin.seed_below or run.labels.source("language") is Source.FOLDER_NAME


def is_language(name: str) -> bool:
    return bool(_LANGUAGE.fullmatch(plain(name)))


def is_of_the_data(name: str) -> bool:
    return bool(_OF_THE_DATA.fullmatch(plain(name)))


def _name_configs(
    neighbours: list[Run], folders: dict[str, str], differing: set[str], *, is_own: bool
) -> bool:
    """Whether folders side by side are configs, and not languages that were each trained in their own way."""
    tuned = {name for name in differing if not is_of_the_data(name)}
    if not tuned:
        return False
    if all(_RUN_NAME.fullmatch(folder) for folder in folders.values()):
        # On other data, their dev scores would not be rivals. A size may be a hyperparameter.
        of_data = {name for name in differing - tuned if not re.search("size|labels|classes|tags", name)}
        return not of_data or any(map(is_language, of_data))
    if all(any(_mentions(folders[run.key.language], name, run) for name in tuned) for run in neighbours):
        return True
    return is_own and tuned == differing


def _mentions(folder: str, name: str, run: Run) -> bool:
    """As `lr0.01`, `lr=1e-2` and `adam` do."""
    value = (run.hyperparameters or {}).get(name)
    if type(value) in (int, float):
        return any(float(number) == value for number in re.findall(r"\d+(?:\.\d+)?(?:e-?\d+)?", folder))
    return (
        isinstance(value, str)
        and f"_{plain(value.rpartition('/')[2])}_" in f"_{plain(folder.replace('=', '_'))}_"
    )
