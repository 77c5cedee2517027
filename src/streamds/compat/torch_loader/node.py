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


class Position(NamedTuple):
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

    def for_next_epoch(self) -> "Position":
        """For a dataset that outlives the epoch, and so keeps its state."""
        snapshot = self.snapshot or {}
        return Position(
            snapshot={"dataset": snapshot["dataset"]} if "dataset" in snapshot else None
        )


class Task(NamedTuple):
    """A batch to make: its number in the epoch, and what the sampler gave for it."""

    number: int
    index: Any = None


class Fetched(NamedTuple):
    """What came of a task.

    Attributes:
        position: None if the worker could not start or kept dying, and so got no further.
        is_end: Whether the worker has no more batches.
        is_late: Whether this says only that the consumer has waited too long.
    """

    worker: int
    number: int
    position: Position | None
    error: BaseException | None = None
    is_end: bool = False
    is_late: bool = False


class Workers(Protocol):
    def fetch(
        self, stage: Stage, worker: int, task: Task, position: Position
    ) -> tuple[Any, Fetched]:
        """A batch, from a worker that has come as far as `position`. It blocks."""

    def finish(self, worker: int) -> None:
        """The worker has no more to do in this epoch."""


class Work(RunState):
    """One epoch's tasks. The consumer's thread adds them, as it draws from the sampler.

    Args:
        first: The worker whose turn it is, or None to pass batches on as they are finished.

    Attributes:
        positions: Each worker's latest, which is ahead of what the consumer has had.
        asked_at: Since when the consumer has been waiting, if it is.
    """

    def __init__(
        self,
        workers: Workers,
        positions: list[Position],
        first: int | None,
        timeout: float,
        *,
        is_iterable: bool,
    ) -> None:
        self.is_iterable = is_iterable
        self.workers, self.positions, self.first, self.timeout = workers, positions, first, timeout
        self.asked_at: float | None = None
        self._tasks: list[deque[Task | None]] = [deque() for _ in positions]
        self._waiting: dict[int, asyncio.Future[None]] = {}

    def add(self, worker: int, task: Task | None) -> None:
        """None tells the worker that there are no more."""
        self._tasks[worker].append(task)
        if (waiting := self._waiting.pop(worker, None)) is not None:
            resolve_from_any_thread(waiting)

    def put_back(self, worker: int, task: Task | None) -> None:
        self._tasks[worker].appendleft(task)

    def take_task(self, worker: int) -> Task | None:
        return self._tasks[worker].popleft()

    async def next_task(self, worker: int) -> Task | None:
        while not self._tasks[worker]:
            self._waiting[worker] = waiting = asyncio.get_running_loop().create_future()
            if not self._tasks[worker]:  # The consumer may not have seen that future.
                await waiting
        return self.take_task(worker)


class _Unmeasured(AsIs):
    """The tasks bound how many batches there are, so no queue needs their size."""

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
        count, shared = len(work.positions), asyncio.Queue[tuple[Any, Fetched]]()
        queues = [shared if work.first is None else asyncio.Queue() for _ in range(count)]
        tasks = [
            current.spawn(_serve(current, work, n, queues[n].put_nowait)) for n in range(count)
        ]
        turns = deque(range(count))
        turns.rotate(-(work.first or 0))
        numbers = itertools.count()
        while turns:
            try:
                async with asyncio.timeout(_time_left(work) if work.timeout else None):
                    batch, fetched = await queues[turns[0]].get()
            except TimeoutError:
                if _time_left(work) <= 0:
                    work.asked_at = None
                    yield _chunk(next(numbers), None, Fetched(turns[0], -1, None, is_late=True))
                continue
            if fetched.is_end:
                turns.remove(fetched.worker)
                continue
            turns.rotate(-1)
            yield _chunk(next(numbers), batch, fetched)
            del batch, fetched
        await asyncio.gather(*tasks)


async def _serve(
    current: Pass, work: Work, worker: int, put: Callable[[tuple[Any, Fetched]], None]
) -> None:
    stage = current.stage
    while (
        not work.positions[worker].has_ended and (task := await work.next_task(worker)) is not None
    ):
        batch, fetched = await _fetch(stage, work, worker, task)
        work.positions[worker] = fetched.position or work.positions[worker]
        if not fetched.is_end:
            put((batch, fetched))
        if fetched.position is None and work.is_iterable:
            break  # Each further try would be at the same batch.
        del batch, fetched
    put((None, Fetched(worker, -1, None, is_end=True)))
    work.workers.finish(worker)


async def _fetch(stage: Stage, work: Work, worker: int, task: Task) -> tuple[Any, Fetched]:
    position = work.positions[worker]
    outcome = await stage.workers.submit(
        lambda: work.workers.fetch(stage, worker, task, position),
        lambda: None,
        lambda ahead: (task.number, Origin()),
    )
    if outcome.error is not None:
        return None, Fetched(worker, task.number, None, outcome.error)
    return outcome.value


def _time_left(work: Work) -> float:
    asked_at = work.asked_at
    return work.timeout - (0 if asked_at is None else time.monotonic() - asked_at)


def _chunk(number: int, batch: Any, fetched: Fetched) -> Chunk:
    # Behind a call, a device does not look into it. And once raised, its error holds the iterator.
    cells = {"batch": [_Unmeasured(batch)], "fetched": [_Unmeasured([fetched].pop)]}
    return Chunk.starting_at(number, cells)
