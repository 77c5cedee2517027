"""The last queue of a run, which a thread can read as cheaply as a task."""

import asyncio
import threading
from collections import deque
from enum import Enum

from streamds.core.chunk import Chunk
from streamds.engine.queues import Gauge
from streamds.engine.tasks import resolve_from_any_thread


class Signal(Enum):
    EPOCH_END = "epoch end"


class Outlet:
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
