"""Jobs as tasks on the Ray cluster that the user has started or joined."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from streamds.core.errors import InputError
from streamds.core.lazy import extra
from streamds.engine.stage import Stage
from streamds.engine.threads import working_through
from streamds.executors.jobs import Job, Result, run_shipped
from streamds.executors.runner import Runner, Unavailable, WorkerDied
from streamds.executors.shipment import pack
from streamds.executors.steps import Steps

_POLL_SECONDS = 0.1
_MOST_TASKS = 256
_LOSSES = (
    "LocalRayletDiedError",
    "NodeDiedError",
    "ObjectLostError",
    "OutOfMemoryError",
    "WorkerCrashedError",
)


class OnRay(Runner):
    stretch = 4

    def __init__(self, stage: Stage, options: Mapping[str, Any]) -> None:
        super().__init__(stage)
        self._ray = ray = extra("ray", "ray", 'executor="ray"')
        if not ray.is_initialized():
            raise InputError('executor="ray" needs a cluster; call ray.init() first')
        self._options = {"num_cpus": 1, **options}
        # Lost jobs are sent again by us, so that a row which kills its worker can be named.
        self._task = ray.remote(_run_task).options(**self._options, max_retries=0)
        self._losses = tuple(getattr(ray.exceptions, name) for name in _LOSSES)
        self._steps: tuple[bytes, list[Any]] = (b"", [])

    def tasks_at_once(self) -> int:
        """Enough to fill the cluster, with another on its way to each place."""
        options, there = self._options, self._ray.cluster_resources()
        wanted = {"CPU": options["num_cpus"], "GPU": options.get("num_gpus")}
        wanted |= options.get("resources") or {}
        places = [there.get(name, 0) / amount for name, amount in wanted.items() if amount]
        return max(min(2 * int(min(places, default=there.get("CPU", 1))), _MOST_TASKS), 2)

    def prepare(self, steps: Steps) -> None:
        shipment = pack(steps)
        if shipment.digest != self._steps[0]:
            # Ray fetches a bare reference for every task, and leaves one in a list alone.
            self._steps = shipment.digest, [self._ray.put(shipment.payload)]

    @contextlib.contextmanager
    def run(self, job: Job) -> Iterator[Result]:
        try:
            result = self._result_of(job)
        except self._losses as lost:
            raise WorkerDied(f"its Ray worker was lost ({type(lost).__name__})") from lost
        except Exception as error:  # A row's own error comes as a result.
            raise Unavailable(error) from error
        yield result

    def _result_of(self, job: Job) -> Result:
        ray = self._ray
        if not ray.is_initialized():  # Any call would now start a new cluster.
            raise RuntimeError("Ray has been shut down")
        done = self._task.remote(*self._steps, job)
        with working_through(None, list):
            while not ray.wait([done], timeout=_POLL_SECONDS)[0]:
                if not ray.is_initialized():
                    raise RuntimeError("Ray has been shut down")
                if self.is_closed:
                    ray.cancel(done)
                    raise RuntimeError("the pipeline has stopped")
        return ray.get(done)


def _run_task(digest: bytes, payload: list[Any], job: Job) -> Result | None:
    import ray

    return run_shipped(digest, functools.partial(ray.get, payload[0]), job)
