"""What each op did, for whoever wants to know why a pipeline is slow."""

import operator
import sys
import threading
import time
import types
from collections import Counter, deque
from collections.abc import Coroutine, Generator, Mapping
from typing import Any, NamedTuple, Self, TypeVar

_Result = TypeVar("_Result")

_MOST_SPANS = 4096

if sys.platform == "linux":
    import resource

    def _system_time() -> float:
        return resource.getrusage(resource.RUSAGE_THREAD).ru_stime
else:

    def _system_time() -> float:
        return 0.0  # There is no such figure for one thread, so all of it counts as user time.


class Cost(NamedTuple):
    """Seconds on the clock, of this thread's CPU, and of the kernel's part of that."""

    seconds: float
    cpu: float = 0.0
    system: float = 0.0

    @classmethod
    def now(cls) -> Self:
        return cls(time.perf_counter(), time.thread_time(), _system_time())

    @classmethod
    def clock_only(cls) -> Self:
        return cls(time.perf_counter())

    def since(self, earlier: Self) -> Self:
        return type(self)(*map(operator.sub, self, earlier))

    def until_now(self) -> Self:
        return self.now().since(self)


class OpStatistics(NamedTuple):
    """Totals since the run began. Times are in seconds.

    Attributes:
        busy: Time with work under way.
        starved: Time with nothing to do for lack of input. High means a slow op upstream.
        blocked: Time with nothing to do for lack of room. High means a slow op downstream.
        awaited: Time that the next op had room for more, and found this op's queue empty.
        work: Time summed over workers. Divided by `busy`, it is the parallelism achieved.
        cpu: CPU time. Far below `work` means waiting, on I/O, the GIL or a free core.
        system: The kernel's part of `cpu`.
        on_loop: Time that it held the event loop, counted only while it is watched.
        lent: Time that its workers spent reading files for a source. It is not in `work`.
        borrowed: The part of `work` that another op's workers did.
    """

    rows: int
    busy: float
    starved: float
    blocked: float
    awaited: float
    work: float
    cpu: float
    system: float
    on_loop: float
    lent: float
    borrowed: float

    def since(self, earlier: "OpStatistics") -> "OpStatistics":
        return OpStatistics._make(map(operator.sub, self, earlier))

    def plus(self, more: "OpStatistics") -> "OpStatistics":
        return OpStatistics._make(map(operator.add, self, more))


class Span(NamedTuple):
    """One job on one thread, on the clock of ``time.perf_counter``."""

    thread: str
    began: float
    seconds: float


class Activity:
    """A context manager that counts how many things of one kind an op is doing."""

    def __init__(self, counters: "OpCounters") -> None:
        self._counters = counters
        self.count = 0

    def begin(self) -> None:
        self._counters.settle()
        self.count += 1

    def end(self, *_: object) -> None:
        self._counters.settle()
        self.count -= 1

    __enter__ = begin
    __exit__ = end


class OpCounters:
    """Divides the time that an op is open into busy, starved and blocked, and sums its work.

    Attributes:
        watchers: While above 0, it also keeps what costs more to measure: time on the loop, time
            per function, and the latest jobs.
    """

    def __init__(self) -> None:
        self.open = Activity(self)
        self.working = Activity(self)
        self.paused = Activity(self)  # Within its work, as a piped stage is for lack of input.
        self.awaiting_input = Activity(self)
        self.awaiting_room = Activity(self)
        self.awaited = Activity(self)
        self.rows = 0
        self.hits = self.misses = 0  # A cache's.
        self.part_rows: Counter[int] = Counter()  # A mix's.
        self.starts, self.start_seconds = 0, 0.0  # Of worker processes.
        self.paced_seconds = 0.0  # That calls have waited for a rate limit or a server's pause.
        self.watchers = 0
        self.spans: deque[Span] = deque(maxlen=_MOST_SPANS)
        self._seconds = dict.fromkeys(OpStatistics._fields[1:], 0.0)
        self._step_seconds: Counter[str] = Counter()
        self._since = time.perf_counter()
        self._lock = threading.RLock()

    def settle(self) -> None:
        with self._lock:
            now = time.perf_counter()
            if self.open.count:
                self._seconds[self._state()] += now - self._since
            if self.awaited.count:
                self._seconds["awaited"] += now - self._since
            self._since = now

    def charge(self, cost: Cost, *, sign: int = 1, kind: str = "work") -> None:
        """Add a worker's time. Safe from any thread, as the methods below are."""
        with self._lock:
            self._seconds[kind] += sign * cost.seconds
            self._seconds["cpu"] += sign * cost.cpu
            self._seconds["system"] += sign * cost.system

    def lend(self, borrower: "OpCounters", cost: Cost) -> None:
        """Move time that one of this op's workers spent for another op onto that op."""
        self.charge(cost, sign=-1)
        self.charge(Cost(cost.seconds), kind="lent")
        borrower.charge(cost)
        borrower.charge(Cost(cost.seconds), kind="borrowed")

    def count_part(self, part: int, rows: int) -> None:
        with self._lock:
            self.part_rows[part] += rows

    def count_lookups(self, rows: int, *, are_hits: bool) -> None:
        with self._lock:
            self.hits += rows * are_hits
            self.misses += rows * (not are_hits)

    def count_start(self, seconds: float) -> None:
        with self._lock:
            self.starts += 1
            self.start_seconds += seconds

    def charge_steps(self, seconds: Mapping[str, float]) -> None:
        with self._lock:
            self._step_seconds.update(seconds)

    def step_seconds(self) -> dict[str, float]:
        """The time in each of the op's functions, where it has several."""
        with self._lock:
            return dict(self._step_seconds)

    def statistics(self) -> OpStatistics:
        with self._lock:
            self.settle()
            return OpStatistics(self.rows, **self._seconds)

    @types.coroutine
    def timing(self, work: Coroutine[Any, Any, _Result]) -> Generator[Any, Any, _Result]:
        """Await `work`, counting each stretch for which it holds the loop."""
        resume, value = work.send, None
        while True:
            began = Cost.now() if self.watchers else None
            try:
                awaited = resume(value)
            except StopIteration as finished:
                return finished.value
            finally:
                value = None  # It may be an exception, whose traceback would refer back to here.
                if began is not None:
                    self.charge(began.until_now(), kind="on_loop")
            try:
                resume, value = work.send, (yield awaited)
            except BaseException as thrown:
                resume, value = work.throw, thrown

    def _state(self) -> str:
        if self.working.count <= self.paused.count:
            if self.awaiting_room.count:
                return "blocked"
            if self.awaiting_input.count:
                return "starved"
        return "busy"
