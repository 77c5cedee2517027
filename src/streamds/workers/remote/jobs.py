"""Some rows to compute away from the stage, and how whoever gets them does that."""

import copy
import functools
import os
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from streamds.core import settings
from streamds.core.cells import Array
from streamds.core.columns import Column
from streamds.core.randomness import bits
from streamds.graph.node import Names
from streamds.runtime.counters import Cost
from streamds.workers.on_threads import call_per_row
from streamds.workers.remote.errors import PackedError
from streamds.workers.remote.objects import pickled, restored
from streamds.workers.remote.payload import unpack
from streamds.workers.remote.seeding import Seeder
from streamds.workers.row_buffer import RowBuffer
from streamds.workers.row_rules import RowRule
from streamds.workers.steps import Steps
from streamds.workers.timeouts import with_timeout

_MOST_STEPS_KEPT = 16
_INTERPRETER = os.urandom(8)

_received: dict[bytes, tuple[Steps, Seeder]] = {}


def _this_process() -> tuple[bytes, int]:
    return _INTERPRETER, os.getpid()


@dataclass(frozen=True)
class Job:
    """The worker stops early, and the rest is sent again, after `max_bytes` or `max_seconds`.

    Attributes:
        inputs, outputs: The names of the columns.
        travels: Whether the job and its result are pickled.
    """

    key: int
    positions: Array
    arguments: list[Column]
    outputs: Names
    rule: RowRule
    inputs: Names
    travels: bool
    max_bytes: int
    max_seconds: float
    timeout: float | None
    times_steps: bool
    sender: tuple[bytes, int] = field(default_factory=_this_process)
    config: settings.Settings = field(default_factory=settings.current)


@dataclass(frozen=True)
class Result:
    """The rows that were finished and, if the next one failed, why."""

    columns: list[Column]
    error: PackedError | None
    cost: Cost
    step_seconds: dict[str, float]


def run_job(
    job: Job,
    steps: Steps,
    seeder: Seeder | None = None,
    on_row: Callable[[int], None] | None = None,
) -> Result:
    """`on_row` is told the index of each row as it begins."""
    began, positions = Cost.now(), job.positions.tolist()
    rows = RowBuffer(job.outputs, len(positions), job.max_bytes, job.rule)
    seconds: defaultdict[str, float] = defaultdict(float)
    boxed = any(isinstance(column, list) for column in job.arguments)
    function = steps.function(seconds if job.times_steps else None, boxed=boxed)
    function = with_timeout(function, job.timeout)
    deadline = began.seconds + job.max_seconds
    process = _this_process()
    if job.sender == process:  # Its generators are shared with the user's other threads.
        seeder = None
    else:
        settings.update(**vars(job.config))

    def call(*values: Any) -> Any:
        if on_row is not None:
            on_row(rows.count)
        if seeder is not None:
            seeder.seed(bits(job.key, positions[rows.count]))
        result = function(*values)
        if time.perf_counter() > deadline:
            rows.interrupt()
        return result

    error = None
    try:
        # What arrives may be read-only, or in memory that the next job will overwrite.
        arguments = list(map(restored, copy.deepcopy(job.arguments)))
        call_per_row(call, arguments, job.positions, job.key, rows)
    except BaseException as caught:
        if _this_process() != process:  # The function has forked, and this is the fork's exit.
            raise
        error = PackedError.of(caught)
    columns = list(rows.take()[1].values())
    if job.travels:
        columns, stuck = pickled(columns, job.outputs)
        error = error if stuck is None else PackedError.of(stuck)
    return Result(columns, error, began.until_now(), dict(seconds))


def run_shipped(digest: bytes, fetch: Callable[[], bytes] | None, job: Job) -> Result | None:
    """For a worker that may have these steps already. None if it needs `fetch` to get them."""
    unpacked = _received.get(digest)
    if unpacked is None:
        if fetch is None:
            return None
        unpacked = _received[digest] = unpack(fetch())
        for stale in list(_received)[:-_MOST_STEPS_KEPT]:
            _received.pop(stale, None)
    return run_job(job, *unpacked)


def carrying(payload: bytes) -> Callable[[], bytes]:
    """A `fetch` that travels with the payload."""
    return functools.partial(bytes, payload)
