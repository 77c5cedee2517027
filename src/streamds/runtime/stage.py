"""The Stage: one Node for the length of one run, with its queue, workers and counters."""

import warnings
from collections import deque
from typing import Any, NamedTuple

from streamds.core.checks import INT64_MAX
from streamds.core.chunk import Origin
from streamds.core.error_policy import BadRow
from streamds.core.failures import Failed, failure_of
from streamds.core.settings import Settings
from streamds.graph.node import Names, Node
from streamds.graph.row_maps import Parts
from streamds.runtime.counters import OpCounters
from streamds.runtime.queues import Gauge
from streamds.runtime.stage_info import StageInfo
from streamds.runtime.workers import Threads, Workers

_MOST_BAD_ROWS_LISTED = 100_000


class Resources(NamedTuple):
    """What the stages of a graph draw on.

    Attributes:
        memory: Each one's share of the budget: half for its queue, and half for work in progress.
        threads: All those of the run, by who shares them.
    """

    memory: int
    threads: dict[object, Threads]

    def close(self) -> None:
        for threads in list(self.threads.values()):
            threads.close()


class Stage:
    """What an op's passes share.

    Args:
        host: The stage that made this one while running, and that reports for it.

    Attributes:
        columns: Empty for as long as they depend on a row that has yet to come.
        subpipeline: The latest graph that it has made while running, as flat_map does.
        stand_in: What does a map's work, if the device is to do the last of it.
    """

    def __init__(
        self,
        node: Node,
        inputs: list["Stage"],
        info: StageInfo,
        settings: Settings,
        resources: Resources,
        host: "Stage | None",
    ) -> None:
        self.node = node
        self.inputs = inputs
        self.info = info
        self.settings = settings
        self.columns: Names = ()
        self.state: Any = node.run_state()
        self.error_policy = node.error_policy(settings)
        self.subpipeline: Stage | None = None
        self.stand_in: Any = None
        self.resources = resources
        self.counters = OpCounters()
        spec, memory = node.workers(settings), resources.memory // 2
        kind = info.thread_group, spec.threads, spec.executor, spec.is_tunable
        threads = resources.threads.setdefault(kind, Threads(f"{node.name}{info.id}", spec.threads))
        self.workers = Workers(spec, threads, memory, self.counters)
        if spec.queue_depth is None:
            self.gauge = Gauge(settings.prefetch_size, memory)
        else:
            self.gauge = Gauge(spec.queue_depth, INT64_MAX)
        self.bad_rows: deque[BadRow] = (
            host.bad_rows if host else deque(maxlen=_MOST_BAD_ROWS_LISTED)
        )
        self._warned: dict[str, object] = host._warned if host else {}

    def __str__(self) -> str:
        return f"{self.node.name}(id={self.info.id})"

    def name_columns(self) -> None:
        """Work out `columns` if the inputs' are known, or fail if the op names a wrong one."""
        inputs = [each.columns for each in self.inputs]
        if isinstance(self.info.row_map, Parts):  # Any one speaks for all.
            known = self.columns or next(filter(None, inputs), ())
            inputs = [names or known for names in inputs]
        try:
            self.columns = (self.node.columns(inputs) if all(inputs) else ()) or self.columns
        except Exception as error:
            raise self.failure(error) from None

    def failure(
        self,
        cause: BaseException,
        row: int | None = None,
        origin: Origin | None = None,
        during: str | None = None,
    ) -> Failed:
        """The exception to raise for a fault in this op, naming whatever is known about it."""
        return failure_of(self.node.name, self.info.id, cause, row, origin or Origin(), during)

    def warn_once(self, subject: str, message: str) -> None:
        """Safe from any thread."""
        if self._warned.setdefault(subject, mine := object()) is mine:
            try:
                warnings.warn(f"{self}: {message}", RuntimeWarning, stacklevel=1)
            except RuntimeWarning as error:  # The user has made warnings errors.
                raise self.failure(error) from None

    def walk(self, *, subpipelines: bool = False) -> list["Stage"]:
        """This stage and all below it, root first."""
        made = self.subpipeline if subpipelines else None
        below = self.inputs if made is None else [*self.inputs, made]
        return [self, *(stage for each in below for stage in each.walk(subpipelines=subpipelines))]
