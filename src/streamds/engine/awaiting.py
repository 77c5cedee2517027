"""Many async calls in flight, delivered in order."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from streamds.core.cells import Cell, cell_bytes, to_cell
from streamds.core.chunk import Chunk, Origin
from streamds.core.columns import stack_if_alike
from streamds.core.randomness import RowRandom, row_in_hand
from streamds.core.stacks import Stack, stack_of_coroutine
from streamds.engine import sizing
from streamds.engine.counters import Cost
from streamds.engine.node import Chunks, Names
from streamds.engine.ordered import unwrap_step
from streamds.engine.request import Request
from streamds.engine.row_buffer import split_row
from streamds.engine.stage import Stage, error_of
from streamds.engine.tasks import is_interruption

# Finished rows may wait behind a slow one, up to this many per call in flight. With none, one
# slow reply would idle every other call.
_WAITING_PER_CALL = 4


@dataclass(slots=True)
class _Call:
    piece: Chunk
    index: int
    cells: list[Cell] | None = None
    error: BaseException | None = None
    nbytes: int = 0
    coroutine: Coroutine[Any, Any, None] | None = None  # While it is in flight.


class AwaitedWork:
    """Awaits `function` once per row, ``stage.calls`` at a time. Otherwise as `OrderedWork`."""

    def __init__(
        self,
        stage: Stage,
        request: Request,
        function: Callable[..., Awaitable[Any]],
        outputs: Names,
        kept: Names = (),
        splits: tuple[type, ...] = (tuple,),
    ) -> None:
        self._stage = stage
        self._key = stage.row_key(request)
        self._function = function
        self._outputs = outputs
        self._kept = kept
        self._splits = splits
        self._calls: deque[_Call] = deque()
        self._in_flight = 0
        self._waiting_bytes = 0
        self._failed = False
        self._loop_thread = threading.get_ident()
        self._progress = asyncio.Event()
        self._room = asyncio.Event()

    def over(self, pieces: Chunks, arguments: Callable[[Chunk], Sequence[Iterable[Any]]]) -> Chunks:
        """`arguments` gives a piece's values for each of the function's parameters."""
        return self._stage.closing(self._deliver(self._stage.closing(pieces), arguments))

    async def _deliver(
        self, pieces: Chunks, arguments: Callable[[Chunk], Sequence[Iterable[Any]]]
    ) -> Chunks:
        feeder = self._stage.spawn(self._feed(pieces, arguments))
        feeder.add_done_callback(self._fed)
        with self._stage.watching(self._find_watched, self._stack_of_watched):
            while self._calls or not feeder.done():
                head = self._calls[0] if self._calls else None
                if head is not None and head.error is not None:
                    cause, step = unwrap_step(head.error)
                    self._stage.bad_row(cause, head.piece, head.index, step)
                    self._calls.popleft()
                    self._room.set()
                elif head is not None and head.cells is not None:
                    yield self._take_finished(head)
                else:
                    self._progress.clear()
                    await self._progress.wait()
        if (error := error_of(feeder)) is not None:
            raise error

    async def _feed(
        self, pieces: Chunks, arguments: Callable[[Chunk], Sequence[Iterable[Any]]]
    ) -> None:
        async for piece in pieces:
            for index, row in enumerate(zip(*arguments(piece), strict=True)):
                while not self._has_room():
                    self._room.clear()
                    await self._room.wait()
                call = _Call(piece, index)
                self._calls.append(call)
                self._in_flight += 1
                call.coroutine = self._await(call, row)
                self._stage.spawn(call.coroutine)

    def _watched(self) -> _Call:
        """The call that holds up the loop or, failing one, the output. IndexError if none does."""
        calls = [call for call in list(self._calls) if call.coroutine is not None]
        running = [call for call in calls if getattr(call.coroutine, "cr_running", False)]
        return (running or calls)[0]

    def _find_watched(self, ahead: int) -> tuple[int, Origin]:
        call = self._watched()
        return call.piece.place(call.index)

    def _stack_of_watched(self) -> Stack:
        return stack_of_coroutine(self._watched().coroutine, self._loop_thread)

    def _fed(self, feeder: asyncio.Task[None]) -> None:
        error_of(feeder)  # Marks it as seen, for when the pass ends before its turn.
        self._progress.set()

    def _has_room(self) -> bool:
        return (
            not self._failed
            and self._in_flight < self._stage.concurrency
            and len(self._calls) < self._stage.concurrency * _WAITING_PER_CALL
            and self._waiting_bytes <= self._stage.work_bytes
        )

    async def _await(self, call: _Call, row: tuple[Any, ...]) -> None:
        row_in_hand.set(RowRandom(self._key, lambda: int(call.piece.positions[call.index])))
        counters, began = self._stage.counters, time.perf_counter()
        try:
            with counters.working:
                result = await (
                    counters.timing(self._call(row)) if counters.watchers else self._function(*row)
                )
            call.cells = [to_cell(v) for v in split_row(result, self._outputs, self._splits)]
            call.nbytes = sum(map(cell_bytes, call.cells))
            self._waiting_bytes += call.nbytes
        except BaseException as error:
            call.error, self._failed = error, self._stage.tolerance is None
            if is_interruption(error):
                raise
        finally:
            counters.charge(Cost(time.perf_counter() - began))
            self._in_flight -= 1
            call.coroutine = None
            self._room.set()
            if self._calls and call is self._calls[0]:
                self._progress.set()

    async def _call(self, row: tuple[Any, ...]) -> Any:
        return await self._function(*row)

    def _take_finished(self, head: _Call) -> Chunk:
        rows: list[list[Cell]] = []
        nbytes, max_bytes = 0, self._stage.sizer.max_bytes
        while self._calls and nbytes < max_bytes and len(rows) < sizing.MAX_ROWS:
            call = self._calls[0]
            if call.cells is None or call.piece is not head.piece:
                break
            rows.append(call.cells)
            nbytes += self._calls.popleft().nbytes
        self._waiting_bytes -= nbytes
        self._stage.sizer.row_bytes = nbytes // len(rows) + head.piece.nbytes // len(head.piece)
        self._room.set()
        source = head.piece[head.index : head.index + len(rows)]
        columns = {name: source.columns[name] for name in self._kept}
        for name, cells in zip(self._outputs, zip(*rows, strict=True), strict=True):
            columns[name] = stack_if_alike(list(cells))
        return source.with_columns(columns)
