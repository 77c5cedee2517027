"""Jobs on a user's ``concurrent.futures`` Executor, which stays theirs to shut down."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor, wait
from typing import Any

from streamds.runtime.stage import Stage
from streamds.runtime.workers import working_through
from streamds.workers.remote.jobs import Job, Result, carrying, run_job, run_shipped
from streamds.workers.remote.payload import CannotTravel, WorkerPayload, pack
from streamds.workers.remote.runner import Runner, Unavailable
from streamds.workers.steps import Steps

_POLL_SECONDS = 0.1


class OnExecutor(Runner):
    def __init__(self, stage: Stage, executor: Executor) -> None:
        super().__init__(stage)
        self._executor = executor
        self._steps: Steps | WorkerPayload

    def prepare(self, steps: Steps) -> None:
        try:
            self._steps = steps if isinstance(self._executor, ThreadPoolExecutor) else pack(steps)
        except CannotTravel:
            if isinstance(self._executor, ProcessPoolExecutor):
                raise
            self._steps = steps  # An executor of another kind may not need them pickled.
        self.pickles = not isinstance(self._steps, Steps)

    @contextlib.contextmanager
    def run(self, job: Job) -> Iterator[Result]:
        steps = self._steps
        if isinstance(steps, Steps):
            yield self._call(run_job, job, steps)
            return
        # A job cannot be sent to a chosen worker, so each asks for the steps when it lacks them.
        result = self._call(run_shipped, steps.digest, None, job)
        yield result or self._call(run_shipped, steps.digest, carrying(steps.payload), job)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            done = self._executor.submit(function, *arguments)
            with working_through():
                # A future that is cancelled before it runs never wakes those who wait.
                while not (wait([done], _POLL_SECONDS).done or done.cancelled()):
                    if self.is_closed:
                        done.cancel()
                        break
                    # A pool that breaks during a submit loses that job. Another gets the error.
                    if getattr(self._executor, "_broken", False):
                        self._executor.submit(int)
            return done.result(0)
        except Exception as error:  # A row's own error comes as a result.
            raise Unavailable(error) from error
