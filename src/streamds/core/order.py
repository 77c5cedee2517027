"""An order of items, computed on demand so that seeking and huge sources cost nothing extra."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamds.core.cells import Array
from streamds.core.randomness import bits, many_bits

# Sorting gives a perfect shuffle but needs an array of every item. Changing this changes orders.
_SORT_UP_TO = 2**16
_FEISTEL_ROUNDS = 6
_MOST_TABLE_BITS = 16


@dataclass(frozen=True)
class Order:
    """`length` positions, and the item that `at` finds for each of an array of them."""

    length: int
    at: Callable[[Array], Array]

    @classmethod
    def natural(cls, length: int) -> Self:
        return cls(length, lambda positions: positions)

    @classmethod
    def of(cls, items: Array) -> Self:
        return cls(len(items), items.__getitem__)

    @classmethod
    def shuffled(cls, length: int, key: int) -> Self:
        if length <= _SORT_UP_TO:
            # One stream never repeats a value, so there are no ties for the sort to break.
            return cls.of(np.argsort(many_bits(key, np.arange(length))))
        return cls(length, _Feistel(length, key))

    def items(self) -> Array:
        # In pieces, since working an item out may take many times its own size.
        starts = range(0, self.length or 1, _SORT_UP_TO)
        pieces = (np.arange(start, min(start + _SORT_UP_TO, self.length)) for start in starts)
        return np.concatenate(list(map(self.at, pieces)))

    def first(self, count: int | None) -> Self:
        return self if count is None else type(self)(min(count, self.length), self.at)

    def after(self, count: int) -> Self:
        return type(self)(max(self.length - count, 0), lambda positions: self.at(positions + count))

    def picked_by(self, picks: "Order") -> Self:
        """The items at the positions that `picks` lists."""
        return type(self)(picks.length, lambda positions: self.at(picks.at(positions)))


class _Feistel:
    """A Feistel network shuffles the next power of four; results past the end go round again."""

    def __init__(self, length: int, key: int) -> None:
        self._length = length
        self._half = ((length - 1).bit_length() + 1) // 2
        self._mask = 2**self._half - 1
        keys = (bits(key, turn) for turn in range(_FEISTEL_ROUNDS))
        self._rounds: list[Any] = [functools.partial(self._scrambled, each) for each in keys]
        if self._half <= _MOST_TABLE_BITS:  # Looking up is many times quicker than hashing.
            self._rounds = [each(np.arange(self._mask + 1)).take for each in self._rounds]

    def __call__(self, positions: Array) -> Array:
        items = self._permuted(positions.astype(np.int64))
        outside = np.flatnonzero(items.view(np.uint64) >= self._length)
        while len(outside):
            items[outside] = again = self._permuted(items[outside])
            outside = outside[again.view(np.uint64) >= self._length]
        return items

    def _permuted(self, values: Array) -> Array:
        left, right = (values >> self._half) & self._mask, values & self._mask
        for scrambled in self._rounds:
            left, right = right, left ^ scrambled(right)
        return (left << self._half) | right

    def _scrambled(self, key: int, halves: Array) -> Array:
        return many_bits(key, halves).view(np.int64) & self._mask
