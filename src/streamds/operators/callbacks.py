"""The classes that users extend to hear of a map's epochs and steps."""

import asyncio
import contextlib
import threading
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass
from typing import Any

from streamds.core import checks

HOOKS = ("ds_begin", "ds_epoch_begin", "ds_epoch_end", "ds_step_begin", "ds_step_end")
SYNC_HOOKS = ("sync_epoch_begin", "sync_step_begin")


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
        self._lock = threading.Lock()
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
