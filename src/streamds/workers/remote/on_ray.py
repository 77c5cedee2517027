"""Jobs as tasks on the Ray cluster that the user has started or joined."""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from typing import Any

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.lazy import extra
from streamds.runtime.stage import Stage
from streamds.runtime.workers import working_through
from streamds.workers.remote.jobs import Job, Result, run_shipped
from streamds.workers.remote.payload import pack
from streamds.workers.remote.runner import Runner, Unavailable, WorkerDied
from streamds.workers.steps import Steps

_POLL_SECONDS = 0.1
_MOST_TASKS = 256
_MOST_NODES_LOST_ON_A_JOB = 16
_RESOURCES = {"num_cpus": "CPU", "num_gpus": "GPU", "memory": "memory"}
_ACCELERATOR_SHARE = 0.001  # What Ray asks for, to find a node of that type.


class OnRay(Runner):
    stretch = 4

    def __init__(self, stage: Stage, options: Mapping[str, Any]) -> None:
        super().__init__(stage)
        self._ray = extra("ray", "ray", 'executor="ray"')
        self._options = {"num_cpus": 1, **options}
        self._task: Any = None
        self._steps: tuple[bytes, Any] = (b"", None)
        self._connection: object = None
        self._loan: _Loan | None = None

    def tasks_at_once(self) -> int:
        """Enough to fill the cluster, with another on its way to each place."""
        return max(min(2 * self._places(), _MOST_TASKS), 2)

    def prepare(self, steps: Steps) -> None:
        ray, shipment = self._connected(), pack(steps)
        context = ray.get_runtime_context()
        connection = context.get_job_id(), context.get_node_id()
        if connection != self._connection:
            if not self._places():  # An autoscaler may yet add one.
                needs = f"no Ray node has {self._needs()}, so its tasks will wait for one that does"
                self.stage.warn_once("resources", needs)
            # We send lost jobs again ourselves, so that a row which kills its worker can be named.
            # Without max_calls, Ray would start a new worker for each task that has a GPU.
            # By default, tasks may be kept in the caller's placement group, which the caller fills.
            options = {"scheduling_strategy": "DEFAULT", **self._options}
            self._task = ray.remote(**options, max_retries=0, max_calls=0)(_run_task)
            is_nested = getattr(context.worker, "mode", None) == ray.WORKER_MODE
            if (
                is_nested
                and self._options["num_cpus"]
                and "scheduling_strategy" not in self._options
            ):
                self._loan = _Loan(ray, options)
        if (connection, shipment.digest) != (self._connection, self._steps[0]):
            # An array reaches each node once, and its tasks map it with no copy.
            self._steps = shipment.digest, ray.put(np.frombuffer(shipment.payload, np.uint8))
        self._connection = connection

    @contextlib.contextmanager
    def run(self, job: Job) -> Iterator[Result]:
        errors = self._ray.exceptions
        for tries in range(1, _MOST_NODES_LOST_ON_A_JOB + 1):
            try:
                result = self._result_of(job)
                break
            except (errors.WorkerCrashedError, errors.OutOfMemoryError) as died:
                raise WorkerDied(f"its Ray worker died ({type(died).__name__})") from died
            except Exception as error:  # No row is to blame: a row's own error comes as a result.
                if not _is_loss_of_node(error, errors) or tries == _MOST_NODES_LOST_ON_A_JOB:
                    raise Unavailable(error) from error
            redone = "a Ray node was lost; its rows are being redone, and none is lost"
            self.stage.warn_once("node", redone)
            time.sleep(_POLL_SECONDS * (tries - 1))  # Ray may not know yet that it is gone.
            self.check_wanted()
        yield result

    def _result_of(self, job: Job) -> Result:
        with working_through(), self._placed() as task:
            return self._awaited(task.remote(*self._steps, job))

    @contextlib.contextmanager
    def _placed(self) -> Iterator[Any]:
        """The remote function, on the caller's own CPUs while the cluster has no room for it."""
        self._connected()
        while (loan := self._loan) is not None and not loan.room.done():
            if loan.places.acquire(timeout=_POLL_SECONDS):
                try:
                    self._require_open()
                    yield self._task.options(**loan.options)
                finally:
                    loan.places.release()
                return
            self._require_open()
        yield self._task

    def _require_open(self) -> None:
        self._connected()
        if self.is_closed:
            raise RuntimeError("the pipeline has stopped")

    def _awaited(self, task: Any) -> Result:
        # Unlike ray.wait, this leaves no thread inside Ray, which the user may shut down.
        done = task.future()
        while not wait([done], _POLL_SECONDS).done:
            ray = self._connected()
            if self.is_closed:
                ray.cancel(task)
                raise RuntimeError("the pipeline has stopped")
        return done.result()

    def _connected(self) -> Any:
        """Ray, if it has a cluster. Otherwise almost any call would start one."""
        if self._ray.is_initialized():
            return self._ray
        if self._connection is not None:
            raise RuntimeError("Ray has been shut down")
        raise InputError('executor="ray" needs a cluster; call ray.init() first')

    def _needs(self) -> dict[str, float]:
        needs = {name: self._options.get(option) for option, name in _RESOURCES.items()}
        needs |= self._options.get("resources") or {}
        if accelerator := self._options.get("accelerator_type"):
            needs[f"accelerator_type:{accelerator}"] = _ACCELERATOR_SHARE
        return {name: amount for name, amount in needs.items() if amount}

    def _places(self) -> int:
        """How many of its tasks the living nodes can run at once."""
        needs = self._needs() or {"CPU": 1}
        return sum(
            int(min(node["Resources"].get(name, 0) / amount for name, amount in needs.items()))
            for node in self._connected().nodes()
            if node["Alive"]
        )


class _Loan:
    """The CPUs of the Ray task or actor that iterates, which may be all that the cluster has.

    Ray frees a task's CPUs only while its main thread is in ``ray.get``, and an actor's never.

    Attributes:
        room: Done once the cluster has found a place for an empty task with the op's needs.
        places: For the jobs that run on these CPUs until then.
        options: Those jobs' options, where they differ from the op's.
    """

    def __init__(self, ray: Any, options: Mapping[str, Any]) -> None:
        context, key = ray.get_runtime_context(), repr(options)
        if key not in _trials or _trials[key][1].done():
            trial = ray.remote(**options, max_calls=0)(_do_nothing).remote()
            _trials[key] = trial, trial.future()
        self.room = _trials[key][1]
        held = context.get_assigned_resources().get("CPU", 0)
        self.places = threading.Semaphore(max(int(held / options["num_cpus"]), 1))
        near = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        self.options = {
            "num_cpus": 0,
            "scheduling_strategy": near(context.get_node_id(), soft=True),
        }


# By their options. One that is still waiting serves later iterators too, or they would pile up.
_trials: dict[str, tuple[Any, Future[None]]] = {}


def _is_loss_of_node(error: Exception, errors: Any) -> bool:
    # In older releases, a worker that outlives its node's object store reports this.
    if isinstance(error, errors.RayTaskError) and "Broken pipe" in str(error.cause):
        return True
    losses = errors.NodeDiedError, errors.LocalRayletDiedError, errors.ObjectLostError
    return isinstance(error, losses)


def _do_nothing() -> None:
    pass


def _run_task(digest: bytes, payload: Array, job: Job) -> Result | None:
    return run_shipped(digest, payload.tobytes, job)
