"""An order of items, computed on demand so that seeking and huge sources cost nothing extra."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamds.core.cells import Array
from streamds.core.randomness import bits, many_bits

# Sorting gives a perfect shuffle but needs an array of every item. Changing this changes orders.
_SORT_UP_TO = 2**16
_FEISTEL_ROUNDS = 6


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
        return cls(length, lambda positions: _permute(positions, length, key))

    def items(self) -> Array:
        return self.at(np.arange(self.length))

    def first(self, count: int | None) -> Self:
        return self if count is None else type(self)(min(count, self.length), self.at)

    def after(self, count: int) -> Self:
        return type(self)(max(self.length - count, 0), lambda positions: self.at(positions + count))

    def picked_by(self, picks: "Order") -> Self:
        """The items at the positions that `picks` lists."""
        return type(self)(picks.length, lambda positions: self.at(picks.at(positions)))


def _permute(positions: Array, length: int, key: int) -> Array:
    """A Feistel network shuffles the next power of four; results past the end go round again."""
    items = _feistel(positions.astype(np.uint64), length, key)
    while len(outside := np.flatnonzero(items >= length)):
        items[outside] = _feistel(items[outside], length, key)
    return items.astype(np.int64)


def _feistel(values: Array, length: int, key: int) -> Array:
    half = ((length - 1).bit_length() + 1) // 2
    shift, mask = np.uint64(half), np.uint64(2**half - 1)
    left, right = values >> shift, values & mask
    for turn in range(_FEISTEL_ROUNDS):
        left, right = right, left ^ (many_bits(bits(key, turn), right) & mask)
    return (left << shift) | right
