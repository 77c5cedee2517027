"""A stage's workers: how many there are, how much they may hold, and their threads.

Those are daemons: the standard executors join theirs at exit, and Ctrl-C would then hang.
"""

import asyncio
import contextvars
import functools
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from streamds.core.chunk import Origin
from streamds.core.recycling import Recycler
from streamds.core.stacks import Stack, stack_of_thread
from streamds.graph.parts import WorkerSpec
from streamds.runtime.cancellation import resolve_from_any_thread
from streamds.runtime.chunk_sizer import ChunkSizer
from streamds.runtime.counters import Cost, OpCounters, Span

_Result = TypeVar("_Result")


class Outcome(NamedTuple):
    """How a job ended. Errors travel as data, so an abandoned job has nothing to report."""

    value: Any
    error: BaseException | None
    seconds: float
    cpu: float = 0.0

    def unwrap(self) -> Any:
        if isinstance(self.error, Exception):
            raise self.error
        if self.error is not None:  # Such as SystemExit, which would stop the whole loop.
            raise RuntimeError(f"a worker raised {self.error!r}") from self.error
        return self.value


RowFinder: TypeAlias = Callable[[int], tuple[int | None, Origin]]
"""Gives the position and origin of the row so many after the one in hand."""


def _no_row(ahead: int) -> tuple[None, Origin]:
    return None, Origin()


@dataclass(eq=False)
class Underway:
    """A call that has not returned, for the watchdog to look at from its own thread.

    Attributes:
        ahead: How many rows further a worker elsewhere has come, or None if that cannot be seen.
    """

    find_row: RowFinder
    stack: Callable[[], Stack]
    ahead: Callable[[], int] | None = lambda: 0

    @property
    def knows_row(self) -> bool:
        return self.ahead is not None

    def row(self) -> tuple[int | None, Origin]:
        return self.find_row(0 if (ahead := self.ahead) is None else ahead())


class _Job(NamedTuple):
    function: Callable[[], Any]
    interrupt: Callable[[], None] | None
    find_row: RowFinder
    done: asyncio.Future[Outcome]


_this_worker = threading.local()


def charge_other_op(counters: OpCounters, cost: Cost) -> None:
    """Move time that this worker spent for another op onto that op's counters."""
    _this_worker.counters.lend(counters, cost)


@contextmanager
def working_through(
    ahead: Callable[[], int] | None = None, stack: Callable[[], Stack] = list
) -> Iterator[None]:
    """Have the watchdog look at the worker that this thread is waiting for. See `Underway`."""
    # Nobody watches a thread of an Executor's or of Ray's.
    call: Underway = getattr(_this_worker, "underway", None) or Underway(_no_row, list)
    own, (call.ahead, call.stack) = (call.ahead, call.stack), (ahead, stack)
    try:
        yield
    finally:
        call.ahead, call.stack = own


class WorkerPool(Protocol):
    """Workers outside this process, which a stage keeps from one pass to the next."""

    spent: Cost
    """By the workers alone, without travel and queueing."""

    def refresh(self) -> None:
        """The consumer has begun another epoch, and may have changed its objects before that."""

    def linger(self) -> None:
        """The run is complete, and the next iterator may have them if it comes soon."""

    def close(self, *, even_lingering: bool) -> None:
        """End them. It takes no lock, so a finalizer may call it."""


class Threads:
    """Up to `limit` threads, started as needed, that take jobs in the order given.

    The parts of a concat, and the subpipelines of a flat_map, have theirs in common.
    """

    def __init__(self, name: str, limit: int) -> None:
        self.limit = limit
        self.started: list[threading.Thread] = []
        self.unfinished = 0
        self._name = name
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._serving = 0

    def run(self, job: Callable[[], None]) -> None:
        self.unfinished += 1
        if self._serving < min(self.limit, self.unfinished):
            thread = threading.Thread(
                # One context for the thread's life, since a generator's spans many jobs.
                target=contextvars.copy_context().run,
                args=[_serve, self._jobs],
                name=f"streamds-{self._name}-{self._serving}",
                daemon=True,
            )
            thread.start()
            self._serving += 1
            self.started = [*(each for each in self.started if each.is_alive()), thread]
        self._jobs.put(job)

    def resize(self, limit: int) -> None:
        self.limit = limit
        if self._serving > limit:
            self.renew()

    def renew(self) -> None:
        """End the threads once they are idle. Later jobs start new ones."""
        self.close()
        self._jobs, self._serving = queue.SimpleQueue(), 0

    def close(self) -> None:
        """Let each thread end after the jobs so far. Safe from any thread, and never waits."""
        self._jobs.put(None)


def _serve(jobs: queue.SimpleQueue[Callable[[], None] | None]) -> None:
    while (job := jobs.get()) is not None:
        job()
        del job  # An idle thread should not keep the last job's rows alive.
    jobs.put(None)  # Passes the word on to the next thread.


class Workers:
    """Runs one stage's jobs on its threads, and counts them.

    Attributes:
        windows: The work in progress of each of its passes, oldest first. The next epoch's takes
            only the places that the one before leaves free.
        calls, executor: As in `spec`, but tuned, or fallen back on a thread.
        memory: The bytes that the chunks being worked on may take.
        recyclers: The memory of batches that are no longer in use, by column.
    """

    def __init__(
        self, spec: WorkerSpec, threads: Threads, memory: int, counters: OpCounters
    ) -> None:
        self.spec = spec
        self.threads = threads
        self.calls, self.executor = spec.calls, spec.executor
        self.windows: list[Any] = []
        self.memory = memory
        self.sizer = ChunkSizer(self._chunk_bytes())
        self.recyclers: defaultdict[str, Recycler] = defaultdict(Recycler)
        self.pool: WorkerPool | None = None
        self.underway: set[Underway] = set()
        self._counters = counters
        self._unfinished: dict[asyncio.Future[Outcome], _Job] = {}
        self.closed = False

    def submit(
        self,
        function: Callable[[], Any],
        interrupt: Callable[[], None] | None = None,
        find_row: RowFinder = _no_row,
    ) -> asyncio.Future[Outcome]:
        """Queue a job. One with an `interrupt` is told to stop, or never starts, on closing."""
        done: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        job = self._unfinished[done] = _Job(function, interrupt, find_row, done)
        self._counters.working.begin()
        done.add_done_callback(self._forget)
        self.threads.run(functools.partial(self._run, job))
        return done

    async def call(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Do blocking or heavy work on one of the threads."""
        return (await self.submit(lambda: function(*arguments))).unwrap()

    @contextmanager
    def watching(self, find_row: RowFinder, stack: Callable[[], Stack]) -> Iterator[None]:
        """Show the watchdog a call on the loop. It sees those on threads by itself."""
        self.underway.add(call := Underway(find_row, stack))
        try:
            yield
        finally:
            self.underway.discard(call)

    @property
    def concurrency(self) -> int:
        """The async calls in flight if the op makes any, or else the threads."""
        return self.calls or self.threads.limit

    @concurrency.setter
    def concurrency(self, count: int) -> None:
        if self.calls is not None:
            self.calls = count
            return
        self.threads.resize(count)
        self.sizer.limit_bytes(self._chunk_bytes())

    def close(self) -> None:
        """Have each job end after the row in hand. Safe from any thread, and never waits."""
        self.closed = True
        self.recyclers.clear()
        for job in list(self._unfinished.values()):
            if job.interrupt is not None:
                job.interrupt()

    def _chunk_bytes(self) -> int:
        """Room for a job on each thread, and half as many waiting."""
        return self.memory // max(3 * self.threads.limit // 2, 3)

    def _forget(self, done: asyncio.Future[Outcome]) -> None:
        del self._unfinished[done]
        self.threads.unfinished -= 1
        self._counters.working.end()

    def _run(self, job: _Job) -> None:
        if job.interrupt is not None and (self.closed or job.done.cancelled()):
            return
        _this_worker.counters = self._counters
        value = error = None
        stack = functools.partial(stack_of_thread, threading.get_ident())
        _this_worker.underway = Underway(job.find_row, stack)
        self.underway.add(_this_worker.underway)
        began = Cost.now()
        try:
            value = job.function()
        except BaseException as caught:
            error = caught
        self.underway.discard(_this_worker.underway)
        del _this_worker.underway
        cost = began.until_now()
        outcome = Outcome(value, error, cost.seconds, cost.cpu)
        self._counters.charge(cost)
        if self._counters.watchers:
            name = threading.current_thread().name
            self._counters.spans.append(Span(name, began.seconds, cost.seconds))
        resolve_from_any_thread(job.done, outcome)
        del job, outcome, error  # An error's traceback has this frame, and would keep itself alive.


def join_all(threads: Iterable[threading.Thread], seconds: float) -> None:
    """Wait for threads to end, for at most `seconds` in all."""
    deadline = time.monotonic() + seconds
    for thread in threads:
        if thread is not threading.current_thread():
            thread.join(max(deadline - time.monotonic(), 0))
