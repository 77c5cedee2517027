"""Some rows to compute away from the stage, and how whoever gets them does that."""

import copy
import functools
import os
import pickle
import random
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamds.core.cells import Array
from streamds.core.columns import Column, cells_of
from streamds.core.randomness import bits
from streamds.engine.counters import Cost
from streamds.engine.node import Names
from streamds.engine.ordered import call_per_row
from streamds.engine.row_buffer import RowBuffer
from streamds.executors.remote_errors import PackedError
from streamds.executors.steps import Steps
from streamds.executors.timeouts import with_timeout

_MOST_STEPS_KEPT = 16
_INTERPRETER = os.urandom(8)

_received: dict[bytes, Steps] = {}


def _this_process() -> tuple[bytes, int]:
    return _INTERPRETER, os.getpid()


@dataclass(frozen=True)
class Job:
    """The worker stops early, and the rest is sent again, after `max_bytes` or `max_seconds`."""

    key: int
    positions: Array
    arguments: list[Column]
    outputs: Names
    splits: tuple[type, ...]
    max_bytes: int
    max_seconds: float
    timeout: float | None
    times_steps: bool
    sender: tuple[bytes, int] = field(default_factory=_this_process)


@dataclass(frozen=True)
class Result:
    """The rows that were finished and, if the next one failed, why."""

    columns: list[Column]
    error: PackedError | None
    cost: Cost
    step_seconds: dict[str, float]


def run_job(steps: Steps, job: Job, on_row: Callable[[int], None] | None = None) -> Result:
    """`on_row` is told the index of each row as it begins."""
    began, positions = Cost.now(), job.positions.tolist()
    rows = RowBuffer(job.outputs, len(positions), job.max_bytes, job.splits)
    seconds: defaultdict[str, float] = defaultdict(float)
    function = with_timeout(steps.function(seconds if job.times_steps else None), job.timeout)
    owns_globals, deadline = job.sender != _this_process(), began.seconds + job.max_seconds

    def call(*values: Any) -> Any:
        if on_row is not None:
            on_row(rows.count)
        if owns_globals:
            _seed_globals(bits(job.key, positions[rows.count]))
        result = function(*values)
        if time.perf_counter() > deadline:
            rows.interrupt()
        return result

    error = None
    try:
        # What arrives may be read-only, or in memory that the next job will overwrite.
        arguments = [cells_of(column) for column in copy.deepcopy(job.arguments)]
        call_per_row(call, arguments, job.positions, job.key, rows)
    except BaseException as caught:
        error = PackedError.of(caught)
    return Result(list(rows.take()[1].values()), error, began.until_now(), dict(seconds))


def run_shipped(digest: bytes, fetch: Callable[[], bytes] | None, job: Job) -> Result | None:
    """For a worker that may have these steps already. None if it needs `fetch` to get them."""
    steps = _received.get(digest)
    if steps is None:
        if fetch is None:
            return None
        steps = _received[digest] = pickle.loads(fetch())
        for stale in list(_received)[:-_MOST_STEPS_KEPT]:
            _received.pop(stale, None)
    return run_job(steps, job)


def carrying(payload: bytes) -> Callable[[], bytes]:
    """A `fetch` that travels with the payload."""
    return functools.partial(bytes, payload)


def _seed_globals(row_key: int) -> None:
    # Each has a seed of its own, since `random` and NumPy make the same stream from the same one.
    random.seed(bits(row_key, -2))
    np.random.seed(divmod(bits(row_key, -3), 2**32))
    if (generator := getattr(sys.modules.get("torch"), "default_generator", None)) is not None:
        generator.manual_seed(bits(row_key, -4))
