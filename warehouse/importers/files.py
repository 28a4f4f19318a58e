"""Reading the files that an import found, and telling the logs from what lies beside them."""

import logging
import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..errors import ReplayError
from ..summary import ImportSummary
from . import hyperparameters
from .formats import format_of, searched_for
from .log_file import Format, LogFile, Together, Turn
from .names import Vocabulary
from .paths import Layout, any_of, read_path, run_folders
from .runs import Labels, LoggedRun
from .splitting import RunSplitter
from .table import NotALog, Table
from .trials import grouped

log = logging.getLogger(__name__)

_FILES_SHOWN = 3
# What transformers and its kin save beside their logs. Some of it is large.
_NEVER_LOGS = any_of(
    *hyperparameters.FILES, "config.json", "*_config.json", "config_*.json", "tokenizer.json", "vocab.json",
    "special_tokens_map.json", "added_tokens.json", "modules.json", "*.index.json", "all_results.json",
)  # fmt: skip


class _Log(NamedTuple):
    runs: list[LoggedRun]
    understood: dict[str, str]
    unused: list[str]


class FileReader:
    """`files` says of each whether the user named it. One that was only found never stops an import, unless
    it is a damaged log."""

    def __init__(
        self,
        files: dict[Path, bool],
        top: Path,
        given: Labels,
        layout: Layout | None,
        vocabulary: Vocabulary,
        encoding: str | None,
    ) -> None:
        self._files, self._top, self._given, self._layout = files, top, given, layout
        self._vocabulary, self._encoding = vocabulary, encoding
        self._logs: defaultdict[Path, list[_Log]] = defaultdict(list)
        self.unread: list[Path] = []
        self._problems: dict[Path, str] = {}
        self._claims: defaultdict[str, list[tuple[Path, re.Pattern[str]]]] = defaultdict(list)  # by folder

    def read(self, summary: ImportSummary) -> list[list[LoggedRun]]:
        """The runs of each table, in the order of the files."""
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
        self.unread = [path for path in self._files if path not in self._logs]
        read = {path.name for path in self._logs}
        unread = (path.name for path in self.unread if path not in self._problems)
        summary.note_unread(f"any other {name}" if name in read else name for name in unread)
        logs = [found for path in paths for found in self._logs.get(path, [])]
        for runs, understood, unused in logs:
            summary.note_source(f"{runs[0].table.format} file", understood, unused)
        return [found.runs for found in logs]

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
        origin = partial(read_path, table, top, config_height, alone, path.name.lower() in format.files)
        splitter = RunSplitter(table, self._vocabulary, {**labels, **self._given}, origin)
        runs = splitter.read()
        home = run_folders(table.folder)[-1]
        for run in runs:
            run.home = home
        self._logs[path].append(_Log(runs, splitter.understood, splitter.unused))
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
        objects = [
            (path, run)
            for path, logs in self._logs.items()
            if (run := logs[0].runs[0]).table.is_one_object and not self._files[path]
        ]
        for alike in grouped(objects, lambda one: (one[1].key, re.sub(r"\d+", "", one[0].name))).values():
            # Settings may be saved again with each checkpoint.
            places = {points.clock.tobytes() for _, run in alike for points in run.series.values()}
            for path, _ in alike if len(places) == 1 else []:
                del self._logs[path]
                self._problems[path] = (
                    f"{path} holds one set of values, as settings and final results do. If it is a log, name "
                    "the file itself."
                )

    def _report(self) -> None:
        problems = [self._problems[path] for path in self._files if path in self._problems]
        listed = "\n  ".join(problems[:_FILES_SHOWN])
        if self._logs and problems:
            log.warning("Passed over %d of the files found, such as:\n  %s", len(problems), listed)
        elif len(problems) == 1:
            raise ReplayError(listed)
        elif problems:
            raise ReplayError(f"None of the {len(problems)} files could be imported.\n  {listed}")
        elif self._files and not self._logs:
            raise ReplayError(
                f"Found hyperparameters or other settings, such as {next(iter(self._files))}, and no logs."
            )
