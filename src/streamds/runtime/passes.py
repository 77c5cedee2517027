"""The Pass: one reading of a stage's rows, and everything that the engine offers to an op."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from typing import Any, TypeVar

from streamds.core.chunk import Chunk
from streamds.core.failures import Failed, is_fault_of_row
from streamds.graph.facts import is_endless
from streamds.graph.node import Chunks
from streamds.graph.request import Hints, Request
from streamds.graph.restart_points import PassKey, RestartPoint
from streamds.graph.row_maps import OneToOne, Range, Size
from streamds.graph.selection import Selection
from streamds.runtime.bad_rows import BadRows
from streamds.runtime.cancellation import cancel_and_wait, error_of
from streamds.runtime.counters import Activity
from streamds.runtime.overlap import Turns
from streamds.runtime.pass_log import PassLog
from streamds.runtime.queues import TracedQueue
from streamds.runtime.stage import Stage

_Result = TypeVar("_Result")

_LIGHT_BYTES = 512 * 1024


class Pass:
    """One request to one stage. It owns the tasks and generators that it starts, and ends them.

    Args:
        turns: Those of its epoch, if epochs overlap.
        host: The pass in whose task an inline op runs.

    Attributes:
        start: The restart point that the op must begin from, or None for the top.
        place_of: Gives an input row its position among the op's own, which is the same one
            unless the op sets this.
    """

    def __init__(
        self,
        stage: Stage,
        request: Request,
        log: PassLog,
        turns: Turns | None = None,
        host: "Pass | None" = None,
    ) -> None:
        self.stage = stage
        self.request = request
        self.log = log
        self.start: RestartPoint | None = None
        self.place_of: Callable[[int], int] = int
        self._turns = turns
        self._host = host
        self._bad_rows: BadRows | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._readers: list[Chunks] = []

    # What an op may use.

    @property
    def rows(self) -> Selection:
        """The rows that the op must yield."""
        return self.request.rows

    @property
    def row_key(self) -> int:
        """The key of the rows' random draws."""
        return self.stage.info.row_key(self.request)

    @property
    def survives_bad_rows(self) -> bool:
        return self.stage.error_policy is not None or self.request.is_service

    @property
    def has_fixed_order(self) -> bool:
        """Whether its rows must be the same in every run, whatever the timing."""
        return self.stage.info.has_fixed_order or self.request.frozen is not None

    @property
    def awaiting_input(self) -> Activity:
        """Hold it to count a wait as its task's time with nothing to do."""
        return (self._host or self).stage.counters.awaiting_input

    def read(
        self, hints: Hints | None = None, rows: Selection | None = None, index: int = 0
    ) -> Chunks:
        """Rows of an input: by default those that the `start` or the row map calls for, or all."""
        if rows is None and self.start is not None:
            rows = Selection(self.start.inputs[index], sorted(self.start.held))
        rows = rows or self.stage.info.row_map.inputs_for(self.rows) or Selection()
        return self.read_from(self.stage.inputs[index], self.request.of(rows, hints), (index, 0))

    def read_from(self, source: Stage, request: Request, key: PassKey) -> Chunks:
        """A pass over another stage. It is closed when this pass ends, at the latest."""
        if request.one_lap and not is_endless(self.stage.node):
            request = replace(request, one_lap=False)  # This op ends any repeat below it.
        host = (self._host or self) if source.node.inline else None
        below = Pass(source, request, self.log.of(key), self._turns, host)
        chunks = self.closing(below.produce() if host else self._read_through_queue(below))
        is_named = source.columns and self.stage.columns
        return chunks if is_named else self.closing(self._naming_columns(chunks))

    def once_named(self, pieces: Chunks, then: Callable[[Chunks], Chunks]) -> Chunks:
        """``then(pieces)``, put off until the input's columns are known, as its first row tells."""

        async def rest(first: list[Chunk]) -> Chunks:
            yield first.pop()
            async for chunk in pieces:
                yield chunk
                del chunk

        async def later() -> Chunks:
            if first := [chunk for chunk in [await anext(pieces, None)] if chunk is not None]:
                async for chunk in self.closing(then(self.closing(rest(first)))):
                    yield chunk
                    del chunk

        return then(pieces) if self.stage.columns else self.closing(later())

    def note(self, point: RestartPoint) -> None:
        """Say where the op could start again. Safe from any thread."""
        first = self.rows.first
        if point.sources is not None and point.output + len(point.sources) <= first:
            point = point.nearest(first)  # Nobody will start among rows that are passed over.
        self.log.note(point)

    @property
    def is_followed(self) -> bool:
        """Whether the next epoch's work will take up the workers that this pass leaves idle."""
        return self._turns is not None and self.request.is_last and not self._turns.is_last

    def release(self) -> None:
        """Say that all of the pass's work has been started, so that the next epoch's may follow."""
        if self._turns is not None and self.request.is_last:
            self._turns.release(self.stage)

    async def call(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Do blocking or heavy work on one of the stage's threads."""
        return await self.stage.workers.call(function, *arguments)

    async def compute(
        self, nbytes: int, function: Callable[..., _Result], *arguments: Any
    ) -> _Result:
        """Do our own work on `nbytes` of rows: on a thread, unless a hand-off costs more."""
        if nbytes <= _LIGHT_BYTES:
            return function(*arguments)
        return await self.call(function, *arguments)

    def closing(self, chunks: Chunks) -> Chunks:
        """Have a generator closed when this pass ends."""
        self._readers = [each for each in self._readers if not _finished(each)]
        self._readers.append(chunks)
        return chunks

    def spawn(
        self, work: Coroutine[Any, Any, None], ended: asyncio.Event | None = None
    ) -> asyncio.Task[None]:
        """Start a task that is cancelled when this pass ends. Its error is the op's to raise."""

        def forget(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if ended is not None:
                error_of(task)  # Marks it as seen, for when the pass ends before its turn.
                ended.set()

        task = asyncio.create_task(work, name=f"streamds-{self.stage}")
        self._tasks.add(task)
        task.add_done_callback(forget)
        return task

    def row_failure(
        self, cause: BaseException, chunk: Chunk, index: int, during: str | None = None
    ) -> Failed:
        """The exception to raise for a fault in one of a chunk's rows."""
        return self.stage.failure(cause, *chunk.whereabouts(index), during)

    def bad_row(self, cause: BaseException, chunk: Chunk, index: int, during: str | None) -> None:
        """Raise a row's failure, unless the error policy takes it. Then leave a gap for the row."""
        failure = self.row_failure(cause, chunk, index, during)
        if not is_fault_of_row(cause):
            raise failure
        if self.request.callers is not None:
            self.place_of(int(chunk.positions[index]))
            self.request.callers.fail(failure)
        elif self._bad_rows is not None:
            self._bad_rows.accept(failure, self.place_of(int(chunk.positions[index])))
        else:
            raise failure

    # What the engine uses.

    async def produce(self) -> Chunks:
        """Exactly the rows asked for, or those before a failure and then `Failed`."""
        stage, whole = self.stage, self.request
        may_leave_gaps = stage.info.may_leave_gaps and not whole.epoch.is_format_1
        self.log.begin(stage, leaves_gaps=may_leave_gaps)
        if self._turns is not None and not stage.inputs:
            await self._turns.until_free(stage)
        *earlier, last = self._stretches()
        stage.counters.open.begin()
        try:
            for rows in [*earlier, last] if last.end != 0 else ():
                self.request = replace(whole, rows=rows, is_last=whole.is_last and rows is last)
                chunks, end, seen = self._from_op(), rows.end, 0
                while (end is None or seen < end) and (chunk := await anext(chunks, None)):
                    seen = chunk.end
                    self.log.reached = max(self.log.reached, seen)
                    if chunk := rows.keep(chunk):
                        stage.counters.rows += len(chunk)
                        yield chunk
                    del chunk  # It may be large, and the next long in coming.
                if end is None or seen < end:
                    self._note_end(rows)
                await self._end()
        except Exception as error:
            raise stage.failure(error) from None
        finally:
            stage.counters.open.end()
            await self._end()
        if self._turns is not None and whole.is_last:
            self._turns.end(stage)

    async def pour(self, put: Callable[[Chunk], Coroutine[Any, Any, None]]) -> None:
        """Produce into a queue."""
        await self.stage.counters.timing(self._pour(put))

    def _stretches(self) -> list[Selection]:
        """Rows that are far apart are reached each from its own restart point."""
        if len(self.rows.earlier) and self.log.points and self.stage.error_policy is None:
            stretches = self.log.stretches(self.rows)
            # An op below that replays would do so for each of them.
            if len(stretches) > 1 and all(s.info.row_map.can_restart for s in self.stage.walk()):
                return stretches
        return [self.rows]

    def _from_op(self) -> Chunks:
        cache = self.request.cache
        return self._run_op() if cache is None else self.closing(cache.chunks(self, self._run_op))

    def _run_op(self) -> Chunks:
        if self.stage.error_policy is not None and not self.request.is_service:
            self._bad_rows = BadRows(self.stage, self.request, self.log)
            self.request = replace(self.request, rows=self._bad_rows.needed())
        (point,) = self.log.points_before([self.rows.first])
        self.start = point and point.nearest(self.rows.first)
        chunks = self.closing(self.stage.node.chunks(self))
        return chunks if self._bad_rows is None else self.closing(self._bad_rows.mend(chunks))

    def _note_end(self, rows: Selection) -> None:
        """The op has run out of rows."""
        log, row_map = self.log, self.stage.info.row_map
        if log.bad_rows.leaves_gaps and isinstance(row_map, OneToOne | Range):
            size = row_map.size([Size(log.of((0, 0)).reached)])  # Its last rows may be missing.
            log.reached = max(log.reached, size.rows)
        # A pass that was entered after its last row, or left rows out, has not shown its end.
        is_whole = rows.has_range and rows.where is None and rows.start <= log.reached
        log.ended = log.ended or (is_whole and (rows.stop is None or log.reached < rows.stop))

    async def _naming_columns(self, chunks: Chunks) -> Chunks:
        is_first = True
        async for chunk in chunks:
            if is_first:
                self.stage.name_columns()
            yield chunk
            del chunk
            is_first = False

    async def _pour(self, put: Callable[[Chunk], Coroutine[Any, Any, None]]) -> None:
        async with aclosing(self.produce()) as chunks:
            async for chunk in chunks:
                with self.stage.counters.awaiting_room:
                    if self._turns is not None:
                        await self._turns.until_queue_is_free(self.stage)
                    await put(chunk)
                del chunk

    async def _read_through_queue(self, source: "Pass") -> Chunks:
        stage, reader = source.stage, (self._host or self).stage
        queue = TracedQueue(stage.gauge)
        task = self.spawn(source.pour(queue.put))
        task.add_done_callback(lambda task: queue.finish(error_of(task)))
        try:
            if self._turns is not None:
                await self._turns.until_free(reader)
            while True:
                with self.awaiting_input, stage.counters.awaited:
                    if not await queue.has_more():
                        return
                yield queue.take()
        finally:
            try:
                await cancel_and_wait([task])
            finally:
                queue.discard()

    async def _end(self) -> None:
        if not (self._readers or self._tasks):
            return
        readers, self._readers = self._readers, []
        async with AsyncExitStack() as stack:
            for reader in reversed(readers):
                stack.push_async_callback(_close, reader)
            # Tasks end first: a generator cannot be closed while one of them is driving it.
            stack.push_async_callback(cancel_and_wait, list(self._tasks))


async def tell_ops(root: Stage, request: Request, *, ended: bool) -> None:
    """Tell the ops of a graph, sources first, that an epoch begins or has ended."""
    for stage in () if request.is_query else reversed(root.walk()):
        hook = stage.state.end_epoch if ended else stage.state.begin_epoch
        try:
            await hook(stage, request.epoch.number)
        except Exception as error:
            raise stage.failure(error) from None


def _finished(chunks: Chunks) -> bool:
    return chunks.ag_frame is None  # type: ignore[attr-defined]


async def _close(chunks: Chunks) -> None:
    if not chunks.ag_running:  # type: ignore[attr-defined]
        await chunks.aclose()
