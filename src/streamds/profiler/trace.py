"""The step-by-step record of the first pipeline, which the queries and MindSpore's files use."""

import itertools
import threading
import time
from array import array
from typing import NamedTuple

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.devices.transfer import Transfer
from streamds.profiler.machine import Reading, read_machine
from streamds.profiler.probes import Probes
from streamds.profiler.step_log import StepLog
from streamds.profiler.thinned import Thinned
from streamds.runtime.queues import Occupancy
from streamds.runtime.run import Run

_MOST_SAMPLES = 2048


def milliseconds() -> float:
    return time.monotonic() * 1000


class Sample(NamedTuple):
    """The lists have an entry for each stage. CPU times are running totals in seconds."""

    time: float
    machine: Reading
    queues: list[Occupancy]
    user: list[float]
    system: list[float]


class Trace:
    """Times are in milliseconds on the monotonic clock.

    Attributes:
        dropped_steps: How many steps came before the latest restart.
        channel: That of the pipeline's device queue, if it has one. Steps are then the sender's.
    """

    def __init__(self, run: Run) -> None:
        self.probes = Probes(run)
        root = run.root.node
        self.channel = root.channel if isinstance(root, Transfer) else None
        self.ended = False
        self.dropped_steps = 0
        self.steps = StepLog()
        self._gauge = run.root.gauge
        self._lock = threading.Lock()
        self._capacity, self._capacity_at = 1, 0.0
        self.restart()

    def restart(self) -> None:
        self.dropped_steps += len(self.steps)
        self.steps = StepLog()
        self.epoch_end_steps, self.epoch_end_times = array("q"), array("d")
        self.frozen = False
        self._samples = Thinned[Sample](_MOST_SAMPLES)
        self.sample()

    def step(self, asked: float, received: float) -> None:
        if self.channel is not None and (sent := self.channel.latest) is not None:
            fetch, push, queue = sent.fetch_seconds * 1000, sent.push_seconds * 1000, sent.feeding
            self.steps.append(received * 1000, fetch + push, queue.rows, queue.capacity, push)
            return
        if received - self._capacity_at > 0.001:  # Too slow to work out for each of many fast rows.
            self._capacity = self.probes.occupancy(self.probes.stages[0]).capacity
            self._capacity_at = received
        size = self._gauge.rows + self.probes.handed_over()
        self.steps.append(
            received * 1000, (received - asked) * 1000, size, max(size, self._capacity)
        )

    def latency(self, seconds: float) -> None:
        """MindSpore's files have no place for it."""

    def epoch_end(self, asked: float, received: float) -> None:
        self.epoch_end_steps.append(len(self.steps))
        self.epoch_end_times.append(received * 1000)

    def end(self) -> None:
        self.ended = True

    def sample(self) -> None:
        """Take a sample. The first one after the run's end is the last."""
        with self._lock:
            if self.frozen:
                return
            self.frozen = self.ended and bool(self._samples.items)
            stages = self.probes.stages
            used = [stage.counters.statistics() for stage in stages]
            user, system = [op.cpu - op.system for op in used], [op.system for op in used]
            queues = list(map(self.probes.occupancy, stages))
            self._samples.append(Sample(milliseconds(), read_machine(), queues, user, system))

    def intervals(self, until: float) -> list[tuple[Sample, Sample]]:
        """Each sample but the first, after the one before it. They reach `until` if they can."""
        if len(self._samples.items) < 2 or self._samples.items[-1].time < until:
            self.sample()
        return list(itertools.pairwise(self._samples.items))

    def stage_index(self, op_id: int) -> int | None:
        """None for the loop over epochs, which is op 0 where there is one."""
        count = len(self.probes.stages) + self.probes.has_epoch_loop
        checks.integer("op_id", op_id, -checks.INT32_MAX)
        if not 0 <= op_id < count:
            raise InputError(f"there is no op {op_id}; the ids are 0 to {count - 1}")
        index = op_id - self.probes.has_epoch_loop
        return None if index < 0 else index
