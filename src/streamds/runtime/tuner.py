"""Fits the concurrency of ops that were given none. It changes speed, and never the output.

The counters suggest a change, and throughput decides whether it stays: waiting on I/O, on the GIL
and on a free core all look alike from outside.
"""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from streamds.core.machine import usable_cores
from streamds.graph.node import Node
from streamds.runtime.counters import OpStatistics
from streamds.runtime.stage import Stage

MOST_WORKERS = 256
_TICK_SECONDS = 0.1
_TICKS_TO_MEASURE = 2
_LONGEST_REST = 256


class Period(NamedTuple):
    """What one op did over a stretch of time, and how many cores the whole process used."""

    seconds: float
    op: OpStatistics
    process_cores: float

    @property
    def rate(self) -> float:
        return self.op.rows / self.seconds


class Climber:
    """Chooses one op's number of workers, a period at a time."""

    def __init__(self, workers: int, cores: int, is_async: bool) -> None:
        self.workers = workers
        self.work_bytes = 0
        self._default = workers
        self._cores = cores
        self._is_async = is_async
        self._trial: tuple[int, float] | None = None  # The workers and rate before it.
        self._failures = 0
        self._rest = 0

    def observe(self, period: Period, affordable: int) -> None:
        if self._trial is not None:
            (before, rate), self._trial = self._trial, None
            # Fewer workers need only keep up. More must earn their memory and their threads.
            if period.rate < rate * (1.1 if self.workers > before else 0.95):
                self.workers, self._failures = before, self._failures + 1
                self._rest = min(2**self._failures, _LONGEST_REST)
                return
            self._failures = 0
        if self._rest:
            self._rest -= 1
            return
        most = max(min(affordable, MOST_WORKERS), self._default)
        if self.workers > most:
            self.workers = most
        elif ideas := [n for n in (min(n, most) for n in self._ideas(period)) if n != self.workers]:
            self._trial = self.workers, period.rate
            self.workers = ideas[self._failures % len(ideas)]

    def _ideas(self, period: Period) -> list[int]:
        op, workers = period.op, self.workers
        occupied = op.work + op.lent
        if occupied < 0.7 * workers * period.seconds or op.blocked > 0.1 * period.seconds:
            return []  # Something else sets the pace.
        ideas = []
        if workers > 1 and not self._is_async and 0.6 < op.cpu / period.seconds < 1.15:
            ideas.append(1)  # Several threads on one core's worth of CPU: likely the GIL.
        if period.process_cores < 0.85 * self._cores:
            if op.cpu < 0.6 * occupied:
                ideas.append(workers * (4 if period.process_cores < 0.3 else 2))
            elif workers < self._default:
                ideas.append(self._default)
        return ideas


def is_tuned(stage: Stage) -> bool:
    workers = stage.workers
    return workers.spec.is_tunable and workers.executor == "thread" and not stage.settings.workers


async def tune(stages: Sequence[Stage]) -> None:
    """Runs until cancelled."""
    await asyncio.gather(*map(_tune, stages))


# What was learned outlives a run, since many loops make a new iterator for each epoch.
_resting: WeakKeyDictionary[Node, Climber] = WeakKeyDictionary()


async def _tune(stage: Stage) -> None:
    climber = _resting.pop(stage.node, None)
    climber = climber or Climber(
        stage.workers.concurrency, usable_cores(), stage.workers.calls is not None
    )
    try:
        if climber.work_bytes == stage.workers.memory:  # Else its count may not be affordable.
            stage.workers.concurrency = climber.workers
        climber.workers, climber.work_bytes = stage.workers.concurrency, stage.workers.memory
        await asyncio.sleep(_TICK_SECONDS)
        while True:
            period = await _measure(stage)
            climber.observe(period, stage.workers.memory // (stage.workers.sizer.row_bytes or 1))
            if climber.workers != stage.workers.concurrency:
                stage.workers.concurrency = climber.workers
                await _measure(stage, ticks=1)  # Jobs from before the change are still finishing.
    finally:
        _resting[stage.node] = climber


async def _measure(stage: Stage, ticks: int = _TICKS_TO_MEASURE) -> Period:
    """Watch for long enough that each worker has finished a few rows."""
    began, began_cpu, before = time.monotonic(), time.process_time(), stage.counters.statistics()
    pause = ticks * _TICK_SECONDS
    while True:
        await asyncio.sleep(pause)
        done = stage.counters.statistics().since(before)
        if done.rows >= ticks * stage.workers.concurrency:
            seconds = time.monotonic() - began
            return Period(seconds, done, (time.process_time() - began_cpu) / seconds)
        pause = min(1.5 * pause, 10 * _TICK_SECONDS)
