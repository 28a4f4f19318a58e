"""Reading the files that an import found, and telling the logs from what lies beside them."""

import logging
import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...batching import grouped
from ...errors import ReplayError
from ...wording import some
from ..log import Log, Notices
from ..options import Options
from ..precedence import Labels, Proposal, Source
from . import hyperparameters
from .formats import format_of, searched_for
from .log_file import Format, LogFile, Together, Turn
from .names import Vocabulary
from .paths import Layout, any_of, read_path
from .schedules import FALLING
from .splitting import Splitter
from .table import NotALog, Table

_FILES_SHOWN = 3
# What transformers and its kin save beside their logs. Some of it is large.
_NEVER_LOGS = any_of(
    *hyperparameters.FILES, "config.json", "*_config.json", "config_*.json", "tokenizer.json", "vocab.json",
    "special_tokens_map.json", "added_tokens.json", "modules.json", "*.index.json", "all_results.json",
)  # fmt: skip


class Understood(NamedTuple):
    """Of one table."""

    format: str
    columns: dict[str, str]  # each name -> its meaning
    unused: list[str]


class Reading(NamedTuple):
    logs: list[Log]  # in the order of their writing
    tables: list[Understood]
    unread: list[Path]
    left_out: list[str]  # the names of those that are a part of a log, or never logs
    notices: Notices


class _Found(NamedTuple):
    table: Table
    logs: list[Log]
    understood: Understood


def read_logs(files: dict[Path, bool], top: Path, options: Options) -> Reading:
    """`files` says of each whether the user named it. One that was only found never stops an import, unless
    it is a damaged log."""
    vocabulary = Vocabulary(options.mapping)
    found, passed_over = _FileReader(files, top, options, vocabulary).read()
    if files and (unused := vocabulary.unused()):
        raise ReplayError(f"--map names {some(unused)}, which no log has. Check the spelling with --dry-run.")
    notices: Notices = defaultdict(list)
    beside = hyperparameters.Reader(notices)
    logs: list[Log] = []
    for table, own, _ in sorted(found, key=lambda one: one.table.facts.tracker_time):
        saved = None
        if table.hyperparameters:
            stated = hyperparameters.flattened(table.hyperparameters)
            saved = hyperparameters.sorted_out(stated, table.facts.tracker_name)
        elif len({log.labels.key.config for log in own}) == 1:  # One file cannot describe several configs.
            saved = beside.of(table.folder)
        values, seed, draws = saved or (None, None, ())
        for log in own:
            logs.append(replace(log, order=len(logs), hyperparameters=values, saved_seed=seed, draws=draws))
            if log.rate_falls:
                notices[FALLING].append(str(log.path))
    read = {one.table.path for one in found}
    unread, names = [path for path in files if path not in read], {path.name for path in read}
    left_out = ["any other " * (path.name in names) + path.name for path in unread if path not in passed_over]
    return Reading(logs, [one.understood for one in found], unread, left_out, notices)


class _FileReader:
    def __init__(self, files: dict[Path, bool], top: Path, options: Options, vocabulary: Vocabulary) -> None:
        self._files, self._top, self._vocabulary, self._encoding = files, top, vocabulary, options.encoding
        self._layout = Layout(options.layout) if options.layout else None
        self._given = Labels().given(
            *(Proposal(role, label, Source.OPTION, f"--{role}") for role, label in options.labels.items())
        )
        self._logs: defaultdict[Path, list[_Found]] = defaultdict(list)
        self._problems: dict[Path, str] = {}
        self._claims: defaultdict[str, list[tuple[Path, re.Pattern[str]]]] = defaultdict(list)  # by folder

    def read(self) -> tuple[list[_Found], set[Path]]:
        """The tables in the order of the files, and the files that hold none."""
        paths = [path for path, named in self._files.items() if named or not _NEVER_LOGS.match(path.name)]
        # A tool's own log goes first, so that the files which it claims need not be opened.
        of_one_tool = any_of(*searched_for(Turn.ONE_TOOL))
        first = dict.fromkeys(path for path in paths if self._files[path] or of_one_tool.match(path.name))
        self._read_all(list(first))
        self._read_all([path for path in paths if path not in first and not self._is_claimed(path)])
        for path in filter(self._is_claimed, [*self._logs, *self._problems]):
            self._logs.pop(path, None)
            self._problems.pop(path, None)
        self._pass_over_lone_objects()
        self._report()
        return [found for path in paths for found in self._logs.get(path, [])], set(self._problems)

    def _read_all(self, paths: list[Path]) -> None:
        together: defaultdict[Format, dict[Path, LogFile]] = defaultdict(dict)
        for path in paths:
            file = LogFile(path, self._encoding, self._vocabulary, self._files[path])
            format = None
            try:
                if self._layout:
                    self._layout.labels(path, self._top)  # A file that does not fit is not even opened.
                with file.reading():
                    format = format_of(file)
                    if isinstance(format.read, Together):
                        together[format][path] = file
                    else:
                        self._add(format.read(file), format)
            except ReplayError as problem:
                self._pass_over(file, format, problem)
        for format, group in together.items():
            assert isinstance(format.read, Together)
            try:
                tables = format.read.read(list(group.values()))
            except NotALog as problem:
                self._pass_over(next(iter(group.values())), format, problem)
                continue
            for table in tables:
                try:
                    with group[table.path].reading():
                        self._add(table, format)
                except ReplayError as problem:
                    self._pass_over(group[table.path], format, problem)

    def _pass_over(self, file: LogFile, format: Format | None, problem: ReplayError) -> None:
        is_known = format is not None and format.turn <= Turn.ONE_TOOL
        if file.named or (not isinstance(problem, NotALog) and (is_known or file.resembles_a_log())):
            raise problem
        self._problems[file.path] = str(problem)

    def _add(self, table: Table, format: Format) -> None:
        path, top = table.path, self._top
        labels, config_height = self._layout.labels(path, top) if self._layout else ({}, None)
        alone = len(self._files) == 1 and self._files[path]
        is_stock = path.name.lower() in format.files or not table.is_named
        of_path = partial(read_path, table, top, config_height, alone, is_stock)
        given = self._given.given_by(Source.LAYOUT, "--layout", labels)
        splitter = Splitter(table, self._vocabulary, given, of_path)
        logs = splitter.read()
        if hyperparameters.is_fold(splitter.roles.get("seed", "")):
            logs = [replace(log, origin=log.origin._replace(fold=log.labels.key.seed)) for log in logs]
        understood = Understood(table.format, splitter.understood, splitter.unused)
        self._logs[path].append(_Found(replace(table, chunks=()), logs, understood))
        if table.claims:
            self._claims[path.absolute().parent.as_posix()].append((path, any_of(*table.claims)))

    def _is_claimed(self, path: Path) -> bool:
        if self._files[path] or not self._claims:
            return False
        folder = full = path.absolute().as_posix()
        while folder := folder.rpartition("/")[0]:
            for claimant, claim in self._claims.get(folder, []):
                if claimant != path and claim.match(full[len(folder) + 1 :]):
                    return True
        return False

    def _pass_over_lone_objects(self) -> None:
        """Settings and final results may name an epoch too. Only a run's file for each epoch is a log."""
        firsts = (tables[0] for path, tables in self._logs.items() if not self._files[path])
        objects = [found.logs[0] for found in firsts if found.table.is_one_object]
        by_name = grouped(objects, lambda log: (log.labels.key, re.sub(r"\d+", "", log.path.name)))
        for alike in by_name.values():
            # Settings may be saved again with each checkpoint.
            places = {points.clock.tobytes() for log in alike for points in log.series.values()}
            for path in [log.path for log in alike] if len(places) == 1 else []:
                del self._logs[path]
                self._problems[path] = (
                    f"{path} holds one set of values, as settings and final results do. If it is a log, name "
                    "the file itself."
                )

    def _report(self) -> None:
        problems = [self._problems[path] for path in self._files if path in self._problems]
        listed = "\n  ".join(problems[:_FILES_SHOWN])
        if self._logs and problems:
            logging.getLogger(__name__).warning(
                "Passed over %d of the files found, such as:\n  %s", len(problems), listed
            )
        elif len(problems) == 1:
            raise ReplayError(listed)
        elif problems:
            raise ReplayError(f"None of the {len(problems)} files could be imported.\n  {listed}")
        elif self._files and not self._logs:
            raise ReplayError(
                f"Found hyperparameters or other settings, such as {next(iter(self._files))}, and no logs."
            )
