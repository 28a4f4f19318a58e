"""Dividing items into groups."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

Item = TypeVar("Item")


def batches(sizes: Mapping[Item, int], limit: int) -> Iterator[list[Item]]:
    """The items in order, in groups whose sizes add up to about `limit`."""
    batch, total = [], 0
    for item, size in sizes.items():
        batch.append(item)
        total += size
        if total >= limit:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Any, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
