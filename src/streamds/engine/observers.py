"""How a profiler hears of runs, without the engine knowing of any profiler."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol
from weakref import WeakSet

if TYPE_CHECKING:
    from streamds.engine.run import Run


class Listener(Protocol):
    """Hears what the consumer of one run does. Times are on the clock of ``time.monotonic``."""

    def step(self, asked: float, received: float) -> None:
        """The consumer got a row."""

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
