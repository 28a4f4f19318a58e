"""Numbers and lists as messages spell them."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], shown: int = 8) -> str:
    """The first names, and how many are left: `a, b and 3 more`."""
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")


def install_advice(extra: str) -> str:
    """We are on no package index, so our name would find nothing there, or a stranger's code."""
    return f'run pip install ".[{extra}]" in the folder of checkpoint-replay\'s source'
