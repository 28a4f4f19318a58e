"""Writing SQL that stands alone: values become literals, and queries become named steps."""

import re
import textwrap
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import lru_cache


class Expression(str):
    """SQL that takes a value's place as it is."""


Value = bool | int | float | str | list[str] | None

# Comments, strings and quoted names are matched first, so that nothing inside them is taken for code.
_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|\b[eE]'(?:\\.|[^'\\])*'|'[^']*'|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$|"(?P<quoted>[^"]*)"
        |\$(?P<parameter>[A-Za-z_]\w*)|\{\{\s*(?P<include>[\w./-]+)\s*\}\}|(?P<word>\w+)|(?P<end>;)""",
    re.DOTALL | re.VERBOSE,
)


def literal(value: Value) -> str:
    match value:
        case None:
            return "NULL"
        case Expression():
            return value
        case bool():
            return str(value).lower()
        case int():
            return str(value) if value >= 0 else f"({value})"
        case float():
            # With an exponent DuckDB reads a DOUBLE, where it would read 0.1 as a DECIMAL.
            text = repr(value) if "e" in repr(value) else f"{value!r}e0"
            return f"({text})" if text.startswith("-") else text
        case str():
            return "'" + value.replace("'", "''") + "'"
        case _:
            return f"[{', '.join(map(literal, value))}]::VARCHAR[]"


def fill(sql: str, values: Mapping[str, Value]) -> str:
    """The query with each $name replaced by its value."""
    return replace(sql, "parameter", lambda name: literal(values[name]))


def replace(sql: str, kind: str, replacement: Callable[[str], str]) -> str:
    return _TOKEN.sub(lambda token: replacement(token[kind]) if token[kind] else token[0], sql)


def find(sql: str, *kinds: str) -> list[str]:
    """The distinct tokens of these kinds, in order."""
    return list(dict.fromkeys(token[kind] for token in _TOKEN.finditer(sql) for kind in kinds if token[kind]))


def mentions(sql: str, *names: str) -> bool:
    return any(word.lower() in names for word in find(sql, "word", "quoted"))


def code_only(sql: str) -> str:
    """The query without its comments and strings."""
    return _TOKEN.sub(lambda token: token[0] if token.lastgroup not in (None, "tag") else " ", sql)


@lru_cache(maxsize=64)  # Each step of a replay nests the same texts again.
def nested(sql: str) -> str:
    """The query on lines of its own, indented except within strings, ready to go between brackets."""
    spans_lines = any("\n" in token[0] for token in _TOKEN.finditer(sql))
    return "\n" + (sql.strip() if spans_lines else textwrap.indent(sql.strip(), "    ")) + "\n"


def table(name: str, columns: Sequence[str], rows: Iterable[Sequence[Value]]) -> str:
    listed = ",\n".join(f"({', '.join(map(literal, row))})" for row in rows)
    return f"FROM (VALUES{nested(listed)}) AS {name}({', '.join(columns)})"


def with_steps(steps: Iterable[tuple[str, str]], query: str, once: Container[str] = ()) -> str:
    """`query` after named steps. Each is inlined where it is read, so that no copy of the curves is made.

    Those named in `once` are small and slow to compute, so they are kept.
    """
    named = ",\n".join(
        f"{name} AS {'' if name in once else 'NOT '}MATERIALIZED ({nested(sql)})" for name, sql in steps
    )
    return f"WITH {named}\n{query}"
