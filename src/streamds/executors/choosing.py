"""The runner of a stage whose functions do not run on its own threads."""

from concurrent.futures import Executor

from streamds.engine.stage import Stage
from streamds.executors.futures import OnExecutor
from streamds.executors.on_ray import OnRay
from streamds.executors.placement import Placement
from streamds.executors.runner import Runner
from streamds.executors.shipment import CannotTravel
from streamds.executors.steps import Steps


async def prepared_runner(stage: Stage, placement: Placement, steps: Steps) -> Runner | None:
    """None if the stage has fallen back on a thread."""
    if not isinstance(runner := stage.helpers, Runner):
        runner = stage.helpers = await stage.call(_new_runner, stage, placement)
        if isinstance(runner, OnRay) and not getattr(stage.node, "num_parallel_workers", None):
            stage.concurrency = await stage.call(runner.tasks_at_once)
    try:
        await stage.call(runner.catch_up, steps)
    except CannotTravel as error:
        if placement.executor is not None:
            raise
        # Code that was written for processes of its own may not be safe on several threads.
        stage.executor, stage.concurrency = "thread", 1
        advice = "Pass python_multiprocessing=False if it is safe on several"
        stage.warn_once("travel", f"it will run on one thread, since {error}. {advice}")
        return None
    return runner


def _new_runner(stage: Stage, placement: Placement) -> Runner:
    if isinstance(placement.executor, Executor):
        return OnExecutor(stage, placement.executor)
    if placement.executor == "ray":
        return OnRay(stage, placement.options or {})
    from streamds.executors.process_pool import ProcessPool  # It needs a POSIX system.

    return ProcessPool(stage)
