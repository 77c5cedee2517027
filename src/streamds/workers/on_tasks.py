"""Many async calls in flight, delivered in order or as they finish."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from streamds.core.cells import Cell, cells_bytes
from streamds.core.chunk import Chunk, Origin
from streamds.core.columns import stack_if_alike
from streamds.core.conversion import to_cell
from streamds.core.randomness import RowRandom, drawing_from, row_in_hand
from streamds.core.stacks import Stack, stack_of_coroutine
from streamds.graph.node import Chunks
from streamds.runtime import chunk_sizer
from streamds.runtime.cancellation import error_of, is_interruption
from streamds.runtime.counters import Cost
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage
from streamds.workers.row_buffer import Outputs

Arguments: TypeAlias = Callable[[Chunk], Sequence[Iterable[Any]]]
"""Gives a piece's values for each of a function's parameters."""

# Finished rows may wait behind a slow one, up to this many per call in flight. With none, one
# slow reply would idle every other call.
_WAITING_PER_CALL = 4


@dataclass(slots=True, eq=False)
class _Call:
    piece: Chunk
    index: int
    values: tuple[Any, ...]
    cells: list[Cell] | None = None
    error: BaseException | None = None
    nbytes: int = 0
    coroutine: Coroutine[Any, Any, None] | None = None  # While it is in flight.
    is_standing_by: bool = False
    stood_by: float = 0.0

    def position(self) -> int:
        return int(self.piece.positions[self.index])

    def whereabouts(self, ahead: int) -> tuple[int, Origin]:
        return self.piece.whereabouts(self.index)


_call_in_hand: ContextVar[_Call] = ContextVar("call_in_hand")


def origin_in_hand() -> Origin:
    return _call_in_hand.get().whereabouts(0)[1]


@contextmanager
def standing_by() -> Iterator[None]:
    """For a part of an awaited call that is neither its work nor its stall: a wait for its turn."""
    call, began = _call_in_hand.get(), time.perf_counter()
    call.is_standing_by = True
    try:
        yield
    finally:
        call.is_standing_by = False
        call.stood_by += time.perf_counter() - began


async def on_a_thread(
    stage: Stage,
    function: Callable[..., Any],
    *values: Any,
    interrupt: Callable[[], None] | None = None,
) -> Any:
    """A blocking part of an awaited call. Its draws, and any stall, are that row's."""
    call, row = _call_in_hand.get(), row_in_hand.get()

    def run() -> Any:
        with drawing_from(row):
            return function(*values)

    with standing_by():  # The thread counts the time.
        return (await stage.workers.submit(run, interrupt, call.whereabouts)).unwrap()


class AwaitedWork:
    """Awaits `function` once per row, ``workers.calls`` at a time. Otherwise as `OrderedWork`.

    A task makes one call after another for as long as rows are at hand. A task for each row would
    leave every place idle for two turns of the loop.

    Args:
        keeps_order: Says by its position whether a row must keep its place. Those that need not
            come as they finish, and must all be after those that must.
        on_demand: Take the next piece only once a call could start on it.
    """

    def __init__(
        self,
        current: Pass,
        function: Callable[..., Awaitable[Any]],
        outputs: Outputs,
        keeps_order: Callable[[int], bool] | None = None,
        *,
        on_demand: bool = False,
    ) -> None:
        self._keeps_order, self._on_demand = keeps_order, on_demand
        self._current, self._stage = current, current.stage
        self._key = current.row_key
        self._windows: list[AwaitedWork] = current.stage.workers.windows
        self._function = function
        self._outputs = outputs
        self._coming: Iterator[_Call] = iter(())
        self._calls: deque[_Call] = deque()  # Those that have their place in the output.
        self._unplaced: dict[_Call, None] = {}
        self._newest: _Call | None = None
        self._callers = 0
        self._waiting_bytes = 0
        self._is_stopped = False
        self._loop_thread = threading.get_ident()
        self._progress = asyncio.Event()
        self._wants_input = asyncio.Event()

    def over(self, pieces: Chunks, arguments: Arguments) -> Chunks:
        return self._current.closing(self._deliver(self._current.closing(pieces), arguments))

    async def _deliver(self, pieces: Chunks, arguments: Arguments) -> Chunks:
        feeder = self._current.spawn(self._feed(pieces, arguments), self._progress)
        with self._stage.workers.watching(self._find_watched, self._stack_of_watched), self._open():
            while self._calls or self._unplaced or not feeder.done():
                head = self._calls[0] if self._calls else None
                if head is not None and head.error is not None:
                    await self._outputs.report(self._current, head.error, head.piece, head.index)
                    self._calls.popleft()
                    self._add_callers()
                elif head is not None and head.cells is not None:
                    yield self._take_finished(head)
                else:
                    self._progress.clear()
                    await self._progress.wait()
        if (error := error_of(feeder)) is not None:
            raise error

    @contextmanager
    def _open(self) -> Iterator[None]:
        self._windows.append(self)
        try:
            yield
        finally:
            self._is_stopped = True
            self._windows.remove(self)
            self._add_callers()

    async def _feed(self, pieces: Chunks, arguments: Arguments) -> None:
        async for piece in pieces:
            rows = enumerate(zip(*arguments(piece), strict=True))
            self._coming = (_Call(piece, index, values) for index, values in rows)
            self._wants_input.clear()
            self._add_callers()
            await self._wants_input.wait()
        self._current.release()

    def _add_callers(self) -> None:
        for window in self._windows:
            while self._callers_in_all() < self._stage.workers.concurrency:
                if (call := window._next_call()) is None:
                    break
                window._callers += 1
                window._current.spawn(window._keep_calling(call))

    def _callers_in_all(self) -> int:
        """With those of the epoch before or after, which count against the same limit."""
        return sum(window._callers for window in self._windows)

    def _next_call(self) -> _Call | None:
        stage = self._stage
        if (
            self._is_stopped
            or len(self._calls) >= stage.workers.concurrency * _WAITING_PER_CALL
            or sum(window._waiting_bytes for window in self._windows) > stage.workers.memory
        ):
            return None
        if (call := next(self._coming, None)) is None:
            self._wants_input.set()
            return None
        if self._keeps_order is None or self._keeps_order(call.position()):
            self._calls.append(call)
        else:
            self._unplaced[call] = None
        if call.index + 1 == len(call.piece) and not self._on_demand:
            self._wants_input.set()
        return call

    async def _keep_calling(self, call: _Call | None) -> None:
        stage, task = self._stage, asyncio.current_task()
        assert task is not None
        try:
            with stage.counters.working:
                while call is not None:
                    self._newest, call.coroutine = call, self._await(call)
                    await call.coroutine
                    if task.cancelling():  # The function swallowed that.
                        return
                    if self._newest is call:  # It may never have let the loop turn.
                        await asyncio.sleep(0)
                    has_place = self._callers_in_all() <= stage.workers.concurrency
                    call = self._next_call() if has_place else None
        finally:
            self._callers -= 1
            if len(self._windows) > 1 and not task.cancelling():
                self._add_callers()

    async def _await(self, call: _Call) -> None:
        row_in_hand.set(RowRandom(self._key, call.position))
        _call_in_hand.set(call)
        counters, began = self._stage.counters, time.perf_counter()
        try:
            result = await (
                counters.timing(self._call(call))
                if counters.watchers
                else self._function(*call.values)
            )
            self._outputs.rule.inspect(result)
            values = self._outputs.rule.values(result, self._outputs.made)
            call.cells = list(map(to_cell, values))
            call.nbytes = cells_bytes(call.cells)
            self._waiting_bytes += call.nbytes
        except BaseException as error:
            call.error = error
            self._is_stopped = self._is_stopped or not self._current.survives_bad_rows
            if is_interruption(error):
                raise
        finally:
            counters.charge(Cost(time.perf_counter() - began - call.stood_by))
            call.values, call.coroutine = (), None
            if call in self._unplaced:
                del self._unplaced[call]
                self._calls.append(call)
            if self._calls and call is self._calls[0]:
                self._progress.set()

    async def _call(self, call: _Call) -> Any:
        """`timing` needs a coroutine, and the function may give any awaitable."""
        return await self._function(*call.values)

    def _take_finished(self, head: _Call) -> Chunk:
        rows: list[list[Cell]] = []
        indexes: list[int] = []
        nbytes, max_bytes = 0, self._stage.workers.sizer.max_bytes
        while self._calls and nbytes < max_bytes and len(rows) < chunk_sizer.MAX_ROWS:
            call = self._calls[0]
            if call.cells is None or call.piece is not head.piece:
                break
            rows.append(call.cells)
            indexes.append(call.index)
            nbytes += self._calls.popleft().nbytes
        self._waiting_bytes -= nbytes
        self._stage.workers.sizer.row_bytes = nbytes // len(rows) + head.piece.nbytes // len(
            head.piece
        )
        self._add_callers()
        in_turn = self._keeps_order is None or len(rows) == 1
        source = head.piece[slice(head.index, indexes[-1] + 1) if in_turn else np.array(indexes)]
        columns = (stack_if_alike(list(cells)) for cells in zip(*rows, strict=True))
        return self._outputs.chunk(source, dict(zip(self._outputs.made, columns, strict=True)))

    def _watched(self) -> _Call:
        """The call that holds up the loop or, failing one, the output. IndexError if none does."""
        calls = [*list(self._calls), *list(self._unplaced)]
        calls = [call for call in calls if call.coroutine and not call.is_standing_by]
        running = [call for call in calls if getattr(call.coroutine, "cr_running", False)]
        return (running or calls)[0]

    def _find_watched(self, ahead: int) -> tuple[int, Origin]:
        return self._watched().whereabouts(ahead)

    def _stack_of_watched(self) -> Stack:
        return stack_of_coroutine(self._watched().coroutine, self._loop_thread)
