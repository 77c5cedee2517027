"""What every place other than a stage's own threads offers."""

import threading
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import ClassVar

from streamds.engine.counters import Cost
from streamds.engine.stage import Stage
from streamds.executors.jobs import Job, Result
from streamds.executors.steps import Steps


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
        """See `Helpers`."""

    def close(self, *, even_lingering: bool) -> None:
        """See `Helpers`."""
        self.is_closed = True

    def check_wanted(self) -> None:
        if self.is_closed:
            raise Unavailable(RuntimeError("the pipeline has stopped"))
