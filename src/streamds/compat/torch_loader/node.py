"""The op that keeps a DataLoader's workers busy, and passes their batches on."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from streamds.core.cells import AsIs
from streamds.core.chunk import Chunk, Origin
from streamds.core.settings import Settings
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.parts import RunState, WorkerSpec
from streamds.runtime.cancellation import resolve_from_any_thread
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage


class Mark(NamedTuple):
    """How far one worker has come in an epoch.

    Attributes:
        digest: Of one of the latest batches, to tell whether reading again gives the same.
        snapshot: The state of the dataset or its iterator, after `snapshot_at` batches.
    """

    batches: int = 0
    has_ended: bool = False
    digest: int | None = None
    snapshot: dict[str, Any] | None = None
    snapshot_at: int = 0


class Order(NamedTuple):
    """A batch to make: its number in the epoch, and what the sampler gave for it."""

    number: int
    index: Any = None


class Fetched(NamedTuple):
    """What came of an order. If it has no `mark`, the consumer has waited too long."""

    worker: int
    number: int
    mark: Mark | None
    error: BaseException | None = None
    is_end: bool = False


class Workers(Protocol):
    def fetch(self, stage: Stage, worker: int, order: Order, mark: Mark) -> tuple[Any, Fetched]:
        """A batch, from a worker that has come as far as `mark`. It blocks."""

    def finish(self, worker: int) -> None:
        """The worker has no more to do in this epoch."""


class Work(RunState):
    """One epoch's orders. The consumer's thread adds them, as it draws from the sampler.

    Args:
        first: The worker whose turn it is, or None to pass batches on as they are finished.

    Attributes:
        marks: Each worker's latest, which is ahead of what the consumer has had.
        asked_at: Since when the consumer has been waiting, if it is.
    """

    def __init__(
        self, workers: Workers, marks: list[Mark], first: int | None, timeout: float
    ) -> None:
        self.workers, self.marks, self.first, self.timeout = workers, marks, first, timeout
        self.asked_at: float | None = None
        self._orders: list[deque[Order | None]] = [deque() for _ in marks]
        self._waiting: dict[int, asyncio.Future[None]] = {}

    def add(self, worker: int, order: Order | None) -> None:
        """None tells the worker that there are no more."""
        self._orders[worker].append(order)
        if (waiting := self._waiting.pop(worker, None)) is not None:
            resolve_from_any_thread(waiting)

    def take_order(self, worker: int) -> Order | None:
        return self._orders[worker].popleft()

    async def next_order(self, worker: int) -> Order | None:
        while not self._orders[worker]:
            self._waiting[worker] = waiting = asyncio.get_running_loop().create_future()
            if not self._orders[worker]:  # The consumer may not have seen that future.
                await waiting
        return self.take_order(worker)


class _Unmeasured(AsIs):
    """The orders bound how many batches there are, so no queue needs their size."""

    __slots__ = ()
    nbytes = 0


class Loading(Node):
    """A loader has one for all its epochs, so that their profiles add up."""

    name = "DataLoader"
    role = "loader"
    _planned = WorkerSpec(), RunState()

    @contextmanager
    def planning(self, spec: WorkerSpec, work: Work) -> Iterator[None]:
        """For making one epoch's run, which takes these from it."""
        self._planned = spec, work
        try:
            yield
        finally:
            del self._planned

    def columns(self, inputs: list[Names]) -> Names:
        return "batch", "fetched"

    def workers(self, settings: Settings) -> WorkerSpec:
        return self._planned[0]

    def run_state(self) -> RunState:
        return self._planned[1]

    async def chunks(self, current: Pass) -> Chunks:
        work: Work = current.stage.state
        count, shared = len(work.marks), asyncio.Queue[tuple[Any, Fetched]]()
        queues = [shared if work.first is None else asyncio.Queue() for _ in range(count)]
        tasks = [
            current.spawn(_serve(current, work, n, queues[n].put_nowait)) for n in range(count)
        ]
        turns = deque(range(count))
        turns.rotate(-(work.first or 0))
        positions = itertools.count()
        while turns:
            try:
                async with asyncio.timeout(_time_left(work) if work.timeout else None):
                    batch, fetched = await queues[turns[0]].get()
            except TimeoutError:
                if _time_left(work) <= 0:
                    work.asked_at = None
                    yield _chunk(next(positions), None, Fetched(turns[0], -1, None))
                continue
            if fetched.is_end:
                turns.remove(fetched.worker)
                continue
            turns.rotate(-1)
            yield _chunk(next(positions), batch, fetched)
            del batch, fetched
        await asyncio.gather(*tasks)


async def _serve(
    current: Pass, work: Work, worker: int, put: Callable[[tuple[Any, Fetched]], None]
) -> None:
    stage = current.stage
    while not work.marks[worker].has_ended and (order := await work.next_order(worker)) is not None:
        batch, fetched = await _fetch(stage, work, worker, order)
        work.marks[worker] = fetched.mark or work.marks[worker]
        if not fetched.is_end:
            put((batch, fetched))
        del batch, fetched
    put((None, Fetched(worker, -1, None, is_end=True)))
    work.workers.finish(worker)


async def _fetch(stage: Stage, work: Work, worker: int, order: Order) -> tuple[Any, Fetched]:
    mark = work.marks[worker]
    outcome = await stage.workers.submit(
        lambda: work.workers.fetch(stage, worker, order, mark),
        lambda: None,
        lambda ahead: (order.number, Origin()),
    )
    if outcome.error is not None:
        return None, Fetched(worker, order.number, mark._replace(has_ended=True), outcome.error)
    return outcome.value


def _time_left(work: Work) -> float:
    asked_at = work.asked_at
    return work.timeout - (0 if asked_at is None else time.monotonic() - asked_at)


def _chunk(position: int, batch: Any, fetched: Fetched) -> Chunk:
    # Behind a call, a device does not look into it. And once raised, its error holds the iterator.
    cells = {"batch": [_Unmeasured(batch)], "fetched": [_Unmeasured([fetched].pop)]}
    return Chunk.starting_at(position, cells)
