"""The positions that make up one part of a split."""

import numpy as np

from streamds.core.cells import Array
from streamds.core.locks import unlocked_cached_property
from streamds.core.order import Order

MOST_LISTED = 2**20
_WORD_BITS = 64
_AT_A_TIME = 2**15  # Small enough to stay in the processor's cache.
_ONES = np.array([byte.bit_count() for byte in range(256)], np.uint8)


class Members:
    """Ascending positions, from a list."""

    def __init__(self, positions: Array) -> None:
        self.length = len(positions)
        self._positions = positions

    @staticmethod
    def of_part(total: int, places: range, key: int | None) -> "Members":
        """The items at `places` in a shuffle of `total` or, with no `key`, in their own order."""
        if total > MOST_LISTED:
            return _Consecutive(places) if key is None else _Drawn(total, places, key)
        order = Order.natural(total) if key is None else Order.shuffled(total, key)
        return Members(np.sort(order.at(np.arange(places.start, places.stop))))

    @property
    def order(self) -> Order:
        return Order(self.length, self.at)

    def at(self, indices: Array) -> Array:
        return self._positions[indices]

    def before(self, positions: Array) -> Array:
        """How many members come before each position."""
        return self._positions.searchsorted(positions)

    def contains(self, positions: Array) -> Array:
        return self._positions.take(self.before(positions), mode="clip") == positions


class _Consecutive(Members):
    def __init__(self, places: range) -> None:
        self.length, self._start = len(places), places.start

    def at(self, indices: Array) -> Array:
        return indices + self._start

    def before(self, positions: Array) -> Array:
        return np.clip(positions - self._start, 0, self.length)

    def contains(self, positions: Array) -> Array:
        return (positions >= self._start) & (positions < self._start + self.length)


class _Drawn(Members):
    """A bit for each position, worked out on first use, and a running count for each word."""

    def __init__(self, total: int, places: range, key: int) -> None:
        self.length = len(places)
        self._total, self._places, self._key = total, places, key

    def at(self, indices: Array) -> Array:
        words = self._counts.searchsorted(indices, "right") - 1
        seen = np.unpackbits(self._words[words], 1, bitorder="little").cumsum(1, dtype=np.uint8)
        is_past = seen > (indices - self._counts[words]).astype(np.uint8)[:, np.newaxis]
        return words * _WORD_BITS + is_past.argmax(1)

    def before(self, positions: Array) -> Array:
        words, bit = np.divmod(np.minimum(positions, self._total), _WORD_BITS)
        lower = (np.uint64(1) << bit.astype(np.uint64)) - np.uint64(1)
        below = self._words[words] & lower.astype("<u8").view(np.uint8).reshape(-1, 8)
        return self._counts[words] + _ONES[below].sum(1, np.int64)

    def contains(self, positions: Array) -> Array:
        held = self._words.reshape(-1).take(positions >> 3, mode="clip") >> (positions & 7)
        return (held & 1).astype(bool) & (positions < self._total)

    @unlocked_cached_property
    def _words(self) -> Array:
        total, places = self._total, self._places
        order, marks = Order.shuffled(total, self._key), np.zeros(total // 64 * 8 + 8, np.uint8)
        # The places of the other parts tell as much, if there are fewer of those.
        is_most = 2 * len(places) > total
        for run in [range(places.start), range(places.stop, total)] if is_most else [places]:
            for start in run[::_AT_A_TIME]:
                items = order.at(np.arange(start, min(start + _AT_A_TIME, run.stop)))
                np.add.at(marks, items >> 3, (1 << (items & 7)).astype(np.uint8))
        if is_most:
            marks[: total // 8] ^= 0xFF
            marks[total // 8] ^= (1 << total % 8) - 1
        return marks.reshape(-1, 8)

    @unlocked_cached_property
    def _counts(self) -> Array:
        return np.append(0, _ONES[self._words].sum(1, np.int64).cumsum())
