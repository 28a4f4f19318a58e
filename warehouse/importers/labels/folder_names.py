"""Folders whose names are those of runs or of settings, and so no languages."""

import re
import unicodedata
from collections.abc import Iterable

from ...batching import grouped
from ...errors import ReplayError
from ...keys import RunKey
from ...wording import some
from ..log import Notices, Run
from ..precedence import Proposal, Source
from ..read.hyperparameters import differing_names, spelled
from ..read.paths import HYDRA_RUN
from ..runs.resumes import without_stamps
from ..stored import StoredRun
from .config_folders import is_language, is_of_the_data
from .seeds import with_free_seed


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^-_ ,./])(?:{pattern})(?![^-_ ,/])", re.IGNORECASE)


# `run3`, and Ultralytics' `train`, `train2`. `train500` may be an amount of data.
_REPEAT = _words(r"(?:run|rep|repeat|repetition|replicate)[-_= ]?(\d{1,9})|(?<![^/])train-?(\d?\d?)(?![^/])")
# These tell runs apart and do not say how. `007` is a name.
_NUMBERED = _words(
    rf"{HYDRA_RUN.pattern}|(?:exp|experiment|job|model|try|attempt|split)[-_ ]?\d+"
    r"|(?<![^/])(?:0|[1-9]\d*|exp|train[-_]?\d+|v\d+|(?-i:m\d))(?![^/])"
)
_SETTING = _words(
    r"(?:lr|learning[-_]?rate|bs|bsz|batch(?:[-_]?size)?|wd|weight[-_]?decay|drop(?:out)?|momentum|warmup"
    r"|epochs?|hidden(?:[-_]?size)?|dim|layers?|depth|heads|rank|alpha|beta|gamma|lambda|config|cfg)"
    r"[-_= ]?\d*\.?\d+(?:e-?\d+)?"
    r"|adamw?|sgd|rmsprop|adagrad|adafactor|(?:resnet|vgg|densenet)-?\d+"
    r"|(?:m|distil|al)?bert(?:[-_](?:base|large))?|(?:xlm-)?(?:ro|de)berta(?:[-_](?:base|large))?"
)
_ASSIGNED = re.compile(r"(?<![^,/])([\w.+]+)=[^,/]+")  # as Hydra and Ray name a folder


def _less(language: str, *patterns: re.Pattern[str]) -> str:
    """Without what these match, or a logger's own folder."""
    folders = without_stamps(language)
    for pattern in patterns:
        folders = pattern.sub("\0", folders)
    kept = (re.sub(r"[-_ ,]*\0[-_ ,\0]*", "\0", name) for name in folders.split("/") if "*" not in name)
    return "/".join(filter(None, (name.strip("\0").replace("\0", "_") for name in kept))) or "default"


def without_numbers(language: str) -> str:
    return _less(language, _REPEAT, _NUMBERED)


def _settings(language: str) -> tuple[str, list[str]]:
    """The rest of the name, and the settings in it."""
    assigned = [found[0] for found in _ASSIGNED.finditer(language) if not is_of_the_data(found[1])]
    assigned = [one for one in assigned if not _SETTING.search(one)]  # `basque_lr=0.1` has a language too.
    for one in assigned:
        language = language.replace(one, "\0")
    return _less(language, _SETTING), assigned + _SETTING.findall(language)


def _by_path(runs: list[Run]) -> list[Run]:
    return [run for run in runs if "language" not in run.stated]


def _has_other_neighbours(stem: str, stems: Iterable[str]) -> bool:
    """As `final` beside `run1` and `run2`, which would be a language beside theirs."""
    return any(other != stem and (stem == "default" or other.startswith(f"{stem}/")) for other in stems)


def numbered_as_seeds(runs: list[Run], stored: list[StoredRun], notices: Notices) -> list[Run]:
    """Where their hyperparameters differ, these seeds then become configs."""
    families = grouped(_by_path(runs), lambda run: without_numbers(run.key.language))
    known = {run.key.language for run in stored}
    numbered = {
        stem: own
        for stem, own in families.items()
        if any(_less(run.key.language) != stem for run in own)
        and not _has_other_neighbours(stem, families)
        and _are_understood(own)
    }
    # One language may have a single run so far.
    if not any(stem in known or len({run.key.language for run in own}) > 1 for stem, own in numbered.items()):
        return runs
    relabelled = {}
    for stem, own in numbered.items():
        naming = sorted(filter(is_language, differing_names(own)))
        taken: set[RunKey] = set()
        for key, alike in grouped(own, lambda run: run.key).items():
            named = "-".join(spelled((alike[0].hyperparameters or {}).get(name)) for name in naming)
            language = f"{stem}/{named}".removeprefix("default/") if named else stem
            taken.add(free := with_free_seed(key._replace(language=language, seed=_seed(alike[0])), taken))
            for run in alike:
                relabelled[run] = run.given(
                    Proposal("language", language, Source.FOLDER_NAME, "its path less the run's number"),
                    Proposal("seed", free.seed, Source.FOLDER_NAME, "its saved seed, or its folder's number"),
                )
        if not differing_names(own):
            what = "Numbered runs are read as seeds (--layout can say otherwise)"
            notices[what] += [run.key.language for run in own]
    return [relabelled.get(run, run) for run in runs]


def _are_understood(runs: list[Run]) -> bool:
    """Whether their saved settings, or else their names, say how they differ."""
    if all(run.hyperparameters or run.draws for run in runs):
        of_data = set(filter(is_of_the_data, differing_names(runs)))
        return not of_data or any(map(is_language, of_data))
    names = {run.key.language for run in runs}
    if any(_NUMBERED.search(_REPEAT.sub("", name)) for name in names):
        return False
    if all(re.search(r"(?<![^/])train-?\d\d(?![^/])", name) for name in names):
        return False
    # With `seed1` in each, `run1` and `run2` differ in something else.
    seeded = [
        (run.key.config, run.key.seed) for run in {run.key: run for run in runs if _has_seed(run)}.values()
    ]
    return len(set(seeded)) == len(seeded)


def _has_seed(run: Run) -> bool:
    return "seed" in run.stated or run.origin.seed is not None or run.origin.fold is not None


def _seed(run: Run) -> int:
    if _has_seed(run):
        return run.key.seed
    if run.saved_seed is not None:
        return run.saved_seed
    found = _REPEAT.search(run.key.language)
    return int(found[1] or found[2] or 1) if found else run.key.seed


def named_as_configs(runs: list[Run], stored: list[StoredRun], notices: Notices) -> list[Run]:
    """`lr0.1` beside `lr0.03`, where no saved hyperparameters have made them configs."""
    free = [run for run in _by_path(runs) if not run.key.config]
    families = grouped(free, lambda run: _settings(run.key.language)[0])
    searched = {run.key.language for run in stored if run.key.config}
    configs = {run: ",".join(_settings(run.key.language)[1]) for run in free}
    named = {
        stem: own
        for stem, own in families.items()
        if all(configs[run] for run in own)
        and not _has_other_neighbours(stem, families)
        and not any(map(is_of_the_data, differing_names(own)))
        and len({run.key.language for run in own}) == len({configs[run] for run in own})
    }
    if not any(stem in searched or len({configs[run] for run in own}) > 1 for stem, own in named.items()):
        return runs
    relabelled = {
        run: run.given(
            Proposal("language", stem, Source.FOLDER_NAME, "its path less the settings that it names"),
            Proposal("config", configs[run], Source.FOLDER_NAME, "the settings that its path names"),
        )
        for stem, own in named.items()
        for run in own
    }
    what = "Folders that are named after settings are read as configs (--layout can say otherwise)"
    notices[what] += [configs[run] for run in relabelled]
    return [relabelled.get(run, run) for run in runs]


def as_spoken(language: str) -> str:
    """Without what tells two spellings of one name apart: case, width and a trailing dot."""
    return unicodedata.normalize("NFKC", language).casefold().rstrip(". ")


def refuse_doubtful_languages(runs: list[Run], stored: list[StoredRun]) -> None:
    """One language under two names would count twice in a test, and lend DevLang its own dev set."""
    # A stored run that these files now give other labels has a refusal of its own.
    files, languages = (
        {str(log.path.absolute()) for run in runs for log in run.logs},
        {run.key.language for run in runs},
    )
    every: dict[str, Run | StoredRun] = {
        run.key.language: run
        for run in stored
        if run.key.language in languages or files.isdisjoint(run.provenance.get("files", ()))
    }
    new = {run.key.language: run for run in _by_path(runs) if run.key.language not in every}
    every |= new
    for names in grouped(every, lambda name: as_spoken(_settings(without_numbers(name))[0])).values():
        if len(names) == 1 or not (own := [new[name] for name in names if name in new]):
            continue
        if len(set(map(as_spoken, names))) == 1:
            raise ReplayError(
                f"{some([repr(name) for name in names], 3)} differ only in letter case, width or a trailing "
                "dot. If they are one language, spell them alike. If not, name them with --layout, as in "
                "'{language}/**', or with --language."
            )
        differing = differing_names(every[name] for name in names if every[name].hyperparameters)
        of_data = sorted(filter(is_of_the_data, differing))
        if any(map(is_language, of_data)):
            continue
        doubt = f"Their settings differ in {some(of_data, 3)}. " if of_data else ""
        raise ReplayError(
            f"{some(names, 3)} may be configs, seeds or languages, and only languages count as independent "
            f"in a test. {doubt}Say which they are:\n{_readings(own[-1], names)}"
            + "\nImport them together, under another --task if some are stored."
            * (len(own) < len(names))
        )


def _readings(run: Run, names: list[str]) -> str:
    """The options for each, with a layout that is made from this run's path."""
    path = run.path.absolute()
    parts, folders = [*path.parent.parts, path.stem], run.key.language.split("/")
    places = [at for at, part in enumerate(parts) if any(folder in part for folder in folders[-1:])]
    end = places[-1] if places else len(parts) - 2
    start = next((at for at in range(end - len(folders) + 1, 0, -1) if folders[0] in parts[at]), end)
    shown = range(start, end + 1)
    shared = set.intersection(*(set(name.split("/")) for name in names))
    varied = max((at for at in shown if parts[at] in folders and parts[at] not in shared), default=end)
    stem = _settings(without_numbers(run.key.language))[0].split("/")
    language = next((at for at in shown if at != varied and parts[at] in stem), None)

    def layout(roles: dict[int | None, str]) -> str:
        pattern = "/".join([parts[start - 1].strip("/"), *(roles.get(at, "*") for at in shown)])
        option = f"--layout '{pattern}{path.suffix if end == len(parts) - 1 else '/**'}'"
        return option if "{language}" in pattern else f"{option} --language {stem[-1]}"

    number = re.fullmatch(r"(\D*)\d+", parts[varied])
    seeds = layout({language: "{language}", varied: f"{number[1]}{{seed}}" if number else "*"})
    return (
        f"  configs:   {layout({language: '{language}', varied: '{config}'})}\n"
        f"  seeds:     {seeds}{'' if number else ' --restarts runs'}\n"
        f"  languages: {layout({varied: '{language}'})}"
    )
