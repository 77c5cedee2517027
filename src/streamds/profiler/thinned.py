"""A series that stays small however long it grows."""

from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Thinned(Generic[Item]):
    """When full, it merges neighbours in pairs, and from then on merges new items to match.

    The first item is never merged, so a series of running totals keeps its starting point.
    """

    def __init__(
        self, limit: int, merge: Callable[[Item, Item], Item] = lambda _, new: new
    ) -> None:
        self.items: list[Item] = []
        self._limit = limit
        self._merge = merge
        self._stride = 1
        self._in_last = 1

    def append(self, item: Item) -> None:
        if self._in_last < self._stride:
            self.items[-1] = self._merge(self.items[-1], item)
            self._in_last += 1
            return
        if len(self.items) > self._limit // 2 * 2:
            first, *rest = self.items
            self.items = [first, *map(self._merge, rest[::2], rest[1::2])]
            self._stride *= 2
        self.items.append(item)
        self._in_last = 1
