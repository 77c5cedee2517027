"""The bounded, traced queues: those between stages, and the last one, which the consumer reads."""

import asyncio
import contextlib
import operator
import queue
from collections import deque
from typing import NamedTuple

from streamds.core.chunk import Chunk
from streamds.runtime.cancellation import resolve_from_any_thread

# A larger chunk takes up several places, which keeps a source of tiny rows from running far ahead.
_ROWS_PER_PLACE = 1024

_Load = tuple[int, ...]  # Chunks, rows and bytes.


class Occupancy(NamedTuple):
    """A queue at one moment. Always full means a slow consumer; always empty, a slow producer."""

    rows: int
    capacity: int
    nbytes: int


class Gauge:
    """What a stage's queue holds, against its bounds. It outlives the queue, which lasts one pass.

    It keeps running totals, so that the two ends never write the same field.

    Attributes:
        taken: The totals that `add` gave for the chunk that was taken out last.
        room: Set when a waiting producer should look again.
    """

    def __init__(self, max_chunks: int, max_bytes: int) -> None:
        self._limits = (max_chunks, max_chunks * _ROWS_PER_PLACE, max_bytes)
        self._latest: _Load = (1, 1, 1)
        self._added: _Load = (0, 0, 0)
        self.taken: _Load = self._added
        self.room = asyncio.Event()

    def add(self, chunk: Chunk | None) -> _Load:
        if chunk is not None:
            self._latest = _load(chunk)
            self._added = tuple(map(operator.add, self._added, self._latest))
        return self._added

    def fits(self, chunk: Chunk) -> bool:
        return self._room_for(_load(chunk)) > 0

    @property
    def rows(self) -> int:
        return self._held()[1]

    def occupancy(self) -> Occupancy:
        """Capacity is the rows held, plus as many chunks like the latest as would still fit."""
        _, rows, nbytes = self._held()
        fitting = max(self._room_for(self._latest), 0 if rows else 1)
        return Occupancy(rows, rows + fitting * self._latest[1], nbytes)

    def _held(self) -> _Load:
        taken = self.taken  # Read first, or it might be ahead of what was added.
        return tuple(map(operator.sub, self._added, taken))

    def _room_for(self, load: _Load) -> int:
        bounds = zip(self._limits, self._held(), load, strict=True)
        return min((limit - held) // max(each, 1) for limit, held, each in bounds)


def _load(chunk: Chunk) -> _Load:
    return 1, len(chunk), chunk.nbytes


class TracedQueue:
    """Carries one pass from one task to another: its chunks, then its end or its failure.

    A chunk that is too large for the queue's share stays with its producer until the reader is
    waiting for it. So a row larger than the whole budget still passes, and such rows never pile up.
    """

    def __init__(self, gauge: Gauge) -> None:
        self._gauge = gauge
        self._items: deque[tuple[Chunk, _Load]] = deque()
        self._arrived = asyncio.Event()
        self._is_awaited = self._is_finished = False
        self._error: BaseException | None = None

    async def put(self, chunk: Chunk) -> None:
        gauge = self._gauge
        while not (gauge.fits(chunk) or (self._is_awaited and not gauge.rows)):
            gauge.room.clear()
            await gauge.room.wait()
        self._items.append((chunk, gauge.add(chunk)))
        self._arrived.set()

    def finish(self, error: BaseException | None = None) -> None:
        self._is_finished, self._error = True, error
        self._arrived.set()

    async def has_more(self) -> bool:
        """Wait for a chunk or the end. A failure is raised after the chunks before it."""
        while not (self._items or self._is_finished):
            self._is_awaited = True
            self._gauge.room.set()
            self._arrived.clear()
            await self._arrived.wait()
        self._is_awaited = False
        if self._error is not None and not self._items:
            raise self._error
        return bool(self._items)

    def take(self) -> Chunk:
        chunk, self._gauge.taken = self._items.popleft()
        self._gauge.room.set()
        return chunk

    def discard(self) -> None:
        while self._items:
            self.take()


class Delivery(NamedTuple):
    """A chunk or, for None, the end of an epoch. They are numbered from 1."""

    chunk: Chunk | None
    number: int
    totals: _Load


class OutputQueue:
    """Holds deliveries for a consumer on any thread. Once sealed and drained, it raises.

    Ctrl-C may strike the consumer anywhere. So its calls take no lock and may all be repeated, and
    it says how many deliveries it has had, in place of taking one out and perhaps dropping it.
    """

    def __init__(self, gauge: Gauge) -> None:
        self._gauge = gauge
        self._items: deque[Delivery] = deque()
        self._count = self._announced = 0
        self._error: BaseException | None = None
        self._room: asyncio.Future[None] | None = None
        self._arrivals: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._waiters: set[asyncio.Future[None]] = set()

    async def put(self, chunk: Chunk | None) -> None:
        while not self._admits(chunk):
            self._room = asyncio.get_running_loop().create_future()
            if not self._admits(chunk):  # The consumer may not have seen that future.
                await self._room
        self._room, self._count = None, self._count + 1
        self._items.append(Delivery(chunk, self._count, self._gauge.add(chunk)))
        self._wake_consumer()

    def seal(self, error: BaseException) -> None:
        """End the stream: after what is already here, readers get `error`. The first seal holds."""
        self._error = self._error or error
        self._wake_consumer()

    def release(self, had: int) -> None:
        """Drop the first `had` deliveries, to make room."""
        with contextlib.suppress(IndexError):
            while (first := self._items[0]).number <= had:
                self._gauge.taken = first.totals
                self._items.popleft()
        if had > self._announced:
            if (room := self._room) is not None:
                resolve_from_any_thread(room)
            self._announced = had

    def discard(self) -> None:
        self.release(self._count)

    def after(self, had: int) -> Delivery | None:
        """The next delivery, which stays here, or None if it has yet to come."""
        error = self._error  # Read first, since deliveries come before it.
        self.release(had)
        with contextlib.suppress(IndexError):
            return self._items[0]
        if error is not None:
            raise error
        return None

    def wait(self) -> None:
        """Until `after` has an answer. For one thread at a time."""
        while not (self._items or self._error):
            self._arrivals.get()

    async def until_ready(self) -> None:
        self._waiters.add(arrival := asyncio.get_running_loop().create_future())
        try:
            if not (self._items or self._error):
                await arrival
        finally:
            self._waiters.discard(arrival)

    def _admits(self, chunk: Chunk | None) -> bool:
        if chunk is not None:
            return self._gauge.fits(chunk) or not self._gauge.rows
        try:  # Endless empty epochs would otherwise pile up their ends.
            return self._items[-1].chunk is not None
        except IndexError:
            return True

    def _wake_consumer(self) -> None:
        if self._arrivals.empty():
            self._arrivals.put(None)
        for waiter in list(self._waiters):
            resolve_from_any_thread(waiter)
