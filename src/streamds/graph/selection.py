"""Which rows an op is asked for. This is how skipping and resuming avoid work."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np

from streamds.core.cells import Array
from streamds.core.chunk import Chunk

_WIDEST_SEARCH = 2**20


class Selection:
    """Every position from `start` up to `stop`, plus some earlier ones, in ascending order.

    Args:
        earlier: Rows that an op downstream, such as a shuffle, was still holding.
        where: Thins out the positions from `start` on, as a shard does, without listing them.
    """

    def __init__(
        self,
        start: int = 0,
        earlier: Array | Sequence[int] = (),
        stop: int | None = None,
        where: Callable[[Array], Array] | None = None,
    ) -> None:
        self.start = start
        self.earlier = np.asarray(earlier, np.int64)
        self.stop = stop
        self.where = where

    @classmethod
    def exactly(cls, positions: Array) -> Self:
        """These ascending positions and no others."""
        stop = int(positions[-1]) + 1 if len(positions) else 0
        return cls(stop, positions, stop)

    @property
    def first(self) -> int:
        """No position before this one is selected."""
        return int(self.earlier[0]) if len(self.earlier) else self.start

    @property
    def has_range(self) -> bool:
        """Whether it has more than its `earlier` positions."""
        return self.stop is None or self.stop > self.start

    @property
    def end(self) -> int | None:
        """The position after the last one selected, or None if there is no last."""
        if self.has_range:
            return self.stop
        return int(self.earlier[-1]) + 1 if len(self.earlier) else 0

    def before(self, stop: int) -> Self:
        if self.stop is not None:
            stop = min(stop, self.stop)
        earlier = self.earlier[: self.earlier.searchsorted(stop)]
        return type(self)(self.start, earlier, stop, self.where)

    def shifted(self, offset: int) -> Self:
        """The same rows with `offset` added to their positions, less those that fall below 0."""
        if not offset:
            return self
        earlier = self.earlier[self.earlier.searchsorted(-offset) :] + offset
        stop = None if self.stop is None else max(self.stop + offset, 0)
        return type(self)(max(self.start + offset, 0), earlier, stop, self._where(offset, 1))

    def scaled(self, factor: int) -> Self:
        """The input rows that make up these output rows, at `factor` inputs to an output."""
        within = np.arange(factor if len(self.earlier) else 0)
        earlier = np.add.outer(self.earlier * factor, within).ravel()
        stop = None if self.stop is None else self.stop * factor
        return type(self)(self.start * factor, earlier, stop, self._where(0, factor))

    def in_groups(self, size: int) -> Self:
        """The groups of `size` neighbours that may hold any of these rows."""
        earlier, start = np.unique(self.earlier // size), self.start // size
        if not self.has_range:
            return self.exactly(earlier)
        return type(self)(start, earlier[earlier < start], self.stop and -(-self.stop // size))

    def among(
        self,
        at: Callable[[Array], Array],
        is_picked: Callable[[Array], Array],
        index_of: Callable[[Array], Array],
    ) -> Self:
        """The input rows behind these, for an op that picks its i-th row from position `at(i)`."""
        if not self.has_range:
            return self.exactly(at(self.earlier))
        start, last = at(np.array([self.start, (self.stop or self.start + 1) - 1])).tolist()
        where = self.where

        def is_wanted(positions: Array) -> Array:
            return is_picked(positions) & (True if where is None else where(index_of(positions)))

        return type(self)(start, at(self.earlier), self.stop and last + 1, is_wanted)

    def from_at_most(self, start: int) -> Self:
        """These rows, and also every one from `start` up to the same end."""
        start = min(start, self.start)
        return type(self)(start, self.earlier[: self.earlier.searchsorted(start)], self.end)

    def positions(self, step: int) -> Iterator[Array]:
        """Every position of a selection that has a stop, at most `step` at a time."""
        assert self.stop is not None
        for start in range(0, len(self.earlier), step):
            yield self.earlier[start : start + step]
        start, width, found = self.start, step, np.empty(0, np.int64)
        while start < self.stop:
            window = np.arange(start, start := min(start + width, self.stop))
            if self.where is not None:
                window = np.concatenate([found, window[self.where(window)]])
                if len(window) < step:
                    width = min(2 * width, _WIDEST_SEARCH)
            whole = len(window) if start == self.stop else len(window) - len(window) % step
            yield from (window[first : first + step] for first in range(0, whole, step))
            found = window[whole:]

    def contains(self, positions: Array) -> Array:
        inside = positions >= self.start
        if self.stop is not None:
            inside &= positions < self.stop
        if self.where is not None:
            inside &= self.where(positions)
        if len(self.earlier):
            nearest = self.earlier.take(self.earlier.searchsorted(positions), mode="clip")
            inside |= nearest == positions
        return inside

    def keep(self, chunk: Chunk) -> Chunk | None:
        """The selected rows of a chunk, or None if there are none."""
        is_inside = chunk.start >= self.start and (self.stop is None or chunk.end <= self.stop)
        if is_inside and self.where is None:
            return chunk
        rows = np.flatnonzero(self.contains(chunk.positions))
        if len(rows) == len(chunk):
            return chunk
        return chunk[rows] if len(rows) else None

    def _where(self, offset: int, factor: int) -> Callable[[Array], Array] | None:
        where = self.where
        return where and (lambda positions: where((positions - offset) // factor))
