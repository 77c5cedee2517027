"""The worker processes of one op."""

import atexit
import contextlib
import os
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from streamds.graph.node import Node
from streamds.runtime.stage import Stage
from streamds.runtime.workers import working_through
from streamds.workers.remote.jobs import Job, Result
from streamds.workers.remote.payload import WorkerPayload, pack
from streamds.workers.remote.process import WorkerProcess, surroundings
from streamds.workers.remote.runner import Runner, Unavailable, WorkerDied
from streamds.workers.steps import Steps

# Many loops make a new iterator for each epoch, and starting a worker takes a good part of that.
LINGER_SECONDS = 2.0
_MOST_FAILED_STARTS = 8

_lingering: weakref.WeakKeyDictionary[Node, deque[WorkerProcess]] = weakref.WeakKeyDictionary()
_pools: weakref.WeakSet["ProcessPool"] = weakref.WeakSet()
os.register_at_fork(after_in_child=_lingering.clear)
os.register_at_fork(after_in_child=_pools.clear)


class ProcessPool(Runner):
    """Starts a worker for each thread that needs one, and so also replaces the dead."""

    stretch = 3

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._idle = deque(_drain(_lingering.pop(stage.node, deque())))
        if self._idle and self._idle[0].inherited != surroundings():
            _end_all(self._idle)
        self._busy: set[WorkerProcess] = set()
        self._payload: WorkerPayload
        self._timer: threading.Timer | None = None
        self._shortages: list[str] = []
        _pools.add(self)

    def prepare(self, steps: Steps) -> None:
        self._payload = pack(steps)

    def most_rows(self, job_timeout: float | None) -> int | None:
        return None if job_timeout is None else 1  # A kill takes the whole job with it.

    @contextlib.contextmanager
    def run(self, job: Job) -> Iterator[Result]:
        worker = self._ready_worker(job.timeout)
        try:
            with working_through(worker.row_in_hand, worker.stack):
                result = worker.ask(replace(job, timeout=None), job.timeout)
            if self._shortages:
                self.stage.warn_once("shared memory", self._shortages[0])
            yield result
        finally:
            self._give_back(worker)

    def linger(self) -> None:
        if self._timer is None and self._idle:
            _lingering[self.stage.node] = self._idle
            self._timer = threading.Timer(LINGER_SECONDS, _end_all, [self._idle])
            self._timer.name, self._timer.daemon = "streamds-linger", True
            self._timer.start()

    def close(self, *, even_lingering: bool) -> None:
        super().close(even_lingering=even_lingering)
        for worker in list(self._busy):
            worker.kill()  # Its thread then ends it.
        if self._timer is None or even_lingering:
            _end_all(self._idle)
        if self._timer is not None and even_lingering:
            self._timer.cancel()

    def _ready_worker(self, timeout: float | None) -> WorkerProcess:
        """One with the current steps. A death before any row is sent is no row's fault."""
        failed_starts = 0
        while failed_starts < _MOST_FAILED_STARTS:
            self.check_wanted()
            worker = next(_drain(self._idle), None) or self._start_worker()
            self._busy.add(worker)
            try:
                self._load(worker, timeout)
                return worker
            except WorkerDied as died:
                death = str(died)
                failed_starts += worker.digest is None  # Any number may have died while idle.
                self._give_back(worker)
                self.check_wanted()
                self.stage.warn_once("death", f"{death}, and is being replaced")
            except BaseException:
                self._give_back(worker)
                raise
        raise Unavailable(RuntimeError(f"{death} while starting, {_MOST_FAILED_STARTS} times"))

    def _start_worker(self) -> WorkerProcess:
        shortages = self._shortages  # A lingering worker must not keep this run alive.

        def on_shortage(wanted: int, error: OSError) -> None:
            shortages.append(
                f"{wanted:,} bytes of shared memory could not be reserved ({error.strerror}), so "
                "large rows will travel through pipes, which is slower"
            )

        try:
            return WorkerProcess(on_shortage if self.stage.settings.shares_memory else None)
        except OSError as error:
            raise Unavailable(error) from error

    def _load(self, worker: WorkerProcess, timeout: float | None) -> None:
        self.check_wanted()  # `close` may have come before this one was listed.
        shipment = self._payload
        if worker.digest != shipment.digest:
            with working_through(lambda: 0, worker.stack):
                failure = worker.ask(shipment.payload, timeout)
            if failure is not None:
                worker.end()
                raise Unavailable(failure.unpack().cause)
            worker.digest = shipment.digest
        elif not worker.is_running:
            with working_through(lambda: 0, worker.stack):
                worker.ask(None, timeout)  # Wait for it here, where no row can be blamed.

    def _give_back(self, worker: WorkerProcess) -> None:
        self._busy.discard(worker)
        if not worker.has_ended:
            self._idle.append(worker)
        if self.is_closed:
            _end_all(self._idle)


@atexit.register
def _close_all() -> None:
    """Before the workers' own finalizers end them, which a pool would take for deaths."""
    for pool in list(_pools):
        pool.close(even_lingering=True)


def _drain(workers: deque[WorkerProcess]) -> Iterator[WorkerProcess]:
    """Safe beside other threads that drain it too, with no lock for a finalizer to meet."""
    with contextlib.suppress(IndexError):
        while True:
            yield workers.popleft()


def _end_all(workers: deque[WorkerProcess]) -> None:
    taken = list(_drain(workers))
    for worker in taken:
        worker.kill()
    for worker in taken:
        worker.end()
