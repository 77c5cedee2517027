"""The classes that users extend to hear of a map's epochs and steps, and how they are called."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass
from typing import Any

from streamds.core import checks
from streamds.core.checks import INT64_MAX
from streamds.core.chunk import Chunk
from streamds.core.locks import CopyableLock
from streamds.graph.node import Chunks
from streamds.graph.parts import OnDemand
from streamds.graph.request import Hints
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage
from streamds.runtime.trio_callers import awaited_if_async

HOOKS = ("ds_begin", "ds_epoch_begin", "ds_epoch_end", "ds_step_begin", "ds_step_end")
SYNC_HOOKS = ("sync_epoch_begin", "sync_step_begin")
_EPOCHS_KEPT = 16  # A device queue may hold rows from a few epochs back.


@dataclass(frozen=True)
class RunContext:
    """Where an iterator is. Each number counts from 1, and is 0 before the first."""

    cur_epoch_num: int
    cur_step_num_in_epoch: int
    cur_step_num: int


class DSCallback:
    """Override some hooks, and pass an instance as ``map(..., callbacks=...)``.

    A step is one row through that map. Step hooks fire on steps 1, 1 + `step_size` and so on of
    each epoch. Hooks run one at a time on a worker thread, ahead of the consumer, and a step may
    begin before earlier ones have ended. Each gets a context with ``cur_epoch_num``,
    ``cur_step_num_in_epoch`` and ``cur_step_num``.

    Example:
        >>> class Announce(ds.DSCallback):
        ...     def ds_epoch_end(self, context):
        ...         print("rows:", context.cur_step_num)
        >>> rows = list(ds.NumpySlicesDataset([1, 2]).map(abs, callbacks=Announce()))
        rows: 2
    """

    step_size = 1  # On the class, since many subclasses never call __init__.

    def __init__(self, step_size: int = 1) -> None:
        self.step_size = checks.integer("step_size", step_size, 1)

    def ds_begin(self, ds_run_context: RunContext) -> None:
        """Called once for each iterator, before anything else."""

    def ds_epoch_begin(self, ds_run_context: RunContext) -> None:
        """Called when the consumer asks for an epoch's first row, before the map sees any."""

    def ds_epoch_end(self, ds_run_context: RunContext) -> None:
        """Called when the pipeline has made an epoch's last row."""

    def ds_step_begin(self, ds_run_context: RunContext) -> None:
        """Called before the map starts on a row."""

    def ds_step_end(self, ds_run_context: RunContext) -> None:
        """Called after the map has finished a row."""


class WaitedDSCallback(DSCallback):
    """A callback that makes the map wait for the trainer, so that it can act on the feedback.

    Override `sync_epoch_begin` or `sync_step_begin`, and have the training loop call `epoch_end`
    or `step_end`, and finally `end`. Set `step_size` to the rows that make one training step.
    Waiting longer than ``config.get_callback_timeout()`` is an error.

    Example:
        >>> class Feedback(ds.WaitedDSCallback):
        ...     offset = 0
        ...     def sync_step_begin(self, train_run_context, ds_run_context):
        ...         self.offset = train_run_context
        >>> feedback = Feedback()
        >>> data = ds.NumpySlicesDataset([1, 1, 1])
        >>> for (x,) in data.map(lambda x: x + feedback.offset, callbacks=feedback):
        ...     print(x)
        ...     feedback.step_end(int(x))
        1
        2
        3
    """

    def __new__(cls, *arguments: Any, **options: Any) -> "WaitedDSCallback":
        callback = super().__new__(cls)
        callback._reports = {"epoch": Reports(), "step": Reports()}
        return callback

    _reports: dict[str, "Reports"]

    def sync_epoch_begin(self, train_run_context: Any, ds_run_context: RunContext) -> None:
        """Called before each epoch but the first, with what the trainer gave `epoch_end`."""

    def sync_step_begin(self, train_run_context: Any, ds_run_context: RunContext) -> None:
        """Called before each step but the first, with what the trainer gave `step_end`."""

    def epoch_end(self, run_context: Any) -> None:
        """For the trainer to call: lets the map start its next epoch."""
        self._reports["epoch"].send(run_context)

    def step_end(self, run_context: Any) -> None:
        """For the trainer to call: lets the map take its next `step_size` rows."""
        self._reports["step"].send(run_context)

    def end(self, run_context: Any) -> None:
        """For the trainer to call: lifts all waits, until the next iterator starts."""
        for reports in self._reports.values():
            reports.send(run_context, final=True)


class Reports:
    """The trainer's latest word, sent from any thread and awaited on a pipeline's loop."""

    def __init__(self) -> None:
        self._lock = CopyableLock()
        self.restart()

    def restart(self) -> None:
        with self._lock:
            self._arrival: Future[None] = Future()
            self._latest = None
            self._final = False

    def send(self, report: Any, *, final: bool = False) -> None:
        with self._lock, contextlib.suppress(InvalidStateError):
            self._latest, self._final = report, self._final or final
            self._arrival.set_result(None)

    async def receive(self, *, wait: bool) -> Any:
        if wait:
            await asyncio.shield(asyncio.wrap_future(self._arrival))
        with self._lock:
            if not self._final:
                self._arrival = Future()
            return self._latest


def overrides(callback: DSCallback, hook: str) -> bool:
    method = getattr(callback, hook, None)
    default = getattr(WaitedDSCallback, hook)
    return method is not None and getattr(method, "__func__", method) is not default


def checked_callbacks(callbacks: Any) -> tuple[DSCallback, ...]:
    if callbacks is None:
        return ()
    listed = callbacks if isinstance(callbacks, list | tuple) else [callbacks]
    for callback in listed:
        if not isinstance(callback, DSCallback):
            raise checks.wrong_type("callbacks", "a DSCallback or a list of them", callback)
        if not any(overrides(callback, hook) for hook in HOOKS + SYNC_HOOKS):
            raise AttributeError(
                f"{type(callback).__name__} would never be called; override one of {list(HOOKS)}"
            )
    return tuple(listed)


class Hooks(OnDemand):
    """Fires a map's callbacks during one run."""

    def __init__(self, callbacks: Sequence[DSCallback]) -> None:
        self._callbacks = callbacks
        self._one_at_a_time = asyncio.Lock()
        self._epoch = 0
        self._steps = 0  # That have ended in this epoch.
        self._earlier_steps = 0
        self._wanted_steps = 0  # That have begun in this run, and were not merely replayed.
        # For each epoch: the epochs and the steps before it, and its own steps so far.
        self._counts: dict[int, list[int]] = {}
        self._running: int | None = None

    def save(self, epoch: int) -> Any:
        counts = self._counts.get(epoch)
        return [*counts[:2], self._steps] if counts and epoch == self._running else counts

    def load(self, epoch: int, saved: Any, *, is_in_pass: bool) -> None:
        self._counts[epoch] = [checks.integer("a count of steps", each, 0) for each in saved]

    async def begin_epoch(self, stage: Stage, epoch: int) -> None:
        is_first = not self._epoch
        if is_first:
            for callback in self._callbacks:
                if isinstance(callback, WaitedDSCallback):
                    for reports in callback._reports.values():
                        reports.restart()
                await self._fire(stage, callback, "ds_begin", 0)
        epochs_before, self._earlier_steps, self._steps = self._counts.setdefault(epoch, [0, 0, 0])
        self._epoch, self._running = epochs_before + 1, epoch
        for callback in self._callbacks:
            if not is_first:
                await self._follow_trainer(stage, callback, "epoch", 0)
            await self._fire(stage, callback, "ds_epoch_begin", 0)

    async def end_epoch(self, stage: Stage, epoch: int) -> None:
        self._counts[epoch + 1] = [self._epoch, self._earlier_steps + self._steps, 0]
        self._counts.pop(epoch - _EPOCHS_KEPT, None)
        for callback in self._callbacks:
            await self._fire(stage, callback, "ds_epoch_end", self._steps)

    async def around(self, current: Pass, hints: Hints, work: Callable[[Chunks], Chunks]) -> Chunks:
        """`work` on the input's rows, with the step hooks fired before and after each."""
        stage, log = current.stage, current.log
        # Callbacks count every row, so it seeks over only those that a saved run had counted.
        first = min(current.rows.first, log.bad_rows.input_of(log.reached))
        log.marks = log.marks or [self._steps]  # The steps before this pass.
        begun = log.marks[0] + first
        self._steps = begun - len(log.bad_rows) + len(log.bad_rows.between(first, INT64_MAX))
        pieces = current.read(hints, current.rows.from_at_most(first))
        async for chunk in work(current.closing(self._beginning(current, pieces, begun))):
            for piece, due in self._cut(chunk, self._steps, ["ds_step_end"]):
                for callback in due:
                    await self._fire(stage, callback, "ds_step_end", self._steps + 1)
                self._steps += len(piece)
                yield piece

    async def _beginning(self, current: Pass, pieces: Chunks, begun: int) -> Chunks:
        stage, first_wanted = current.stage, current.rows.start
        async for chunk in pieces:
            for piece, due in self._cut(chunk, begun, ["ds_step_begin", "sync_step_begin"]):
                for callback in due:
                    if self._wanted_steps >= callback.step_size:
                        await self._follow_trainer(stage, callback, "step", begun + 1)
                    await self._fire(stage, callback, "ds_step_begin", begun + 1)
                begun += len(piece)
                self._wanted_steps += int((piece.positions >= first_wanted).sum())
                yield piece

    def _cut(
        self, chunk: Chunk, before: int, hooks: list[str]
    ) -> Iterator[tuple[Chunk, list[DSCallback]]]:
        """The chunk, cut before each row that a hook is due on, and whose hooks those are."""
        listening = [c for c in self._callbacks if any(overrides(c, hook) for hook in hooks)]
        start = 0
        while start < len(chunk):
            waits = [(-(before + start) - 1) % callback.step_size + 1 for callback in listening]
            stop = start + min(waits, default=len(chunk))
            yield chunk[start:stop], [c for c in listening if (before + start) % c.step_size == 0]
            start = stop

    async def _follow_trainer(
        self, stage: Stage, callback: DSCallback, unit: str, step: int
    ) -> None:
        hook = f"sync_{unit}_begin"
        if not isinstance(callback, WaitedDSCallback) or not overrides(callback, hook):
            return
        seconds = stage.settings.callback_timeout
        try:
            async with asyncio.timeout(seconds):
                # By an epoch's first step the trainer has finished the last. If that one's final
                # rows were dropped, there is no new report to wait for.
                report = await callback._reports[unit].receive(wait=step != 1)
        except TimeoutError:
            raise TimeoutError(
                f"the trainer did not call {type(callback).__name__}.{unit}_end in {seconds} s; "
                "check that it does, and that step_size is the number of rows in a training step"
            ) from None
        await self._fire(stage, callback, hook, step, report)

    async def _fire(
        self, stage: Stage, callback: DSCallback, hook: str, step: int, *before_context: Any
    ) -> None:
        if not overrides(callback, hook):
            return
        context = RunContext(self._epoch, step, self._earlier_steps + step)
        try:
            async with self._one_at_a_time:
                result = await stage.workers.call(getattr(callback, hook), *before_context, context)
                await awaited_if_async(result)
        except Exception as error:
            raise stage.failure(error, during=f"{type(callback).__name__}.{hook}") from None
