"""The Pass: one reading of a stage's rows, and everything that the engine offers to an op."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from typing import Any, TypeVar

from streamds.core.chunk import Chunk
from streamds.core.failures import Failed
from streamds.graph.facts import is_endless
from streamds.graph.node import Chunks
from streamds.graph.request import Hints, Request
from streamds.graph.selection import Selection
from streamds.runtime.bad_rows import BadRows
from streamds.runtime.cancellation import cancel_and_wait, error_of
from streamds.runtime.queues import TracedQueue
from streamds.runtime.stage import Stage

_Result = TypeVar("_Result")

_LIGHT_BYTES = 512 * 1024


class Pass:
    """One request to one stage. It owns the tasks and generators that it starts, and ends them.

    Args:
        host: The pass in whose task an inline op runs.
    """

    def __init__(self, stage: Stage, request: Request, host: "Pass | None" = None) -> None:
        self.stage = stage
        self.request = request
        self.log = stage.notes.of(request)
        self._host = host
        self._bad_rows = None if stage.error_policy is None else BadRows(stage, request, self.log)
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

    def read(
        self, hints: Hints | None = None, rows: Selection | None = None, index: int = 0
    ) -> Chunks:
        """Rows of an input: by default those that the row map calls for, or else all."""
        rows = rows or self.stage.info.row_map.inputs_for(self.rows) or Selection()
        return self.read_from(self.stage.inputs[index], self.request.of(rows, hints))

    def read_from(self, source: Stage, request: Request) -> Chunks:
        """A pass over another stage. It is closed when this pass ends, at the latest."""
        if request.one_lap and not is_endless(self.stage.node):
            request = replace(request, one_lap=False)  # This op ends any repeat below it.
        if source.node.inline:
            return self.closing(Pass(source, request, self._host or self).produce())
        return self.closing(self._read_through_queue(Pass(source, request)))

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
        # Another op's failure, or one of the workers', is no fault of the row.
        if self._bad_rows is None or failure is cause or not isinstance(cause, Exception):
            raise failure
        self._bad_rows.accept(failure)

    # What the engine uses.

    async def produce(self) -> Chunks:
        """Exactly the rows asked for, or those before a failure and then `Failed`."""
        stage, rows, log = self.stage, self.rows, self.log
        end, seen = rows.end, 0
        if end == 0:
            return
        stage.counters.open.begin()
        try:
            async for chunk in self._from_op():
                seen = chunk.end
                log.reached = max(log.reached, seen)
                if (wanted := rows.keep(chunk)) is not None:
                    stage.counters.rows += len(wanted)
                    yield wanted
                if end is not None and seen >= end:
                    return
            # A pass that was entered after its last row has not shown where that is.
            log.ended = log.ended or seen > rows.start or not rows.start
        except Exception as error:
            raise stage.failure(error) from None
        finally:
            stage.counters.open.end()
            await self._end()

    async def pour(self, put: Callable[[Chunk], Coroutine[Any, Any, None]]) -> None:
        """Produce into a queue."""
        await self.stage.counters.timing(self._pour(put))

    def _from_op(self) -> Chunks:
        if self._bad_rows is None:
            return self.closing(self.stage.node.chunks(self))
        self.request = replace(self.request, rows=self._bad_rows.needed())
        return self.closing(self._bad_rows.mend(self.closing(self.stage.node.chunks(self))))

    async def _pour(self, put: Callable[[Chunk], Coroutine[Any, Any, None]]) -> None:
        async with aclosing(self.produce()) as chunks:
            async for chunk in chunks:
                with self.stage.counters.awaiting_room:
                    await put(chunk)

    async def _read_through_queue(self, source: "Pass") -> Chunks:
        queue, waiting = TracedQueue(source.stage.gauge), (self._host or self).stage
        task = self.spawn(source.pour(queue.put))
        task.add_done_callback(lambda task: queue.finish(error_of(task)))
        try:
            while True:
                with waiting.counters.awaiting_input, source.stage.counters.awaited:
                    chunk = await queue.get()
                if chunk is None:
                    return
                yield chunk
        finally:
            await cancel_and_wait([task])

    async def _end(self) -> None:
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
            await hook(stage, request)
        except Exception as error:
            raise stage.failure(error) from None


def _finished(chunks: Chunks) -> bool:
    return chunks.ag_frame is None  # type: ignore[attr-defined]


async def _close(chunks: Chunks) -> None:
    if not chunks.ag_running:  # type: ignore[attr-defined]
        await chunks.aclose()
