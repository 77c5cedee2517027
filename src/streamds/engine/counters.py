"""What each op and queue did, for whoever wants to know why a pipeline is slow."""

import threading
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class OpStatistics:
    """Totals since the run began. Times are in seconds.

    Attributes:
        busy: Time with work under way. The op that is always busy limits the pipeline.
        starved: Time with nothing to do for lack of input. High means a slow op upstream.
        blocked: Time with nothing to do for lack of room. High means a slow op downstream.
        work: Time summed over workers. Divided by `busy`, it is the parallelism achieved.
        cpu: CPU time of worker threads. Far below `work` means waiting, on I/O or the GIL.
    """

    rows: int
    chunks: int
    busy: float
    starved: float
    blocked: float
    work: float
    cpu: float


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
    """Divides the time that an op is open into busy, starved and blocked."""

    def __init__(self) -> None:
        self.open = Activity(self)
        self.working = Activity(self)
        self.awaiting_input = Activity(self)
        self.awaiting_room = Activity(self)
        self.rows = 0
        self.chunks = 0
        self._seconds = {"busy": 0.0, "starved": 0.0, "blocked": 0.0, "closed": 0.0}
        self._since = time.perf_counter()
        self._work = 0.0
        self._cpu = 0.0
        self._lock = threading.Lock()

    def settle(self) -> None:
        now = time.perf_counter()
        self._seconds[self._state()] += now - self._since
        self._since = now

    def charge(self, seconds: float, cpu: float = 0.0) -> None:
        """Add a worker's time. Safe from any thread."""
        with self._lock:
            self._work += seconds
            self._cpu += cpu

    def statistics(self) -> OpStatistics:
        seconds = dict(self._seconds)
        seconds[self._state()] += time.perf_counter() - self._since
        del seconds["closed"]
        return OpStatistics(self.rows, self.chunks, work=self._work, cpu=self._cpu, **seconds)

    def _state(self) -> str:
        if not self.open.count:
            return "closed"
        if not self.working.count:
            if self.awaiting_room.count:
                return "blocked"
            if self.awaiting_input.count:
                return "starved"
        return "busy"
