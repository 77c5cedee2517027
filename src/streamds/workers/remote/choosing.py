"""The runner of a stage whose functions do not run on its own threads."""

from concurrent.futures import Executor

from streamds.runtime.stage import Stage
from streamds.workers.executor import ExecutorSpec
from streamds.workers.remote.on_executor import OnExecutor
from streamds.workers.remote.on_ray import OnRay
from streamds.workers.remote.payload import CannotTravel
from streamds.workers.remote.runner import Runner
from streamds.workers.steps import Steps


async def prepared_runner(stage: Stage, spec: ExecutorSpec, steps: Steps) -> Runner | None:
    """None if the stage has fallen back on a thread."""
    if not isinstance(runner := stage.workers.pool, Runner):
        runner = stage.workers.pool = await stage.workers.call(_new_runner, stage, spec)
        if isinstance(runner, OnRay) and not getattr(stage.node, "num_parallel_workers", None):
            stage.workers.concurrency = await stage.workers.call(runner.tasks_at_once)
    try:
        await stage.workers.call(runner.catch_up, steps)
    except CannotTravel as error:
        if spec.executor is not None:
            raise
        # Code that was written for processes of its own may not be safe on several threads.
        stage.workers.executor, stage.workers.concurrency = "thread", 1
        advice = "Pass python_multiprocessing=False if it is safe on several"
        stage.warn_once("travel", f"it will run on one thread, since {error}. {advice}")
        return None
    return runner


def _new_runner(stage: Stage, spec: ExecutorSpec) -> Runner:
    if isinstance(spec.executor, Executor):
        return OnExecutor(stage, spec.executor)
    if spec.executor == "ray":
        return OnRay(stage, spec.options or {})
    from streamds.workers.remote.process_pool import ProcessPool  # It needs a POSIX system.

    return ProcessPool(stage)
