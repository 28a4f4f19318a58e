"""An option that takes one value and was given several. Typer keeps the last in silence."""

import logging
from collections import Counter
from typing import Any

from typer.core import TyperGroup, TyperOption

from warehouse.errors import ReplayError

log = logging.getLogger(__name__)

# These decide what the numbers mean. Of any other the last counts, so that an alias can be overruled.
_REFUSED = {
    "--metric": "Run the command once for each, or give a language its own with --metric-for.",
    "--select-on": "Run the command once for each.",
}


class ChecksRepeats(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            # Resilient, so that mistakes are left for the real parse to report.
            trial = command.context_class(command, parent=ctx, resilient_parsing=True)
            values, _, given = command.make_parser(trial).parse_args(list(rest))
            for option, times in Counter(given).items():
                if times > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                    flag = option.opts[0]
                    if flag in _REFUSED:
                        raise ReplayError(f"{flag} takes one value, and was given {times}. {_REFUSED[flag]}")
                    last = values[option.name or ""]
                    log.warning("%s was given %d times, and only the last counts: %s.", flag, times, last)
        return name, command, rest
