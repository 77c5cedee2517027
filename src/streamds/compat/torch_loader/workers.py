"""A DataLoader's workers, as the consumer's process sees them."""

import functools
import multiprocessing
import os
import reprlib
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from streamds.compat.torch_loader.fetching import Ended, Fetcher
from streamds.compat.torch_loader.node import Fetched, Position, Task
from streamds.compat.torch_loader.serving import BatchServer, Reply, Request, Setup
from streamds.compat.torch_loader.shared_batches import BatchReader
from streamds.runtime.counters import Cost
from streamds.runtime.stage import Stage
from streamds.runtime.workers import working_through
from streamds.workers.remote.launching import Launch, Template, spawned
from streamds.workers.remote.process import WorkerProcess
from streamds.workers.remote.runner import MOST_DEATHS_ON_A_ROW, WorkerDied

_EXIT_SECONDS = 2.0

Pin = Callable[[Any], Any]


@dataclass
class _Slot:
    """One worker's place, which a replacement takes over.

    Attributes:
        run: What stands for the epoch that the worker has begun.
    """

    process: WorkerProcess | None = None
    reader: BatchReader = field(default_factory=BatchReader)
    run: object = None
    in_use: threading.Lock = field(default_factory=threading.Lock)


class Processes:
    """Make it on the consumer's thread. The workers start as their first tasks come."""

    def __init__(self, setup: Setup, context: Any) -> None:
        if os.name != "posix":
            raise ValueError("num_workers needs Linux or macOS; use torch's own DataLoader")
        self.slots = [_Slot() for _ in range(setup.count)]
        self.is_closed, self._pid = False, os.getpid()
        self._setup, self._context = setup, context or multiprocessing.get_context()
        self._template: Template | None = None
        if self._context.get_start_method() == "fork":
            self._template = Template(functools.partial(BatchServer, setup))

    def start(self, number: int) -> WorkerProcess:
        launch: Launch
        if (template := self._template) is not None:
            launch = lambda theirs: template.launch(theirs, number)  # noqa: E731
        else:
            make = functools.partial(BatchServer, self._setup, number)
            launch = functools.partial(spawned, self._context, make)
        return WorkerProcess(None, launch)

    def close(self) -> None:
        """It takes no lock, so a finalizer may call it."""
        if self.is_closed or os.getpid() != self._pid:
            return
        self.is_closed = True
        deadline = time.monotonic() + _EXIT_SECONDS
        started = [(slot.process, slot.in_use) for slot in self.slots if slot.process is not None]
        for process, _ in started:
            process.dismiss()
        for process, in_use in started:
            process.await_exit(deadline)
            if not in_use.locked():  # Else its thread ends it.
                process.end()
        for slot in self.slots:  # Or its shared memory would wait for the garbage collector.
            slot.reader = BatchReader()
        if self._template is not None:
            self._template.end()


class InProcesses:
    """One epoch's use of them. It is also its stage's `WorkerPool`."""

    def __init__(self, processes: Processes, epoch: int, is_persistent: bool, pin: Pin) -> None:
        self.spent = Cost(0.0)
        self._processes, self._epoch, self._is_persistent = processes, epoch, is_persistent
        self._pin, self._run, self._spending = pin, object(), threading.Lock()
        self._is_stopped = False

    def fetch(
        self, stage: Stage, worker: int, task: Task, position: Position
    ) -> tuple[Any, Fetched]:
        slot = self._processes.slots[worker]
        with slot.in_use:  # An epoch that was left early may still have a batch under way.
            reply = self._surviving(stage, worker, task, position)
        stage.counters.charge(Cost(0.0, reply.cost.cpu, reply.cost.system))
        with self._spending:
            self.spent = Cost._make(map(sum, zip(self.spent, reply.cost, strict=True)))
        batch, error = reply.batch, None if reply.error is None else reply.error.unpack().cause
        try:
            for warning in reply.warnings:
                warnings.warn(f"DataLoader: {warning}", RuntimeWarning, stacklevel=1)
            batch = batch if error or reply.is_end else self._pin(batch)
        except Exception as caught:
            error = caught
        return batch, Fetched(
            worker, task.number, reply.position, error, reply.is_end and not error
        )

    def finish(self, worker: int) -> None:
        slot = self._processes.slots[worker]
        if not self._is_persistent and slot.process is not None:
            slot.process.dismiss()

    def refresh(self) -> None:
        pass

    def linger(self) -> None:
        self.close(even_lingering=False)

    def close(self, *, even_lingering: bool) -> None:
        self._is_stopped = True
        if not self._is_persistent:
            self._processes.close()

    def _surviving(self, stage: Stage, worker: int, task: Task, position: Position) -> Reply:
        for deaths in range(1, MOST_DEATHS_ON_A_ROW + 1):
            try:
                return self._ask(stage, worker, task, position)
            except WorkerDied as died:
                if self._is_stopped:
                    raise
                if deaths == MOST_DEATHS_ON_A_ROW:
                    indices = "" if task.index is None else f" ({reprlib.repr(task.index)})"
                    raise WorkerDied(
                        f"DataLoader worker {worker}: {died}, in each of {deaths} tries at batch "
                        f"{task.number}{indices}"
                    ) from None
                message = (
                    f"DataLoader worker {worker}: {died}; it is replaced, and no batch is lost"
                )
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        raise AssertionError

    def _ask(self, stage: Stage, worker: int, task: Task, position: Position) -> Reply:
        slot, began = self._processes.slots[worker], time.perf_counter()
        if self._is_stopped:
            raise WorkerDied("the iterator has stopped")
        if is_new := slot.process is None or slot.process.has_ended:
            slot.process, slot.reader = self._processes.start(worker), BatchReader()
            if self._processes.is_closed:
                slot.process.kill()
            slot.process.ask(None)
            stage.counters.count_start(time.perf_counter() - began)
        assert slot.process is not None
        start = position if is_new or slot.run is not self._run else None
        reader = slot.reader
        request = Request(task, self._epoch, start, reader.returned())
        slot.run = self._run
        with working_through(lambda: 0, slot.process.stack):
            reply: Reply = reader.unpack(slot.process.ask(request))
        if reply.position is None:
            slot.run = None  # It has yet to begin.
        if self._processes.is_closed:
            slot.process.end()
        return reply


class InThisProcess:
    """For ``num_workers=0``."""

    def __init__(self, fetcher: Fetcher, pin: Pin) -> None:
        self.fetcher, self._pin = fetcher, pin

    def fetch(
        self, stage: Stage, worker: int, task: Task, position: Position
    ) -> tuple[Any, Fetched]:
        try:
            batch = self._pin(self.fetcher.fetch(task.index))
        except Ended:
            return None, Fetched(0, task.number, self.fetcher.position, is_end=True)
        except Exception as error:
            return None, Fetched(0, task.number, self.fetcher.position, error)
        return batch, Fetched(0, task.number, self.fetcher.position)

    def finish(self, worker: int) -> None:
        pass
