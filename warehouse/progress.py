"""How far long work has got: bars on a terminal or in a notebook, and elsewhere a line now and then."""

import logging
import time
from datetime import timedelta
from typing import Self

from rich import progress
from rich.console import Console


class Progress:
    def __init__(self, title: str, log: logging.Logger, seconds_between_lines: float) -> None:
        console = Console(stderr=True)
        self.has_bars = console.is_terminal or console.is_jupyter
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[note]}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not self.has_bars,
        )
        self._title, self._log, self._seconds_between_lines = title, log, seconds_between_lines
        self._whole = self._bars.add_task(title, note="")
        self._parts: dict[str, progress.TaskID] = {}
        self._started = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        if self.has_bars:
            self._bars.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self.has_bars:
            self._bars.stop()

    def update(self, done: int, total: int, count: str, *, may_grow: bool = False) -> str:
        """`count` says in words how much is done. Returns it with the time left."""
        now, note = time.monotonic(), f"{count} done"
        if 0 < done < total:
            left = timedelta(seconds=round((now - self._started) * (total - done) / done))
            note += f", {'at least' if may_grow else 'about'} {left} left"
        self._bars.update(self._whole, completed=done, total=total, note=note)
        if not self.has_bars and now - self._last_line >= self._seconds_between_lines:
            self._last_line = now
            self._log.info("%s: %s.", self._title, note)
        return note

    def update_part(self, name: str, done: int, total: int, unit: str) -> None:
        """A bar of its own, under the whole's."""
        if name not in self._parts:
            self._parts[name] = self._bars.add_task(f"  {name}", note="")
        self._bars.update(self._parts[name], completed=done, total=total, note=f"{done} of {total} {unit}")

    def end_part(self, name: str) -> None:
        if name in self._parts:
            self._bars.remove_task(self._parts.pop(name))
