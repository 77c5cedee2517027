"""The Stage: one Node within one run, and everything the engine offers to it."""

import asyncio
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from streamds.core.chunk import Chunk, Origin
from streamds.core.error_policy import BadRow
from streamds.core.failures import Failed, failure_of
from streamds.core.recycling import Recycler
from streamds.core.settings import Settings
from streamds.core.stacks import Stack
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.request import Request
from streamds.runtime.cancellation import cancel_and_wait, error_of
from streamds.runtime.chunk_sizer import ChunkSizer
from streamds.runtime.counters import OpCounters
from streamds.runtime.pass_log import Notes
from streamds.runtime.queues import Gauge, TracedQueue
from streamds.runtime.stage_info import StageInfo, StageKeys
from streamds.runtime.threads import RowFinder, Underway, Workers

_Result = TypeVar("_Result")

_LIGHT_BYTES = 512 * 1024
_MOST_BAD_ROWS_LISTED = 100_000


class WorkerPool(Protocol):
    """Workers outside this process, which a stage keeps from one pass to the next."""

    def refresh(self) -> None:
        """The consumer has begun another epoch, and may have changed its objects before that."""

    def linger(self) -> None:
        """The run is complete, and the next iterator may have them if it comes soon."""

    def close(self, *, even_lingering: bool) -> None:
        """End them. It takes no lock, so a finalizer may call it."""


class Stage:
    """Runs a node's passes, one at a time, and cleans up whatever each pass started."""

    def __init__(
        self, node: Node, inputs: list["Stage"], place: StageInfo, settings: Settings, memory: int
    ) -> None:
        self.node = node
        self.inputs = inputs
        self.info = place
        self.keys = StageKeys(place, node.size_follows_content)
        self.settings = settings
        self.state = node.run_state()
        self.columns: Names = ()
        self.guest: Stage | None = None  # A graph made while running, as flat_map does.
        self.executor = node.executor_kind(settings)
        self.pool: WorkerPool | None = None
        self.error_policy = node.error_policy(settings)
        self.on_bad_row: Callable[[Failed], None] | None = None
        self.bad_rows: deque[BadRow] = deque(maxlen=_MOST_BAD_ROWS_LISTED)
        self.notes = Notes()
        self.counters = OpCounters()
        # Half of a stage's memory is for its queue, and half for the chunks being worked on.
        self.gauge = Gauge(*node.queue_limits(settings, memory // 2))
        self.work_bytes = memory // 2
        self.workers = Workers(f"{node.name}{place.id}", node.threads(settings), self.counters)
        self.calls = node.most_calls(settings)
        self.sizer = ChunkSizer(self._chunk_bytes())
        self.recyclers: defaultdict[str, Recycler] = defaultdict(Recycler)  # By column.
        self._host = self  # The stage whose task this one runs in.
        self._tasks: set[asyncio.Task[Any]] = set()
        self._readers: list[Chunks] = []
        self._warned: dict[str, object] = {}

    def __str__(self) -> str:
        return f"{self.node.name}(id={self.info.id})"

    @property
    def concurrency(self) -> int:
        """Its async calls in flight if it makes any, or else its threads."""
        return self.calls or self.workers.limit

    @concurrency.setter
    def concurrency(self, count: int) -> None:
        if self.calls is None:
            self.workers.resize(count)
            self.sizer.limit_bytes(self._chunk_bytes())
        else:
            self.calls = count

    @property
    def is_tuned(self) -> bool:
        return self.node.is_tunable and self.settings.workers is None and self.executor == "thread"

    def _chunk_bytes(self) -> int:
        return self.work_bytes // (2 * self.workers.limit + 1)

    # What a node may use.

    def read(self, request: Request, index: int = 0) -> Chunks:
        """One pass over an input. It is closed when this stage's own pass ends, at the latest."""
        return self.read_from(self.inputs[index], request)

    def read_from(self, source: "Stage", request: Request) -> Chunks:
        if request.one_lap and not self.node.endless:
            request = replace(request, one_lap=False)  # This op ends any repeat below it.
        if source.node.inline:
            source._host = self._host
            return self.closing(source.produce(request))
        return self.closing(self._read_through_queue(source, request))

    def closing(self, chunks: Chunks) -> Chunks:
        """Have a generator closed when this pass ends."""
        self._readers = [each for each in self._readers if not _finished(each)]
        self._readers.append(chunks)
        return chunks

    def spawn(self, work: Coroutine[Any, Any, _Result]) -> asyncio.Task[_Result]:
        """Start a task that is cancelled when this pass ends."""
        task = asyncio.create_task(work, name=f"streamds-{self}")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def spawn_feeder(
        self, work: Coroutine[Any, Any, None], ended: asyncio.Event
    ) -> asyncio.Task[None]:
        """Start a task whose error is to be raised only after the rows that it has fed."""

        def tell(task: asyncio.Task[None]) -> None:
            error_of(task)  # Marks it as seen, for when the pass ends before its turn.
            ended.set()

        feeder = self.spawn(work)
        feeder.add_done_callback(tell)
        return feeder

    async def call(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Do blocking or heavy work on one of this stage's threads."""
        return (await self.workers.submit(lambda: function(*arguments))).unwrap()

    async def compute(
        self, nbytes: int, function: Callable[..., _Result], *arguments: Any
    ) -> _Result:
        """Do our own work on `nbytes` of rows: on a thread, unless a hand-off costs more."""
        if nbytes <= _LIGHT_BYTES:
            return function(*arguments)
        return await self.call(function, *arguments)

    def failure(
        self,
        cause: BaseException,
        row: int | None = None,
        origin: Origin | None = None,
        during: str | None = None,
    ) -> Failed:
        """The exception to raise for a fault in this op, naming whatever is known about it."""
        return failure_of(self.node.name, self.info.id, cause, row, origin or Origin(), during)

    def row_failure(
        self, cause: BaseException, chunk: Chunk, index: int, during: str | None = None
    ) -> Failed:
        return self.failure(cause, *chunk.whereabouts(index), during)

    def bad_row(self, cause: BaseException, chunk: Chunk, index: int, during: str | None) -> None:
        """Raise a row's failure, unless this pass tolerates it."""
        failure = self.row_failure(cause, chunk, index, during)
        # Another op's failure, or one of the workers', is no fault of the row.
        if self.on_bad_row is None or failure is cause or not isinstance(cause, Exception):
            raise failure
        self.on_bad_row(failure)

    def warn_once(self, subject: str, message: str) -> None:
        """Safe from any thread."""
        if self._warned.setdefault(subject, mine := object()) is mine:
            try:
                warnings.warn(f"{self}: {message}", RuntimeWarning, stacklevel=1)
            except RuntimeWarning as error:  # The user has made warnings errors.
                raise self.failure(error) from None

    @contextmanager
    def watching(self, find_row: RowFinder, stack: Callable[[], Stack]) -> Iterator[None]:
        """Show the watchdog a call on the loop. It sees those on threads by itself."""
        self.workers.underway.add(call := Underway(find_row, stack))
        try:
            yield
        finally:
            self.workers.underway.discard(call)

    # What the engine uses.

    async def produce(self, request: Request) -> Chunks:
        """One pass: exactly the rows asked for, or those before a failure and then `Failed`."""
        end, note, seen = request.rows.end, self.notes.of(request), 0
        if end == 0:
            return
        self.counters.open.begin()
        try:
            chunks = self.closing(self.node.chunks(self, request))
            async for chunk in chunks:
                seen = chunk.end
                note.reached = max(note.reached, seen)
                wanted = request.rows.keep(chunk)
                if wanted is not None:
                    self.counters.rows += len(wanted)
                    yield wanted
                if end is not None and seen >= end:
                    return
            # A pass that was entered after its last row has not shown where that is.
            note.ended = note.ended or seen > request.rows.start or not request.rows.start
        except Exception as error:
            raise self.failure(error) from None
        finally:
            self.counters.open.end()
            await self._end_pass()

    async def pour(
        self, request: Request, put: Callable[[Chunk], Coroutine[Any, Any, None]]
    ) -> None:
        """Run one pass into a queue."""
        await self.counters.timing(self._pour(request, put))

    async def _pour(
        self, request: Request, put: Callable[[Chunk], Coroutine[Any, Any, None]]
    ) -> None:
        async with aclosing(self.produce(request)) as chunks:
            async for chunk in chunks:
                with self.counters.awaiting_room:
                    await put(chunk)

    def share_reports_of(self, host: "Stage") -> None:
        """For a graph that is made while running, and may be one of thousands."""
        self.bad_rows, self._warned = host.bad_rows, host._warned

    def planned(self) -> list["Stage"]:
        """As `walk`, without the graphs made while running."""
        return [self, *(stage for each in self.inputs for stage in each.planned())]

    def walk(self) -> list["Stage"]:
        """This stage and all below it, root first."""
        below = self.inputs if (guest := self.guest) is None else [*self.inputs, guest]
        return [self, *(stage for each in below for stage in each.walk())]

    async def _read_through_queue(self, source: "Stage", request: Request) -> Chunks:
        queue = TracedQueue(source.gauge)
        task = self.spawn(source.pour(request, queue.put))
        task.add_done_callback(lambda task: queue.finish(error_of(task)))
        try:
            while True:
                with self._host.counters.awaiting_input, source.counters.awaited:
                    chunk = await queue.get()
                if chunk is None:
                    return
                yield chunk
        finally:
            await cancel_and_wait([task])

    async def _end_pass(self) -> None:
        readers, self._readers = self._readers, []
        async with AsyncExitStack() as stack:
            for reader in reversed(readers):
                stack.push_async_callback(_close, reader)
            # Tasks end first: a generator cannot be closed while one of them is driving it.
            stack.push_async_callback(cancel_and_wait, list(self._tasks))


async def tell_nodes(root: Stage, request: Request, *, ended: bool) -> None:
    """Tell the nodes of a graph, sources first, that an epoch begins or has ended."""
    for stage in () if request.is_query else reversed(root.planned()):
        try:
            await (stage.node.epoch_ends if ended else stage.node.epoch_begins)(stage, request)
        except Exception as error:
            raise stage.failure(error) from None


def _finished(chunks: Chunks) -> bool:
    return chunks.ag_frame is None  # type: ignore[attr-defined]


async def _close(chunks: Chunks) -> None:
    if not chunks.ag_running:  # type: ignore[attr-defined]
        await chunks.aclose()
