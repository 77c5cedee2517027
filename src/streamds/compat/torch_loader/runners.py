"""How an epoch's tasks become batches: through a run of the engine, or on the caller's thread."""

import functools
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from streamds.compat.torch_loader.node import Fetched, Loading, Task, Work
from streamds.compat.torch_loader.workers import InProcesses
from streamds.core import settings
from streamds.core.chunk import Origin
from streamds.core.stacks import stack_of_thread
from streamds.devices.base import Device
from streamds.devices.channel import Channel
from streamds.devices.transfer import Transfer, send_now
from streamds.graph.node import Node
from streamds.graph.parts import WorkerSpec
from streamds.iterators.epochs import EpochClock
from streamds.iterators.iterator import Control, DatasetIterator
from streamds.iterators.rows import RowFormat
from streamds.runtime.counters import Cost
from streamds.runtime.run import Run, announce
from streamds.runtime.watchdog import Watchdog

Received = tuple[Any, Fetched] | None


class EngineRunner:
    """Each worker has a thread that waits for it, and batches go through the run's queues."""

    def __init__(self, node: Loading, spec: WorkerSpec, work: Work, device: Device | None) -> None:
        self.work = work
        root: Node = node
        row_format = RowFormat(as_dict=False, output_numpy=True, do_copy=False)
        if device is not None:
            root = Transfer(node, device, None, False, Channel())
            row_format = RowFormat(False, False, False, root.receive)
        with node.planning(spec, work):
            self._rows: DatasetIterator[Any] = DatasetIterator(
                node, root, EpochClock(), row_format, 1, stays_exhausted=True
            )
        self._control = Control(self._rows)
        if isinstance(work.workers, InProcesses):
            self._control.root.walk()[-1].workers.pool = work.workers
        self.wait_if_stopped = self._control.waiter()

    def start(self) -> None:
        self._control.start()

    def receive(self) -> Received:
        self.work.asked_at = time.monotonic()
        try:
            return _opened(next(self._rows, None))
        finally:
            self.work.asked_at = None

    async def areceive(self) -> Received:
        self.work.asked_at = time.monotonic()
        try:
            return _opened(await anext(self._rows, None))
        finally:
            self.work.asked_at = None

    def close(self) -> None:
        self._rows.close()


def _opened(row: list[Any] | None) -> Received:
    return row and (row[0], row[1]())  # type: ignore[return-value]


class InlineRunner:
    """As torch does with no workers. The run is never started: it has the counters and the name."""

    def __init__(self, node: Loading, spec: WorkerSpec, work: Work, device: Device | None) -> None:
        self.work, self._device = work, device
        with node.planning(spec, work):
            self._run = Run(node, settings.current(), epochs=1)
        self._stage = self._run.root
        self._stalls: deque[Exception] = deque()
        self._watchdog = Watchdog(
            self._stage, self._stage.settings.stall_timeout, self._stalls.append
        )
        self.close = weakref.finalize(self, _end, self._run, self._watchdog)
        self.wait_if_stopped: Callable[[], None] = lambda: None
        announce(self._run)

    def start(self) -> None:
        if self._stage.settings.has_watchdog:
            self._watchdog.thread.start()

    def receive(self) -> Received:
        asked, task = time.monotonic(), self.work.take_task(0)
        try:
            received = None if task is None else self._fetch(task)
        except BaseException:  # Such as Ctrl-C, after which the loop may go on.
            self.work.put_back(0, task)
            raise
        if received is not None and received[1].is_end:
            received = None
        for listener in self._run.listeners:
            (listener.epoch_end if received is None else listener.step)(asked, time.monotonic())
        if received is None:
            self.close()
        elif self._stalls:  # The user has made warnings errors.
            return None, received[1]._replace(error=self._stalls.pop())
        return received

    def _fetch(self, task: Task) -> tuple[Any, Fetched]:
        stage, counters = self._stage, self._stage.counters
        stack = functools.partial(stack_of_thread, threading.get_ident())
        with stage.workers.watching(lambda ahead: (task.number, Origin()), stack):
            if not counters.watchers:
                return self._fetch_to_device(task)
            with counters.open, counters.working:
                began, received = Cost.now(), self._fetch_to_device(task)
            counters.charge(began.until_now())
            counters.rows += not received[1].is_end
            return received

    def _fetch_to_device(self, task: Task) -> tuple[Any, Fetched]:
        batch, fetched = self.work.workers.fetch(self._stage, 0, task, self.work.positions[0])
        self.work.positions[0] = fetched.position or self.work.positions[0]
        return batch if self._device is None else send_now(self._device, batch), fetched


def _end(run: Run, watchdog: Watchdog) -> None:
    watchdog.stop()
    if watchdog.thread.is_alive() and watchdog.thread is not threading.current_thread():
        watchdog.thread.join(0.1)
    for listener in run.listeners:
        listener.end()
