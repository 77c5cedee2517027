"""The worker processes of one op."""

import atexit
import contextlib
import functools
import os
import time
import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from streamds.core.errors import InputError
from streamds.graph.node import Node
from streamds.runtime.stage import Stage
from streamds.runtime.workers import working_through
from streamds.workers.remote.child import StepServer
from streamds.workers.remote.jobs import Job, Result
from streamds.workers.remote.launching import Template, fresh_interpreter
from streamds.workers.remote.link import Parcel
from streamds.workers.remote.payload import CannotTravel, SharedFile, pack
from streamds.workers.remote.process import WorkerProcess, surroundings
from streamds.workers.remote.runner import Runner, Unavailable, WorkerDied
from streamds.workers.steps import Steps

# A loop that builds a new dataset for each epoch must not pile up workers until they are collected.
_MOST_IDLE_CREWS = 8
_MOST_FAILED_STARTS = 8
_INHERITED = b"inherited"


@dataclass
class _Crew:
    """An op's idle workers, and the large arrays that they share, by the steps' digest."""

    idle: deque[WorkerProcess] = field(default_factory=deque)
    shared: tuple[bytes, SharedFile] | None = None

    def end(self) -> None:
        _end_all(self.idle)
        self.shared = None


# Many loops make a new iterator for each epoch, and starting a worker may take seconds.
_lingering: weakref.WeakKeyDictionary[Node, _Crew] = weakref.WeakKeyDictionary()
_pools: weakref.WeakSet["ProcessPool"] = weakref.WeakSet()
os.register_at_fork(after_in_child=_lingering.clear)
os.register_at_fork(after_in_child=_pools.clear)


class ProcessPool(Runner):
    """Starts a worker for each thread that needs one, and so also replaces the dead.

    Args:
        forked: The steps, if the workers are to be forks that have them already.
    """

    stretch = 3

    def __init__(self, stage: Stage, forked: Steps | None = None) -> None:
        super().__init__(stage)
        found = _lingering.pop(stage.node, None) or _Crew()
        self._crew = _Crew(deque(_drain(found.idle)), found.shared)
        found.shared = None
        self._idle = self._crew.idle
        if forked is not None or (self._idle and self._idle[0].inherited != surroundings()):
            _end_all(self._idle)
        self._busy: set[WorkerProcess] = set()
        self._message: tuple[bytes, bytes | Parcel]
        self._is_lingering = False
        self._shortages: list[str] = []
        self._template: Template | None = None
        if forked is not None:
            self._forked = forked.operations, self._digest_of(forked)
            self._template = Template(functools.partial(StepServer, forked))
        _pools.add(self)

    def prepare(self, steps: Steps) -> None:
        # A fork is sent only steps that have changed since, and that can be pickled.
        if self._template is not None and self._forked[0] == steps.operations:
            if self._digest_of(steps) in (self._forked[1], None):
                self._message = _INHERITED, b""
                return
            self._forked = [], None
        payload = pack(steps, shares_arrays=self.stage.settings.shares_memory)
        self._message = payload.digest, payload.payload
        if not payload.arrays:
            return
        try:
            if self._crew.shared is None or self._crew.shared[0] != payload.digest:
                self._crew.shared = payload.digest, SharedFile(payload.arrays)
            self._message = payload.digest, Parcel(payload.payload, [self._crew.shared[1]])
        except OSError:  # There is no room for them.
            self._message = payload.digest, pack(steps).payload

    def _digest_of(self, steps: Steps) -> bytes | None:
        with contextlib.suppress(CannotTravel):
            return pack(steps, shares_arrays=True).digest
        return None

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
        if self._template is None and self._idle and not self._is_lingering:
            self._is_lingering, _lingering[self.stage.node] = True, self._crew
            for node in list(_lingering)[:-_MOST_IDLE_CREWS]:
                _lingering.pop(node, _Crew()).end()

    def close(self, *, even_lingering: bool) -> None:
        super().close(even_lingering=even_lingering)
        for worker in list(self._busy):
            worker.kill()  # Its thread then ends it.
        if even_lingering or not self._is_lingering:
            self._crew.end()
        self._message = b"", b""
        if self._template is not None:
            self._template.end()

    def _ready_worker(self, timeout: float | None) -> WorkerProcess:
        """One with the current steps. A death before any row is sent is no row's fault."""
        failed_starts = 0
        while failed_starts < _MOST_FAILED_STARTS:
            self.check_wanted()
            began = time.perf_counter()
            worker = next(_drain(self._idle), None) or self._start_worker()
            is_new = not worker.has_answered
            self._busy.add(worker)
            try:
                self._load(worker, timeout)
                if is_new:
                    self.stage.counters.count_start(time.perf_counter() - began)
                return worker
            except WorkerDied as died:
                death = str(died)
                failed_starts += not worker.has_answered  # Any number may have died while idle.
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
            return WorkerProcess(
                on_shortage if self.stage.settings.shares_memory else None,
                fresh_interpreter if self._template is None else self._template.launch,
            )
        except (OSError, InputError) as error:
            raise Unavailable(error) from error

    def _load(self, worker: WorkerProcess, timeout: float | None) -> None:
        self.check_wanted()  # `close` may have come before this one was listed.
        digest, message = self._message
        if worker.digest != digest:
            with working_through(lambda: 0, worker.stack):
                failure = worker.ask(None if digest == _INHERITED else message, timeout)
            if failure is not None:
                worker.end()
                raise Unavailable(failure.unpack().cause)
            worker.digest = digest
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
