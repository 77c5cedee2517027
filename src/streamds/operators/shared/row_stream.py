"""Running a user's generator, plain or async, between an op's input rows and its output rows."""

import asyncio
import inspect
import queue
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, Self

from streamds.core.cells import Cell
from streamds.core.chunk import Chunk, Origin
from streamds.core.errors import InputError
from streamds.core.failures import Failed
from streamds.core.randomness import RowRandom, drawing_from
from streamds.graph.node import Chunks
from streamds.operators.shared.plain_rows import as_is_columns, row_cell
from streamds.runtime.cancellation import error_of
from streamds.runtime.counters import Cost
from streamds.runtime.naming import WHOLE_ROW, into_columns
from streamds.runtime.passes import Pass
from streamds.runtime.trio_callers import awaited_if_async, on_asyncio
from streamds.workers.row_rules import RESULTS
from streamds.workers.streams import stream_rows


class _Stopped(asyncio.CancelledError):
    """Unwinds a generator that is waiting for input when the pass ends."""


class InputRows:
    """What the generator reads, with ``for`` on the stage's thread or with ``async for``.

    Attributes:
        position: That of the next row.
        failure: An earlier op's, which the generator may catch but must not hide.
        waited: The seconds spent waiting for rows, until someone resets it.
    """

    def __init__(
        self, current: Pass, rows_of: Callable[[Chunk], Iterable[Any]], on_ask: Callable[[], None]
    ) -> None:
        self.position = 0 if current.start is None else current.start.inputs[0]
        self.failure: BaseException | None = None
        self.as_is: frozenset[str] = frozenset()
        self.waited = 0.0
        self._rows_of, self._on_ask = rows_of, on_ask
        self._paused, self._chunks = current.stage.counters.paused, current.read()
        self._in_hand: Chunk | None = None
        self._rows: Iterator[tuple[int, Any]] = iter(())
        self._has_ended = False
        self._loop, self._loop_thread = asyncio.get_running_loop(), threading.get_ident()
        self._wanted, self._arrived = asyncio.Event(), asyncio.Event()
        self._reading = threading.Lock()
        self._fetched: queue.SimpleQueue[Chunk | BaseException | None] = queue.SimpleQueue()
        feeder = current.spawn(self._feed())
        feeder.add_done_callback(self._end)

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if threading.get_ident() == self._loop_thread:
            raise InputError("an async stage must read its rows with `async for`")
        with self._reading:  # A stage may read from several threads.
            self._on_ask()
            while (found := next(self._rows, None)) is None:
                if self._is_over():
                    raise StopIteration
                began = time.perf_counter()
                with self._paused:
                    self._loop.call_soon_threadsafe(self._wanted.set)
                    self._take(self._fetched.get())
                self.waited += time.perf_counter() - began
            self.position, row = found
        return row

    async def __anext__(self) -> Any:
        """The stage may cancel this, as a timeout does, so another task does the fetching."""
        self._on_ask()
        while (found := next(self._rows, None)) is None:
            if self._is_over():
                raise StopAsyncIteration
            if not self._fetched.empty():
                self._take(self._fetched.get())
                continue
            began = time.perf_counter()
            try:
                await on_asyncio(self._until_fetched)
            finally:
                self.waited += time.perf_counter() - began
        self.position, row = found
        return row

    def whereabouts(self) -> tuple[int | None, Origin]:
        """The position and origin of the latest row."""
        if (chunk := self._in_hand) is None:
            return None, Origin()
        return chunk.whereabouts(max(int(chunk.positions.searchsorted(self.position)) - 1, 0))

    async def _until_fetched(self) -> None:
        if self._fetched.empty():
            self._arrived.clear()
            self._wanted.set()
            with self._paused:
                await self._arrived.wait()

    def _is_over(self) -> bool:
        if self.failure is not None:
            raise self.failure
        return self._has_ended

    def _take(self, fetched: Chunk | BaseException | None) -> None:
        if isinstance(fetched, Chunk):
            self._in_hand, self.as_is = fetched.with_columns({}), as_is_columns(fetched)
            self._rows = zip((fetched.positions + 1).tolist(), self._rows_of(fetched), strict=True)
        else:
            self._has_ended, self.failure = True, fetched

    async def _feed(self) -> None:
        while True:
            await self._wanted.wait()
            self._hand_over(await anext(self._chunks, None))

    def _hand_over(self, fetched: Chunk | BaseException | None) -> None:
        self._wanted.clear()
        self._fetched.put(fetched)
        self._arrived.set()

    def _end(self, feeder: asyncio.Task[None]) -> None:
        self._hand_over(_Stopped() if feeder.cancelled() else error_of(feeder))


class RowStream:
    """One pass of such a generator. Its random draws are those of the latest input row.

    A restart point can be where the generator first asks for a row after yielding one, since it
    then has no row half done. Subclasses note them.

    Attributes:
        made: The position of the next output row.
    """

    def __init__(self, current: Pass, name: str, rows_of: Callable[[Chunk], Iterable[Any]]) -> None:
        self.current = current
        self.made = 0 if current.start is None else current.start.output
        self.inputs = InputRows(current, rows_of, self._asked)
        self._name = name
        self._has_yielded = True
        self._resumed_at = time.perf_counter()

    def at_rest(self) -> None:
        """The generator is asking for a row, for the first time since it began or yielded."""

    def accepts(self, row: Any) -> bool:
        """Whether a row that the generator has yielded is output number `made`."""
        return True

    def at_end(self) -> None:
        """The generator has ended, or has given the last row that is wanted."""

    def over(self, generator: Callable[[InputRows], Any]) -> Chunks:
        return into_columns(self.current, self._chunks(generator))

    async def _chunks(self, generator: Callable[[InputRows], Any]) -> Chunks:
        current = self.current
        random = RowRandom(current.row_key, lambda: max(self.inputs.position - 1, 0))

        def start() -> Any:
            with drawing_from(random):
                return generator(self.inputs)

        try:
            rows = await awaited_if_async(await current.call(start))
            if not (hasattr(rows, "__aiter__") or hasattr(rows, "__iter__")):
                raise InputError(f"it returned {type(rows).__name__}, and must yield rows")
        except Exception as error:
            raise self._failure(error) from None
        cells = self._async_cells(rows) if hasattr(rows, "__aiter__") else self._cells(rows)
        chunks = stream_rows(current, cells, (WHOLE_ROW,), RESULTS, self.made, random)
        async for chunk in current.closing(chunks):
            yield chunk
            del chunk

    def _cells(self, rows: Any) -> Iterator[Cell]:
        try:
            for row in rows:
                if (cell := self._cell(row)) is not None:
                    yield cell
                    self._resumed_at = time.perf_counter()
            self._ended()
        except Exception as error:
            raise self._failure(error) from None
        finally:
            if inspect.isgenerator(rows):
                rows.close()

    async def _async_cells(self, rows: Any) -> AsyncIterator[Cell]:
        try:
            async for row in rows:
                if (cell := self._cell(row)) is not None:
                    yield cell
                    self._resumed_at = time.perf_counter()
            self._ended()
        except Exception as error:
            raise self._failure(error) from None
        finally:
            if inspect.isasyncgen(rows):
                await rows.aclose()

    def _cell(self, row: Any) -> Cell | None:
        self._discount_waits()
        cell = row_cell(row, self.inputs.as_is)
        if not self.accepts(row):
            return None
        self.made, self._has_yielded = self.made + 1, True
        if self.made == self.current.rows.end:
            self.at_end()
        return cell

    def _asked(self) -> None:
        if self._has_yielded:
            self._has_yielded = False
            self.at_rest()

    def _ended(self) -> None:
        self._discount_waits()
        if self.inputs.failure is not None:
            raise self.inputs.failure
        self.at_end()

    def _discount_waits(self) -> None:
        """The time that a call spends waiting for input is not the op's work."""
        if self.inputs.waited:
            seconds = min(self.inputs.waited, time.perf_counter() - self._resumed_at)
            self.current.stage.counters.charge(Cost(seconds), sign=-1)
            self.inputs.waited = 0.0

    def _failure(self, error: Exception) -> Failed:
        cause = self.inputs.failure or error
        return self.current.stage.failure(cause, *self.inputs.whereabouts(), self._name)
