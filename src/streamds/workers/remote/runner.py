"""Having rows computed away from a stage's own threads, whatever happens to the workers."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import ClassVar

from streamds.core.columns import Column
from streamds.runtime.counters import Cost
from streamds.runtime.stage import Stage
from streamds.workers.remote.jobs import Job, Result
from streamds.workers.remote.objects import pickled, restored
from streamds.workers.row_buffer import RowBuffer
from streamds.workers.steps import Steps


class WorkerDied(RuntimeError):
    """The job is lost, and another worker may be tried."""


class Unavailable(Exception):
    """No job can be run, through no fault of any row. Its ``__cause__`` says why."""

    def __init__(self, cause: BaseException) -> None:
        self.__cause__ = cause


class Runner(ABC):
    """Serves one stage for a whole run. Each of the stage's threads runs one job at a time."""

    stretch: ClassVar[int] = 1
    """How many times as long as a thread's its jobs should be, to pay for sending them."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.is_closed = False
        self.pickles = True
        self.spent = Cost(0.0)  # By the workers alone, without travel and queueing.
        self._spending = threading.Lock()
        self._is_stale = True
        self._preparing = threading.Lock()

    def refresh(self) -> None:
        self._is_stale = True

    def catch_up(self, steps: Steps) -> None:
        """Prepare, if that has not been done since the last `refresh`."""
        with self._preparing:
            if self._is_stale:
                self._is_stale = False
                try:
                    self.prepare(steps)
                except BaseException:
                    self._is_stale = True  # Or the other threads would use the old steps.
                    raise

    @abstractmethod
    def prepare(self, steps: Steps) -> None:
        """Take the steps as they are now, for the jobs to come. It may block."""

    @abstractmethod
    def run(self, job: Job) -> AbstractContextManager[Result]:
        """The result's arrays may be read only, and only within the block."""

    def charge(self, cost: Cost) -> None:
        """Count a job's cost to its worker. The thread that waited for it has counted the time."""
        self.stage.counters.charge(Cost(0.0, cost.cpu, cost.system))
        with self._spending:
            self.spent = Cost._make(map(sum, zip(self.spent, cost, strict=True)))

    def most_rows(self, job_timeout: float | None) -> int | None:
        """The limit on the rows of one job, if there is one."""
        return None

    def linger(self) -> None:  # noqa: B027
        """See `WorkerPool`."""

    def close(self, *, even_lingering: bool) -> None:
        """See `WorkerPool`."""
        self.is_closed = True

    def check_wanted(self) -> None:
        if self.is_closed:
            raise Unavailable(RuntimeError("the pipeline has stopped"))


# A job that kills its worker is sent again in this many parts, and so on down to single rows.
_PARTS = 8
MOST_DEATHS_ON_A_ROW = 4


def work_remotely(
    runner: Runner, whole: Job, arguments: Callable[[slice], list[Column]], rows: RowBuffer
) -> float:
    """Append results from row ``rows.count`` of the job on. Gives the seconds that they took."""
    stage, total = runner.stage, len(whole.positions)
    size, deaths, seconds = runner.most_rows(whole.timeout) or total, 0, 0.0
    is_searching = False
    while True:
        part = slice(rows.count, min(rows.count + size, total))
        columns, stuck = pickled(arguments(part), whole.inputs if whole.travels else ())
        if stuck is not None and not len(columns[0]):
            raise stuck
        job = replace(whole, positions=whole.positions[part][: len(columns[0])], arguments=columns)
        try:
            with runner.run(job) as result:
                error, cost = result.error, result.cost
                stage.counters.charge_steps(result.step_seconds)
                took_all = _append(result, rows)
                del result  # It may hold shared memory, which a traceback should not keep open.
        except Unavailable as unavailable:
            raise stage.failure(unavailable.__cause__ or unavailable) from None
        except WorkerDied as died:
            if runner.is_closed:
                raise stage.failure(died) from None
            deaths = deaths + 1 if len(job.positions) == 1 else 0
            if deaths == MOST_DEATHS_ON_A_ROW:
                raise WorkerDied(
                    f"{died}, in each of {deaths} tries at this row"
                ) from died.__cause__
            stage.warn_once("death", f"{died}; its rows are being redone, and none is lost")
            size, is_searching = max(len(job.positions) // _PARTS, 1), True
            continue
        runner.charge(cost)
        seconds, deaths = seconds + cost.seconds / runner.stretch, 0
        if error is not None and took_all:
            raise error.unpack()
        # Rows given back would come round as one large job, and the search would start again.
        if rows.count == total or not rows.has_room or (rows.full and not is_searching):
            return seconds


def _append(result: Result, rows: RowBuffer) -> bool:
    """False if there is no room for some of the rows, or for the one after them."""
    for row in zip(*map(restored, result.columns), strict=True):
        if not rows.has_room:
            return False
        rows.append_values(row)
    return rows.has_room
