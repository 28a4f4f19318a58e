"""What an import understood and did."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal, NamedTuple, get_args

from .keys import RunKey
from .wording import counted, some

_NAMES_SHOWN = 30

Outcome = Literal["added", "updated", "unchanged"]


class _Place(NamedTuple):
    task: str
    language: str
    seed: int
    phase: str


class ListedRun(_Place):
    """Unpacks and compares as (task, language, seed, phase), and has a `config` besides."""

    config = ""

    def __eq__(self, other: object) -> bool:
        return tuple(self) == other if not isinstance(other, ListedRun) else self.key == other.key

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = _Place.__hash__

    @property
    def key(self) -> RunKey:
        return RunKey(self.task, self.language, self.seed, self.phase, self.config)

    def __str__(self) -> str:
        return str(self.key)

    def __repr__(self) -> str:
        return repr(self.key)


def _listed(keys: Iterable[RunKey]) -> list[ListedRun]:
    runs = []
    for key in keys:
        runs.append(ListedRun(key.task, key.language, key.seed, key.phase))
        runs[-1].config = key.config
    return runs


@dataclass
class ImportSummary:
    """`added`, `updated` and `unchanged` list runs. Printing it says what was understood."""

    dry_run: bool = False
    _runs: dict[Outcome, list[RunKey]] = field(
        default_factory=lambda: {name: [] for name in get_args(Outcome)}
    )
    _sources: Counter[str] = field(default_factory=Counter)
    _understood: dict[tuple[str, str], None] = field(default_factory=dict)
    _left_out: dict[str, None] = field(default_factory=dict)
    _tasks: dict[str, str] = field(default_factory=dict)
    _unread: Counter[str] = field(default_factory=Counter)
    _reasons: dict[RunKey, Sequence[str]] = field(default_factory=dict)
    next_command: str = ""

    def note_unread(self, names: Iterable[str]) -> None:
        self._unread.update(names)

    def note_source(self, kind: str, understood: dict[str, str], left_out: list[str]) -> None:
        self._sources[kind] += 1
        self._understood |= dict.fromkeys(understood.items())
        self._left_out |= dict.fromkeys(left_out)

    def note_task(self, task: str, description: str) -> None:
        self._tasks[task] = description

    def note_run(self, key: RunKey, outcome: Outcome, reasons: Sequence[str] = ()) -> None:
        self._runs[outcome].append(key)
        self._reasons[key] = reasons

    def note_new_combinations(self, key: RunKey) -> None:
        if key in self._runs["unchanged"]:
            self._runs["unchanged"].remove(key)
            self.note_run(key, "updated")

    @property
    def added(self) -> list[ListedRun]:
        return _listed(self._runs["added"])

    @property
    def updated(self) -> list[ListedRun]:
        return _listed(self._runs["updated"])

    @property
    def unchanged(self) -> list[ListedRun]:
        return _listed(self._runs["unchanged"])

    @property
    def runs(self) -> list[ListedRun]:
        return _listed(dict.fromkeys(chain(*self._runs.values())))

    def __repr__(self) -> str:
        lines = []
        if self._sources:
            lines.append("Read " + ", ".join(counted(n, kind) for kind, n in self._sources.items()) + ".")
        shown = list(self._understood)[: 2 * _NAMES_SHOWN]
        width = max((len(name) for name, _ in shown), default=0)
        lines += [f"  {name:<{width}}  ->  {meaning}" for name, meaning in shown]
        if more := len(self._understood) - len(shown):
            lines.append(f"  and {more:,} more")
        if self._left_out:
            lines.append(f"  Left out (see --map): {some(list(self._left_out), _NAMES_SHOWN)}")
        if self._unread:
            lines.append(f"  Files left out: {some(list(self._unread), 6)}")
        for outcome, keys in self._runs.items() if self.dry_run else ():
            for key in keys:
                lines.append(f"{key}: {'already there' if outcome == 'unchanged' else f'would be {outcome}'}")
                lines += [f"  {reason}" for reason in self._reasons.get(key, [])]
        runs = self.runs
        for task, description in self._tasks.items():
            own = [key for key in runs if key.task == task]
            lines.append(f"Task {task}" + (f": {counted(len(own), 'run')}" if own else ""))
            if own:
                lines.append(f"  languages: {some(sorted({key.language for key in own}))}")
                lines.append(f"  seeds: {some([str(seed) for seed in sorted({key.seed for key in own})])}")
                if configs := sorted({key.config for key in own} - {""}):
                    lines.append(
                        f"  configs: {some([repr(name) if ',' in name else name for name in configs])}"
                    )
            lines.append(description)
        if runs:
            verb = "would be " if self.dry_run else ""
            lines.append(
                f"{counted(len(self.added), 'run')} {verb}added, {len(self.updated)} {verb}updated, "
                f"{len(self.unchanged)} already there."
            )
        if self.dry_run:
            lines.append("This was a dry run: nothing was stored.")
        if self.next_command:
            is_guess = "--higher-is-better" in self.next_command
            lines.append(f"Next{' (or with --lower-is-better)' * is_guess}: {self.next_command}")
        return "\n".join(lines)
