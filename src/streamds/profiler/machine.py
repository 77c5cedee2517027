"""Readings of the machine, the process and the interpreter."""

import contextlib
import math
import os
import threading
import time
from typing import Any, NamedTuple

_MB = 2**20
# A thread that wakes later than this, for no lack of a core, was waiting for the GIL.
_GIL_WAIT_SECONDS = 0.0006


class Reading(NamedTuple):
    """CPU figures are running totals in seconds. Memory is in megabytes."""

    machine_user: float
    machine_system: float
    machine_io: float
    machine_idle: float
    context_switches: int
    runnable: int
    process_user: float
    process_system: float
    vss: float
    rss: float
    pss: float
    total_memory: float
    available_memory: float


def read_machine() -> Reading:
    import psutil

    cpu, memory, own = psutil.cpu_times(), psutil.virtual_memory(), os.times()
    try:
        held = psutil.Process().memory_full_info()
    except psutil.AccessDenied:
        held = psutil.Process().memory_info()  # type: ignore[assignment]
    return Reading(
        cpu.user + getattr(cpu, "nice", 0.0),
        cpu.system,
        getattr(cpu, "iowait", 0.0),
        cpu.idle,
        psutil.cpu_stats().ctx_switches,
        _runnable_threads(),
        own.user + own.children_user,
        own.system + own.children_system,
        held.vms / _MB,
        held.rss / _MB,
        getattr(held, "pss", held.rss) / _MB,
        memory.total / _MB,
        memory.available / _MB,
    )


def resident_megabytes() -> float:
    import psutil

    return psutil.Process().memory_info().rss / _MB


class Children:
    """The CPU time and the memory of this process's living descendants.

    Attributes:
        megabytes: What they add to this process's resident size. A shared page counts once.
    """

    def __init__(self) -> None:
        self._seen: dict[Any, float] = {}
        self._list_at = self.megabytes = 0.0

    def advance(self) -> float:
        """The seconds used since the last call."""
        import psutil

        if not _may_have_children():
            self._seen, self.megabytes = {}, 0.0
        elif time.monotonic() >= self._list_at:
            began, children = time.thread_time(), psutil.Process().children(recursive=True)
            self._seen = {child: self._seen.get(child, math.inf) for child in children}
            family = sum(map(_proportional_size, [psutil.Process(), *children]))
            self.megabytes = max(family / _MB - resident_megabytes(), 0)
            # This scans every process and every page, so it gets a small share of the time.
            self._list_at = time.monotonic() + min(max(50 * (time.thread_time() - began), 0.2), 5)
        used = 0.0
        for child, before in self._seen.items():
            with contextlib.suppress(psutil.Error):
                self._seen[child] = sum(child.cpu_times()[:2])
                used += max(self._seen[child] - before, 0)
        return used


def _proportional_size(process: Any) -> int:
    import psutil

    with contextlib.suppress(psutil.Error):
        held = process.memory_full_info()
        return getattr(held, "pss", held.uss)
    return 0


def _may_have_children() -> bool:
    try:
        if hasattr(os, "waitid"):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # Reaps nothing.
    except ChildProcessError:
        return False
    return True


def _runnable_threads() -> int:
    with contextlib.suppress(OSError), open("/proc/loadavg") as file:
        return int(file.read().split()[3].partition("/")[0])
    return 0


class GilProbe:
    """Sleeps, and sees whether the GIL was free on waking. For the thread that creates it."""

    def __init__(self) -> None:
        self._schedule: int | None = None
        with contextlib.suppress(OSError):
            self._schedule = os.open("/proc/thread-self/schedstat", os.O_RDONLY)

    def sleep(self, seconds: float, stop: threading.Event) -> bool:
        """True if another thread held the GIL when the sleep was over."""
        queued, began = self._seconds_queued(), time.monotonic()
        stop.wait(seconds)
        late = time.monotonic() - began - seconds
        return late - (self._seconds_queued() - queued) > _GIL_WAIT_SECONDS

    def close(self) -> None:
        if self._schedule is not None:
            os.close(self._schedule)

    def _seconds_queued(self) -> float:
        """How long this thread has waited for a core, where the system tells."""
        if self._schedule is None:
            return 0.0
        nanoseconds = int(os.pread(self._schedule, 99, 0).split()[1])
        return nanoseconds / 1e9
