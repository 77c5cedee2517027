"""Taking rows from an input a chosen number at a time."""

import asyncio
import time

from streamds.core.chunk import Chunk
from streamds.graph.node import Chunks
from streamds.runtime.cancellation import error_of, finishes_within
from streamds.runtime.passes import Pass


class Cursor:
    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._rest: Chunk | None = None

    @property
    def at_hand(self) -> int:
        return 0 if self._rest is None else len(self._rest)

    @property
    def end(self) -> int:
        """The position after the rows at hand."""
        assert self._rest is not None
        return self._rest.end

    async def ready(self) -> int:
        """How many rows are at hand, waiting for some if none are. 0 at the end."""
        if self._rest is None:
            self._rest = await anext(self._chunks, None)
        return self.at_hand

    def take_ready(self, count: int) -> Chunk:
        """At most `count` of the rows at hand."""
        assert self._rest is not None
        if count >= len(self._rest):
            taken, self._rest = self._rest, None
        else:
            taken, self._rest = self._rest[:count], self._rest[count:]
        return taken

    def take_before(self, position: int) -> Chunk:
        assert self._rest is not None
        return self.take_ready(int(self._rest.positions.searchsorted(position)))

    async def take(self, count: int) -> list[Chunk]:
        """The next `count` rows, or as many as are left, in pieces."""
        pieces = []
        while count and await self.ready():
            pieces.append(self.take_ready(count))
            count -= len(pieces[-1])
        return pieces


class TimedCursor(Cursor):
    """One that can give up waiting. A task does the reading, which is never cut short."""

    def __init__(self, current: Pass, chunks: Chunks) -> None:
        super().__init__(chunks)
        self._current = current
        self._reading: asyncio.Task[None] | None = None

    async def ready(self) -> int:
        if self._reading is not None:
            await asyncio.wait([self._reading])
            if (error := error_of(self._reading)) is not None:
                raise error
            self._reading = None
        return await super().ready()

    async def take_within(self, count: int, seconds: float | None) -> list[Chunk]:
        """Up to `count` rows: the next, and those that follow it within `seconds`.

        A failure below ends them too, and is raised by the next call.
        """
        pieces: list[Chunk] = []
        if await self.ready():
            deadline = None if seconds is None else time.monotonic() + seconds
            while True:
                pieces.append(self.take_ready(count))
                count -= len(pieces[-1])
                if not (count and await self._arrives_by(deadline)):
                    break
        return pieces

    async def _arrives_by(self, deadline: float | None) -> bool:
        self._reading = reading = self._current.spawn(self._read(), asyncio.Event())
        seconds = None if deadline is None else max(deadline - time.monotonic(), 0)
        has_come = await finishes_within(reading, seconds) and error_of(reading) is None
        return has_come and await self.ready() > 0

    async def _read(self) -> None:
        self._rest = await anext(self._chunks, None)
