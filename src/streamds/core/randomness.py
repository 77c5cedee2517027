"""Keyed randomness: every draw is a pure function of a key, so scheduling cannot change it.

Draws come from SplitMix64's raw bits. NumPy may change what its Generator methods return
between versions, and an order that a saved position refers to must never change.
"""

import copy
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from streamds.core import settings
from streamds.core.cells import Array

if TYPE_CHECKING:
    from numpy.random import Generator

_MASK = 2**64 - 1
_GAMMA = 0x9E3779B97F4A7C15
_MULTIPLIER_1 = 0xBF58476D1CE4E5B9
_MULTIPLIER_2 = 0x94D049BB133111EB
_TO_UNIT = 2.0**-53

NO_DRAWS = 2**64
"""The key of rows below a cache, which must not draw."""
FROZEN_DRAWS = (
    "a cache would freeze its random draws, so that every epoch had the same; put cache() before it"
)


class DrawBelowCache(BaseException):
    """No fault of one row, so no retry or error policy, nor a user's handler, takes it."""


def derive_key(*parts: int | str | tuple[int, ...]) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


def fresh_seed() -> int:
    return int.from_bytes(os.urandom(8), "little")


def bits(key: int, counter: int) -> int:
    """Output number `counter` of the SplitMix64 stream that starts at `key`."""
    z = (key + (counter + 1) * _GAMMA) & _MASK
    z = ((z ^ (z >> 30)) * _MULTIPLIER_1) & _MASK
    z = ((z ^ (z >> 27)) * _MULTIPLIER_2) & _MASK
    return z ^ (z >> 31)


def many_bits(keys: int | Array, counters: Array) -> Array:
    """`bits`, over arrays."""
    u64 = np.uint64
    z = np.asarray(keys, u64) + (counters.astype(u64) + u64(1)) * u64(_GAMMA)
    z = (z ^ (z >> u64(30))) * u64(_MULTIPLIER_1)
    z = (z ^ (z >> u64(27))) * u64(_MULTIPLIER_2)
    return z ^ (z >> u64(31))


def unit_floats(raw: Array) -> Array:
    """Floats in [0, 1) from raw bits."""
    return (raw >> np.uint64(11)) * _TO_UNIT


class RowRandom:
    """The draws of the row in hand. `position` tells which row that is, whenever one draws."""

    __slots__ = ("_drawn", "_generator", "_key", "_keyed_position", "_row_key", "position")

    def __init__(self, key: int, position: Callable[[], int]) -> None:
        self.position = position
        self._key = key
        self._keyed_position = -1
        self._row_key = 0
        self._drawn = 0
        self._generator: Generator | None = None

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (high - low) * ((self._next() >> 11) * _TO_UNIT)

    def below(self, count: int) -> int:
        """An int from 0 to count - 1."""
        return (self._next() * count) >> 64

    def chance(self, probability: float) -> bool:
        return self.uniform() < probability

    @property
    def row_key(self) -> int:
        return bits(self._key, self.position())

    def pinned(self) -> "RowRandom":
        """This row's draws from their start, whichever row is in hand later."""
        position = self.position()
        return RowRandom(self._key, lambda: position)

    def copy(self) -> "RowRandom":
        """One that makes the same draws from here on."""
        twin = RowRandom(self._key, self.position)
        twin._keyed_position, twin._row_key = self._keyed_position, self._row_key
        twin._drawn, twin._generator = self._drawn, copy.deepcopy(self._generator)
        return twin

    def generator(self) -> "Generator":
        self._catch_up()
        if self._generator is None:
            self._generator = np.random.Generator(np.random.PCG64(self._row_key))
        return self._generator

    def _next(self) -> int:
        self._catch_up()
        self._drawn += 1
        return bits(self._row_key, self._drawn - 1)

    def _catch_up(self) -> None:
        # Done on first use, so that rows which draw nothing pay nothing.
        position = self.position()
        if position != self._keyed_position:
            _check_may_draw(self._key)
            self._keyed_position = position
            self._row_key = bits(self._key, position)
            self._drawn = 0
            self._generator = None


class ChunkRandom:
    """The same draws as `RowRandom`, for every row of a chunk at once."""

    def __init__(self, key: int, positions: Array) -> None:
        self._key = key
        self._positions = positions
        self._drawn = 0

    def below(self, count: int) -> Array:
        """For a `count` under 2**32. The product is taken in halves, as it needs 96 bits."""
        half, factor = np.uint64(32), np.uint64(count)
        high, low = np.divmod(self._next(), np.uint64(2**32))
        return ((high * factor + (low * factor >> half)) >> half).astype(np.int64)

    def chance(self, probability: float) -> Array:
        return unit_floats(self._next()) < probability

    def _next(self) -> Array:
        _check_may_draw(self._key)
        self._drawn += 1
        return many_bits(many_bits(self._key, self._positions), np.array([self._drawn - 1]))


def _check_may_draw(key: int) -> None:
    if key == NO_DRAWS:
        raise DrawBelowCache(FROZEN_DRAWS)


row_in_hand: ContextVar[RowRandom | None] = ContextVar("row_in_hand", default=None)


@contextmanager
def drawing_from(row: RowRandom | None) -> Iterator[None]:
    """Have a row in hand for a block. Its thread may go on to work that has none."""
    token = row_in_hand.set(row)
    try:
        yield
    finally:
        row_in_hand.reset(token)


_outside_pipelines: dict[tuple[int, int], RowRandom] = {}


def draws() -> RowRandom:
    """The draws of the row in hand or, outside a pipeline, one stream that follows the seed."""
    row = row_in_hand.get()
    if row is not None:
        return row
    current = settings.current()
    # With the pid in the key, an unseeded forked child does not repeat its parent's draws.
    owner = (current.seed_version, os.getpid())
    row = _outside_pipelines.get(owner)
    if row is None:
        seed = fresh_seed() if current.seed is None else current.seed
        _outside_pipelines.clear()
        row = _outside_pipelines[owner] = RowRandom(derive_key(seed, "direct"), lambda: 0)
    return row


def with_same_draws(function: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    """Call it on each value with the same draws. The row's draws move on as for one call."""
    twins = [draws().copy() for _ in values[1:]]
    results = [function(values[0])]
    for twin, value in zip(twins, values[1:], strict=True):
        with drawing_from(twin):
            results.append(function(value))
    return results


def row_rng() -> "Generator":
    """The NumPy Generator of the row in hand, for use in your own sources and map functions.

    Its draws depend on the seed, the epoch and the row, and not on workers or timing. Outside a
    pipeline it is one generator that follows ``config.set_seed``.

    Example:
        >>> noisy = ds.NumpySlicesDataset([0.0, 0.0]).map(lambda x: x + ds.row_rng().normal())
        >>> len({float(x) for (x,) in noisy})
        2
    """
    return draws().generator()
