"""Which rows an op is asked for. This is how skipping and resuming avoid work."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from streamds.core.cells import Array
from streamds.core.chunk import Chunk


@dataclass(frozen=True)
class Selection:
    """Every position from `start` up to `stop`, plus some earlier ones, in ascending order.

    The earlier ones are rows that an op downstream, such as a shuffle, was still holding.
    """

    start: int = 0
    earlier: tuple[int, ...] = ()
    stop: int | None = None

    @classmethod
    def exactly(cls, positions: Array) -> Self:
        """These ascending positions and no others."""
        stop = int(positions[-1]) + 1 if len(positions) else 0
        return cls(stop, tuple(positions.tolist()), stop)

    @property
    def end(self) -> int | None:
        """The position after the last one selected, or None if there is no last."""
        if self.stop is None or self.stop > self.start:
            return self.stop
        return self.earlier[-1] + 1 if self.earlier else 0

    def before(self, stop: int) -> Self:
        if self.stop is not None:
            stop = min(stop, self.stop)
        return type(self)(self.start, self.earlier[: bisect.bisect_left(self.earlier, stop)], stop)

    def shifted(self, offset: int) -> Self:
        """The same rows with `offset` added to their positions, less those that fall below 0."""
        kept = self.earlier[bisect.bisect_left(self.earlier, -offset) :]
        return type(self)(
            max(self.start + offset, 0),
            tuple(position + offset for position in kept),
            None if self.stop is None else max(self.stop + offset, 0),
        )

    def scaled(self, factor: int) -> Self:
        """The input rows that make up these output rows, at `factor` inputs to an output."""
        return type(self)(
            self.start * factor,
            tuple(p * factor + step for p in self.earlier for step in range(factor)),
            None if self.stop is None else self.stop * factor,
        )

    def from_the_top(self) -> Self:
        """Everything up to the same end, for an op that must replay its input."""
        return type(self)(stop=self.end)

    def positions(self, step: int) -> Iterator[Array]:
        """Every position of a selection that has a stop, at most `step` at a time."""
        assert self.stop is not None
        for start in range(0, len(self.earlier), step):
            yield self._earlier[start : start + step]
        for start in range(self.start, self.stop, step):
            yield np.arange(start, min(start + step, self.stop))

    @cached_property
    def _earlier(self) -> Array:
        return np.array(self.earlier, np.int64)

    def contains(self, positions: Array) -> Array:
        inside = positions >= self.start
        if self.stop is not None:
            inside &= positions < self.stop
        if self.earlier:
            inside |= (
                self._earlier.take(self._earlier.searchsorted(positions), mode="clip") == positions
            )
        return inside

    def keep(self, chunk: Chunk) -> Chunk | None:
        """The selected rows of a chunk, or None if there are none."""
        if chunk.start >= self.start and (self.stop is None or chunk.end <= self.stop):
            return chunk
        rows = np.flatnonzero(self.contains(chunk.positions))
        return chunk[rows] if len(rows) else None
