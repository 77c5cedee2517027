"""Queries over part of the first pipeline's trace."""

import bisect
from collections.abc import Callable

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.profiler.trace import Sample, Trace
from streamds.profiler.utilization import machine_percent, op_percent


class Window:
    """An epoch, some steps or a stretch of time. Get one from a `ProfilingManager`.

    A query gives a value for each step, or for each sample. A window too short to hold a sample
    gives the one that covers it. Times are in milliseconds, and sizes in rows. With a device,
    a step's queue is the one that feeds the transfer, just before the row was fetched.

    Example:
        >>> manager = ds.ProfilingManager()
        >>> manager.init()
        >>> manager.start()
        >>> rows = list(ds.NumpySlicesDataset([1, 2, 3]))
        >>> manager.stop()
        >>> len(manager.by_step(2, 3).batch_time())
        2
    """

    def __init__(
        self, trace: Trace, steps: Callable[[], range], times: Callable[[], tuple[float, float]]
    ) -> None:
        self._trace = trace
        self._steps = steps
        self._times = times

    def user_cpu(self, op_id: int | None = None) -> list[int]:
        """Per sample: percent of the machine or, for one op, of one core."""
        return self._cpu("user", op_id)

    def sys_cpu(self, op_id: int | None = None) -> list[int]:
        """As `user_cpu`, for time in the kernel."""
        return self._cpu("system", op_id)

    def batch_time(self) -> list[float]:
        """Per step: how long the consumer waited or, with a device, the time to fetch and push."""
        return self._records()["wait"].tolist()

    def pipeline_time(self) -> list[float]:
        """Per step: the batch time less the push time."""
        records = self._records()
        return (records["wait"] - records["push"]).tolist()

    def push_time(self) -> list[float]:
        """Per step: the time to push the row to a device, or 0 if there is none."""
        return self._records()["push"].tolist()

    def connector_size(self, op_id: int | None = None) -> list[int]:
        """Per step: the rows ready after it. For one op, per sample: the rows in its queue."""
        if op_id is None:
            return self._records()["size"].astype(int).tolist()
        index = self._trace.stage_index(op_id) or 0
        return [sample.queues[index].rows for _, sample in self._intervals()]

    def connector_capacity(self) -> list[int]:
        """Per step: how many rows could have been ready."""
        return self._records()["capacity"].astype(int).tolist()

    def empty_queue_frequency(self) -> float:
        """The share of steps that left no row ready."""
        sizes = self.connector_size()
        return sizes.count(0) / max(len(sizes), 1)

    def _cpu(self, kind: str, op_id: int | None) -> list[int]:
        if op_id is None:
            return [machine_percent(*pair, kind) for pair in self._intervals()]
        index = self._trace.stage_index(op_id)
        return [op_percent(*pair, kind, index) for pair in self._intervals()]

    def _records(self) -> Array:
        steps = self._steps()
        return self._trace.steps.read(steps.start, steps.stop)

    def _intervals(self) -> list[tuple[Sample, Sample]]:
        start, end = self._times()
        pairs = self._trace.intervals(until=end)
        inside = [pair for pair in pairs if start <= pair[1].time <= end]
        return inside or [pair for pair in pairs if pair[0].time <= end][-1:] or pairs[:1]


def epoch_window(trace: Trace, epoch: int) -> Window:
    count = len(trace.epoch_end_times)
    if not 1 <= checks.integer("epoch", epoch, -checks.INT32_MAX) <= count:
        raise InputError(f"epoch must be from 1 to the {count} that have ended, got {epoch}")
    steps = [0, *trace.epoch_end_steps][epoch - 1 : epoch + 1]
    start, end = [0.0, *trace.epoch_end_times][epoch - 1 : epoch + 1]
    return Window(trace, lambda: range(*steps), lambda: (start, end))


def step_window(trace: Trace, start_step: int, end_step: int) -> Window:
    checks.integer("start_step", start_step, 0, checks.INT64_MAX)
    checks.integer("end_step", end_step, 0, checks.INT64_MAX)

    def steps(start: int) -> range:
        first, last = trace.dropped_steps + 1, trace.dropped_steps + len(trace.steps)
        if not first <= start <= end_step <= last:
            raise InputError(
                f"steps {start_step} to {end_step} are not among those recorded, {first} to {last}"
            )
        return range(start - first, end_step - first + 1)

    def times() -> tuple[float, float]:
        chosen = steps(start_step)
        start = trace.steps.time_of(chosen.start - 1) if chosen.start else 0.0
        return start, trace.steps.time_of(chosen.stop - 1)

    # Step records take a start of 0 for 1, as MindSpore's always have.
    return Window(trace, lambda: steps(max(start_step, 1)), times)


def time_window(trace: Trace, start_time: float, end_time: float) -> Window:
    if checks.number("start_time", start_time) >= checks.number("end_time", end_time):
        raise InputError(f"start_time must be before end_time, got {start_time} and {end_time}")

    def steps() -> range:
        every = range(len(trace.steps))
        first = bisect.bisect_left(every, start_time, key=trace.steps.time_of)
        if first == len(every):
            raise InputError(f"no step ended at or after {start_time}")
        return every[first : bisect.bisect_right(every, end_time, key=trace.steps.time_of) + 1]

    return Window(trace, steps, lambda: (start_time, end_time))
