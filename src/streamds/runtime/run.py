"""One run of a graph: the supervisor task, on the caller's loop or on a thread of its own."""

import asyncio
import atexit
import itertools
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sized
from typing import Protocol
from weakref import WeakKeyDictionary, WeakSet

from streamds.core.chunk import Chunk
from streamds.core.errors import PipelineError, describe
from streamds.core.failures import Failed
from streamds.core.settings import Settings
from streamds.graph.node import Names, Node
from streamds.graph.request import Request
from streamds.graph.selection import Selection
from streamds.runtime.cancellation import cancel_and_wait, error_of
from streamds.runtime.chunk_sizer import ChunkSizer
from streamds.runtime.overlap import Turns
from streamds.runtime.pass_log import PassLog
from streamds.runtime.passes import Pass, tell_ops
from streamds.runtime.plan import plan, resolve_columns
from streamds.runtime.queues import OutputQueue
from streamds.runtime.stage import Stage
from streamds.runtime.tuner import is_tuned, tune
from streamds.runtime.watchdog import Watchdog
from streamds.runtime.workers import WorkerPool, join_all

# How long to wait for workers to finish the row in hand. A stuck one is left behind.
JOIN_SECONDS = 0.5
TRIM_SECONDS = 0.5

_live_runs: set["Run"] = set()
_stray_threads: set[threading.Thread] = set()
# Many loops make a new iterator for each epoch, which need not grow its chunks from one row again.
_latest_sizers: WeakKeyDictionary[Node, ChunkSizer] = WeakKeyDictionary()


class Run:
    """Feeds epochs into its output queue until they are done, one fails, or it is stopped.

    It holds no reference to whoever reads the output, so that dropping the reader can stop it.
    """

    def __init__(self, root: Node, settings: Settings, epochs: int | None) -> None:
        # Profiles count the loop over epochs as op 0 where there is one, and errors use their ids.
        self.root = plan(root, settings, first_id=0 if epochs == 1 else 1)
        self.output = OutputQueue(self.root.gauge)
        self.pid = os.getpid()
        self.epochs = epochs
        self.listeners: tuple[Listener, ...] = ()
        self.handed_over: Sized = ()  # Rows that have left the queue but not reached the consumer.
        self._starts_on_demand = any(stage.state.starts_on_demand for stage in self.stages)
        self._epoch_asked_for, self._asked = -1, asyncio.Event()
        self._logs: dict[int, PassLog] = {}
        self._next_trim = time.monotonic() + TRIM_SECONDS
        self.is_stopping = False
        self._loop_thread: threading.Thread | None = None
        self._watchdog = Watchdog(self.root, settings.stall_timeout, self._give_up)
        self._epochs_left = epochs
        self._supervisor: asyncio.Task[None]
        self._loop: asyncio.AbstractEventLoop | None = None
        self._loop_is_taken = threading.Lock()

    @property
    def columns(self) -> Names:
        """The output's column names. Known by the time anything is in the queue."""
        return self.root.columns

    @property
    def stages(self) -> list[Stage]:
        return self.root.walk(subpipelines=True)

    def leave_out(self, epochs: int) -> None:
        """Before the start: count some epochs as done already."""
        if self.epochs is not None:
            self._epochs_left = self.epochs - epochs

    def start_here(self, first: Request) -> None:
        """Start on the running loop."""
        self._start(asyncio.get_running_loop(), first)

    def start_on_thread(self, first: Request) -> None:
        """Start on a loop of its own, which also works when the caller is inside another.

        If Ctrl-C cuts it short, it may be called again.
        """
        if self._loop is None:
            self._start(loop := asyncio.new_event_loop(), first)
            self._loop = loop
        thread = threading.Thread(target=self._run_loop, name="streamds-loop", daemon=True)
        thread.start()
        self._loop_thread = self._loop_thread or thread

    def ask_for_epoch(self, number: int) -> None:
        """The consumer has begun it. Saying so twice does no harm."""
        for pool in self._pools():
            pool.refresh()
        self._epoch_asked_for = number
        if self._starts_on_demand:
            self._on_loop(self._asked.set)

    def log_of(self, epoch: int) -> PassLog:
        """The log of the root's pass in an epoch."""
        return self._logs.get(epoch) or self._logs.setdefault(epoch, PassLog())

    def restore_log(self, epoch: int, log: PassLog) -> None:
        self._logs = {epoch: log}

    def trim_logs(self, epoch: int, row: int) -> None:
        """No state will be saved from before this row. For the consumer's thread to call often."""
        for earlier in [number for number in list(self._logs) if number < epoch]:
            self._logs.pop(earlier, None)
        if (began := time.monotonic()) >= self._next_trim:
            self.log_of(epoch).trim(Selection(row))
            pause = min(max(TRIM_SECONDS, 200 * (time.monotonic() - began)), 20 * TRIM_SECONDS)
            self._next_trim = began + pause

    def linger(self) -> None:
        """The consumer has had every row. Worker processes may now serve the next iterator."""
        for pool in self._pools():
            pool.linger()

    def stop(self, *, even_lingering: bool = False) -> None:
        """Begin to stop. It takes no lock and waits for no row, so a finalizer may call it."""
        if os.getpid() != self.pid:
            return
        if not self.is_stopping:
            self.is_stopping = True
            if not self._on_loop(self._cancel):
                self._close_workers()
                _live_runs.discard(self)
        for pool in self._pools():
            pool.close(even_lingering=even_lingering)

    def join(self, seconds: float = 2 * JOIN_SECONDS) -> None:
        """After `stop`, wait for a run on its own thread to have cleaned up."""
        if self._loop_thread is not None:
            join_all([self._loop_thread], seconds)

    async def ajoin(self) -> None:
        """After `stop`, wait for the run to have cleaned up."""
        if self._supervisor.get_loop() is asyncio.get_running_loop():
            await asyncio.wait([self._supervisor])
        elif self._loop_thread is not None:
            await _until_ended([self._loop_thread], 2 * JOIN_SECONDS)

    def _start(self, loop: asyncio.AbstractEventLoop, first: Request) -> None:
        self.pid = os.getpid()
        for stage in self.stages:
            stage.workers.sizer.learn_from(_latest_sizers.get(stage.node, stage.workers.sizer))
            _latest_sizers[stage.node] = stage.workers.sizer
            if stage.workers.spec.before_threads is not None and stage.workers.pool is None:
                stage.workers.spec.before_threads(stage)
        self._supervisor = loop.create_task(self._supervise(first), name="streamds-supervisor")
        self._supervisor.add_done_callback(self._ended)
        _live_runs.add(self)

    def _run_loop(self) -> None:
        if (loop := self._loop) is not None and self._loop_is_taken.acquire(blocking=False):
            self._loop_thread = threading.current_thread()
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([self._supervisor]))

    async def _supervise(self, first: Request) -> None:
        tunable = [stage for stage in self.stages if is_tuned(stage)]
        tuner = asyncio.create_task(tune(tunable), name="streamds-tuner")
        is_complete = False
        if self.root.settings.has_watchdog:
            self._watchdog.thread.start()
        try:
            await self._feed_epochs(first)
            is_complete = True
        except Failed as failed:
            self.output.seal(failed.error)
        finally:
            self.is_stopping = True
            self._close_workers()
            if not is_complete:
                self.stop()
            await cancel_and_wait([tuner])
            await _until_ended(self._threads(), JOIN_SECONDS)

    async def _feed_epochs(self, request: Request) -> None:
        await self.root.workers.call(resolve_columns, self.root)
        if self._starts_on_demand or self._epochs_left == 1:
            await self._feed_in_turn(request)
        else:
            await self._overlap_epochs(request)

    async def _feed_in_turn(self, request: Request) -> None:
        """Start each epoch when the consumer asks for it."""
        for done in itertools.count(1):
            await tell_ops(self.root, request, ended=False)
            await Pass(self.root, request, self.log_of(request.epoch.number)).pour(self.output.put)
            await tell_ops(self.root, request, ended=True)
            await self.output.put(None)
            if done == self._epochs_left:
                break
            request = request.next_epoch()
            while self._epoch_asked_for < request.epoch.number:
                await self._asked.wait()
                self._asked.clear()
            for stage in self.stages:
                stage.workers.sizer.hurry()

    async def _overlap_epochs(self, request: Request) -> None:
        """Start each epoch as soon as the sources are done with the one before."""
        running: deque[asyncio.Task[None]] = deque()
        turns = None
        try:
            for count in itertools.islice(itertools.count(1), self._epochs_left):
                turns = Turns(self.root, turns, is_last=count == self._epochs_left)
                before = running[0] if running else None
                running.append(asyncio.create_task(self._feed_epoch(request, turns, before)))
                if before is not None:
                    await asyncio.shield(before)
                    running.popleft()
                    turns.before = None
                await turns.draining.wait()
                if running[0].done():
                    running[0].result()  # No epoch starts after one that has failed.
                request = request.next_epoch()
            await asyncio.shield(running[0])
        finally:
            await cancel_and_wait(running)
            for task in running:
                if task.done():
                    error_of(task)  # Marks it as seen, if an earlier one failed first.

    async def _feed_epoch(
        self, request: Request, turns: Turns, before: asyncio.Task[None] | None
    ) -> None:
        async def put(chunk: Chunk | None) -> None:
            if before is not None:
                await asyncio.shield(before)
            await self.output.put(chunk)

        try:
            await Pass(self.root, request, self.log_of(request.epoch.number), turns).pour(put)
            await put(None)
        finally:
            turns.draining.set()

    def _ended(self, supervisor: asyncio.Task[None]) -> None:
        # Whatever ended the run, a waiting reader must hear of it.
        try:
            cause = supervisor.exception()
        except asyncio.CancelledError:  # The task now lets go of it, and so of its frames' rows.
            cause = None
        reason = "it was closed, or its event loop ended" if cause is None else describe(cause)
        error = PipelineError(f"the pipeline has stopped: {reason}")
        error.__cause__ = cause
        self.output.seal(error)
        self._close_workers()
        _stray_threads.difference_update([t for t in list(_stray_threads) if not t.is_alive()])
        _stray_threads.update(thread for thread in self._threads() if thread.is_alive())
        _live_runs.discard(self)

    def _give_up(self, stall: Exception) -> None:
        error = PipelineError(str(stall))
        error.__cause__ = stall
        self.output.seal(error)
        self.stop()

    def _cancel(self) -> None:
        if not self._supervisor.cancelling():
            self._supervisor.cancel()

    def _on_loop(self, callback: Callable[[], None]) -> bool:
        try:
            self._supervisor.get_loop().call_soon_threadsafe(callback)
        except RuntimeError:  # The loop has closed.
            return False
        return True

    def _close_workers(self) -> None:
        self._watchdog.stop()
        for stage in self.stages:
            stage.workers.close()
        self.root.resources.close()

    def _pools(self) -> list[WorkerPool]:
        return [stage.workers.pool for stage in self.stages if stage.workers.pool is not None]

    def _threads(self) -> list[threading.Thread]:
        threads = [t for each in list(self.root.resources.threads.values()) for t in each.started]
        return [each for each in (*threads, self._watchdog.thread) if each.is_alive()]


async def _until_ended(threads: list[threading.Thread], seconds: float) -> None:
    # A thread's end cannot be awaited, and joining would block the caller's loop.
    deadline, pause = time.monotonic() + seconds, 0.0
    while any(thread.is_alive() for thread in threads) and time.monotonic() < deadline:
        await asyncio.sleep(pause)
        pause = min(2 * pause + 0.0005, 0.02)


@atexit.register
def _stop_all_runs() -> None:
    """A daemon thread that is still inside OpenCV when the interpreter ends aborts the process."""
    deadline = time.monotonic() + JOIN_SECONDS
    runs = [run for run in list(_live_runs) if run.pid == os.getpid()]
    for run in runs:
        run.stop(even_lingering=True)
        if run._loop_thread is None:  # Nobody will run its loop again.
            run._close_workers()
    for run in runs:
        run.join(deadline - time.monotonic())
        join_all(run._threads(), deadline - time.monotonic())
    join_all(list(_stray_threads), deadline - time.monotonic())


class Listener(Protocol):
    """Hears what the consumer of one run does. Times are on the clock of ``time.monotonic``."""

    def step(self, asked: float, received: float) -> None:
        """The consumer got a row."""

    def latency(self, seconds: float) -> None:
        """A service has answered a caller, who waited so long."""

    def epoch_end(self, asked: float, received: float) -> None:
        """The consumer got to the end of an epoch."""

    def end(self) -> None:
        """The consumer is done. It may be called from a finalizer, so it must take no lock."""


observers: list[Callable[["Run"], None]] = []
"""Each is given every iterator's run as it is created, and may add to ``run.listeners``."""

open_runs: "WeakSet[Run]" = WeakSet()


def announce(run: "Run") -> None:
    open_runs.add(run)
    for observer in tuple(observers):
        observer(run)


def _forget_all() -> None:
    observers.clear()
    open_runs.clear()


# A forked child has an observer's locks, perhaps taken, but not the threads that would free them.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)
