"""Which rows an op is asked for. This is how skipping and resuming avoid work."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from streamds.core.cells import Array
from streamds.core.chunk import Chunk


class Selection:
    """Every position from `start` up to `stop`, plus some earlier ones, in ascending order.

    The earlier ones are rows that an op downstream, such as a shuffle, was still holding.
    """

    def __init__(
        self, start: int = 0, earlier: Array | Sequence[int] = (), stop: int | None = None
    ) -> None:
        self.start = start
        self.earlier = np.asarray(earlier, np.int64)
        self.stop = stop

    @classmethod
    def exactly(cls, positions: Array) -> Self:
        """These ascending positions and no others."""
        stop = int(positions[-1]) + 1 if len(positions) else 0
        return cls(stop, positions, stop)

    @property
    def end(self) -> int | None:
        """The position after the last one selected, or None if there is no last."""
        if self.stop is None or self.stop > self.start:
            return self.stop
        return int(self.earlier[-1]) + 1 if len(self.earlier) else 0

    def before(self, stop: int) -> Self:
        if self.stop is not None:
            stop = min(stop, self.stop)
        return type(self)(self.start, self.earlier[: self.earlier.searchsorted(stop)], stop)

    def shifted(self, offset: int) -> Self:
        """The same rows with `offset` added to their positions, less those that fall below 0."""
        if not offset:
            return self
        earlier = self.earlier[self.earlier.searchsorted(-offset) :] + offset
        stop = None if self.stop is None else max(self.stop + offset, 0)
        return type(self)(max(self.start + offset, 0), earlier, stop)

    def scaled(self, factor: int) -> Self:
        """The input rows that make up these output rows, at `factor` inputs to an output."""
        within = np.arange(factor if len(self.earlier) else 0)
        earlier = np.add.outer(self.earlier * factor, within).ravel()
        stop = None if self.stop is None else self.stop * factor
        return type(self)(self.start * factor, earlier, stop)

    def from_the_top(self) -> Self:
        """Everything up to the same end, for an op that must replay its input."""
        return self.from_at_most(0)

    def from_at_most(self, start: int) -> Self:
        """These rows, and also every one from `start` up to the same end."""
        start = min(start, self.start)
        return type(self)(start, self.earlier[: self.earlier.searchsorted(start)], self.end)

    def among(self, items: Array) -> Array:
        """The entries of an array at the selected positions."""
        rows = self.before(len(items))
        later = items[rows.start : rows.stop]
        return np.concatenate([items[rows.earlier], later]) if len(rows.earlier) else later

    def positions(self, step: int) -> Iterator[Array]:
        """Every position of a selection that has a stop, at most `step` at a time."""
        assert self.stop is not None
        for start in range(0, len(self.earlier), step):
            yield self.earlier[start : start + step]
        for start in range(self.start, self.stop, step):
            yield np.arange(start, min(start + step, self.stop))

    def contains(self, positions: Array) -> Array:
        inside = positions >= self.start
        if self.stop is not None:
            inside &= positions < self.stop
        if len(self.earlier):
            nearest = self.earlier.take(self.earlier.searchsorted(positions), mode="clip")
            inside |= nearest == positions
        return inside

    def keep(self, chunk: Chunk) -> Chunk | None:
        """The selected rows of a chunk, or None if there are none."""
        if chunk.start >= self.start and (self.stop is None or chunk.end <= self.stop):
            return chunk
        rows = np.flatnonzero(self.contains(chunk.positions))
        if len(rows) == len(chunk):
            return chunk
        return chunk[rows] if len(rows) else None
