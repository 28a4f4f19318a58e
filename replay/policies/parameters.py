"""The lines `-- param` and `-- needs` of a policy's header."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from warehouse.errors import ReplayError

from ..sql_text import Value

_DECLARATION = re.compile(
    r"""--\s*param\s+(?P<name>[A-Za-z_]\w*)
        (?:\s*:\s*(?P<kind>[\w|-]+)(?:\s*>=\s*(?P<minimum>-?[\d.]+))?(?:\s*<=\s*(?P<limit>\d+))?
           (?:,\s*or\ (?P<null>none|auto))?)?
        (?:\s*=\s*(?P<default>.+?))?
        (?:\s+--\s*(?P<help>.*))?""",
    re.VERBOSE,
)
_KINDS = ("any", "integer", "number", "text", "languages")
_LARGEST_INTEGER = 10**15


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str = "any"  # one of _KINDS, or choices joined by |
    minimum: float | None = None
    null: str | None = None  # the word that stands for NULL, if the parameter may be that
    default: str | None = None  # as written; None if a value must be given
    help: str = ""
    limit: int | None = None  # the most that may be asked for

    @classmethod
    def declared(cls, policy: str, comment: str) -> "Parameter | None":
        if not re.match(r"--\s*param\s+\w+\s*([:=]|--|$)", comment):
            return None
        found = _DECLARATION.fullmatch(comment)
        kind = (found and found["kind"]) or "any"
        if not found or (kind not in _KINDS and "|" not in kind):
            raise ReplayError(
                f"{policy}: cannot read `{comment}`. Write `-- param NAME: KIND = DEFAULT  -- help`, "
                "where KIND is integer, number, text, languages or choices such as early|late."
            )
        minimum, limit = _number(found["minimum"] or ""), int(found["limit"]) if found["limit"] else None
        return cls(found["name"], kind, minimum, found["null"], found["default"], found["help"] or "", limit)

    def convert(self, text: str) -> Value:
        """The value that `text` stands for. Raises ValueError with what was expected."""
        if text.lower() == self.null:
            return None
        if self.kind == "text":
            return text
        if self.kind == "languages":
            return [text]
        if "|" in self.kind:
            if text.lower() not in self.kind.lower().split("|"):
                raise ValueError(f"one of {self.kind.replace('|', ', ')}")
            return next(choice for choice in self.kind.split("|") if choice.lower() == text.lower())
        number = _number(text)
        if self.kind == "any":
            return {"true": True, "false": False}.get(text.lower(), text) if number is None else number
        too_small = number is not None and self.minimum is not None and number < self.minimum
        if number is None or too_small or (self.kind == "integer" and not isinstance(number, int)):
            floor = "" if self.minimum is None else f" of at least {self.minimum:g}"
            raise ValueError(("a whole number" if self.kind == "integer" else "a number") + floor)
        return number if self.kind == "integer" else float(number)


class Need(NamedTuple):
    """`-- needs: A B`: A or B must have a value. `-- needs: A if C D  -- why`: only where C or D is given.

    `if C>0` asks that C is given and is not 0.
    """

    one_of: list[str]
    if_given: list[str]
    why: str

    @classmethod
    def declared(cls, line: str) -> "Need":
        rule, _, why = line.partition("--")
        one_of, _, if_given = rule.partition(" if ")
        return cls(one_of.split(), if_given.split(), why.strip())

    def applies(self, given: Mapping[str, Value]) -> bool:
        return not self.if_given or any(
            given.get(name.removesuffix(">0")) if name.endswith(">0") else given.get(name) is not None
            for name in self.if_given
        )


# The engine gives these to every policy that selects on the run's own dev set.
SUBSAMPLING = (
    Parameter("size", "integer", 1, "none", "none", "select on this many dev examples, drawn at random"),
    Parameter("draws", "integer", 1, None, "200", "how many draws of that size", limit=10_000),
    Parameter("seed", "integer", None, None, "0", "seeds the draws"),
)
SUBSAMPLING_NEED = Need(["size"], ["draws", "seed"], "nothing is drawn without size=N")
# Every policy takes these, unless it has a parameter of its own by that name.
COMMON = (
    Parameter(
        "tune",
        "text",
        help="dev, dev-mean, devlang, none or a .sql file picks a config; vote, average or soup joins all",
    ),
    Parameter("seeds", "vote|average", help="vote or average: the picks of all seeds become one"),
    Parameter("runs", "integer", 1, help="with seeds=, the mean over all subsets of this many seeds"),
    Parameter("config", "text", help="use this config"),
    Parameter("trials", "integer", 1, help="the expected score, choosing among this many random configs"),
    Parameter("order", "recorded|name", help="name: of configs that tie, the first by name wins"),
    Parameter(
        "exhausted",
        "censor|score",
        help="score: count a rule that has not fired in any run",
    ),
)


def _number(text: str) -> int | float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() and abs(number) < _LARGEST_INTEGER else number
