"""The bounded, traced queues: those between stages, and the last one, which the consumer reads."""

import asyncio
import threading
from collections import deque
from enum import Enum
from typing import NamedTuple

from streamds.core.chunk import Chunk
from streamds.runtime.cancellation import resolve_from_any_thread

# A larger chunk takes up several places, which keeps a source of tiny rows from running far ahead.
_ROWS_PER_PLACE = 1024


class Occupancy(NamedTuple):
    """A queue at one moment. Always full means a slow consumer; always empty, a slow producer."""

    rows: int
    capacity: int
    nbytes: int


class Gauge:
    """What a queue holds, against its bounds. It outlives the queue, which lasts one pass."""

    def __init__(self, max_chunks: int, max_bytes: int) -> None:
        self._limits = (max_chunks, max_chunks * _ROWS_PER_PLACE, max_bytes)
        self._latest = (1, 1, 1)
        self.clear()

    def clear(self) -> None:
        self._held = (0, 0, 0)  # Chunks, rows and bytes.

    def admits(self, chunk: Chunk) -> bool:
        return self._room_for(_load(chunk)) > 0

    def add(self, chunk: Chunk) -> None:
        self._latest = _load(chunk)
        self._count(chunk, 1)

    def remove(self, chunk: Chunk) -> None:
        self._count(chunk, -1)

    @property
    def rows(self) -> int:
        return self._held[1]

    def occupancy(self) -> Occupancy:
        """Capacity is the rows held, plus as many chunks like the latest as would still fit."""
        _, rows, nbytes = self._held
        return Occupancy(rows, rows + self._room_for(self._latest) * self._latest[1], nbytes)

    def _room_for(self, load: tuple[int, int, int]) -> int:
        bounds = zip(self._limits, self._held, load, strict=True)
        fitting = min((limit - held) // max(each, 1) for limit, held, each in bounds)
        # An empty queue takes anything, so that a row larger than the budget still passes.
        return max(fitting, 0 if self._held[0] else 1)

    def _count(self, chunk: Chunk, sign: int) -> None:
        chunks, rows, nbytes = self._held
        self._held = (chunks + sign, rows + sign * len(chunk), nbytes + sign * chunk.nbytes)


def _load(chunk: Chunk) -> tuple[int, int, int]:
    return 1, len(chunk), chunk.nbytes


class _Ending(NamedTuple):
    error: BaseException | None


class TracedQueue:
    """Carries one pass from one task to another: its chunks, then its end or its failure."""

    def __init__(self, gauge: Gauge) -> None:
        gauge.clear()
        self._gauge = gauge
        # The gauge is the bound. It counts bytes too, and leaves room for the ending.
        self._items: asyncio.Queue[Chunk | _Ending] = asyncio.Queue()
        self._room = asyncio.Event()

    async def put(self, chunk: Chunk) -> None:
        while not self._gauge.admits(chunk):
            self._room.clear()
            await self._room.wait()
        self._gauge.add(chunk)
        self._items.put_nowait(chunk)

    def finish(self, error: BaseException | None = None) -> None:
        self._items.put_nowait(_Ending(error))

    async def get(self) -> Chunk | None:
        """The next chunk, or None at the end. A failure is raised after the chunks before it."""
        item = await self._items.get()
        if isinstance(item, _Ending):
            if item.error is not None:
                raise item.error
            return None
        self._gauge.remove(item)
        self._room.set()
        return item


class Signal(Enum):
    EPOCH_END = "epoch end"


class OutputQueue:
    """Holds chunks and epoch ends for the consumer. Once sealed and drained, it raises."""

    def __init__(self, gauge: Gauge) -> None:
        self._gauge = gauge
        self._items: deque[Chunk | Signal] = deque()
        self._error: BaseException | None = None
        self._changed = threading.Condition()
        self._waiters: list[asyncio.Future[None]] = []

    async def put(self, item: Chunk | Signal) -> None:
        while True:
            with self._changed:
                if self._admits(item):
                    if isinstance(item, Chunk):
                        self._gauge.add(item)
                    self._items.append(item)
                    self._wake()
                    return
                change = self._next_change()
            await change

    def seal(self, error: BaseException) -> None:
        """End the stream: after what is already here, readers get `error`. The first seal holds."""
        with self._changed:
            if self._error is None:
                self._error = error
            self._wake()

    def discard(self) -> None:
        with self._changed:
            self._items.clear()
            self._gauge.clear()

    def get(self) -> Chunk | Signal:
        with self._changed:
            while not self._ready():
                self._changed.wait()
            return self._take()

    async def aget(self) -> Chunk | Signal:
        """As `get`. Cancelling it loses nothing."""
        while True:
            with self._changed:
                if self._ready():
                    return self._take()
                change = self._next_change()
            await change

    def _admits(self, item: Chunk | Signal) -> bool:
        if isinstance(item, Chunk):
            return self._gauge.admits(item)
        # Endless empty epochs would otherwise pile up their ends.
        return not self._items or isinstance(self._items[-1], Chunk)

    def _ready(self) -> bool:
        return bool(self._items) or self._error is not None

    def _take(self) -> Chunk | Signal:
        if not self._items:
            assert self._error is not None
            raise self._error
        item = self._items.popleft()
        if isinstance(item, Chunk):
            self._gauge.remove(item)
        self._wake()
        return item

    def _next_change(self) -> asyncio.Future[None]:
        change = asyncio.get_running_loop().create_future()
        self._waiters = [*(waiter for waiter in self._waiters if not waiter.done()), change]
        return change

    def _wake(self) -> None:
        self._changed.notify_all()
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            resolve_from_any_thread(waiter)
