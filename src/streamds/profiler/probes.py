"""Readings of a run's stages."""

import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from streamds.profiler.profile import OpProfile
from streamds.runtime.counters import Cost, OpStatistics
from streamds.runtime.queues import Occupancy
from streamds.runtime.run import Run
from streamds.runtime.stage import Stage
from streamds.workers.remote.runner import Runner


class Probes:
    """A run's stages, to take readings from. It does not keep the run, or its rows, alive."""

    def __init__(self, run: Run) -> None:
        self.stages = run.root.planned()
        self.has_epoch_loop = run.epochs != 1
        self._run = weakref.ref(run)

    def handed_over(self) -> int:
        run = self._run()
        return 0 if run is None else len(run.handed_over)

    def occupancy(self, stage: Stage) -> Occupancy:
        """An inline op has no queue, and reports its first input's."""
        if stage is not self.stages[0]:
            return self.occupancy(stage.inputs[0]) if stage.node.inline else stage.gauge.occupancy()
        output, extra = stage.gauge.occupancy(), self.handed_over()
        return Occupancy(output.rows + extra, output.capacity + extra, output.nbytes)


class Totals(NamedTuple):
    """What one stage has done since its run began. `away` is its remote workers' own part."""

    statistics: OpStatistics
    step_seconds: dict[str, float]
    away: Cost


def totals_of(stage: Stage) -> Totals:
    away = stage.pool.spent if isinstance(stage.pool, Runner) else Cost(0.0)
    return Totals(stage.counters.statistics(), stage.counters.step_seconds(), away)


def describe(stage: Stage) -> OpProfile:
    node = stage.node
    return OpProfile(
        stage.info.id,
        node.name,
        node.functions,
        [each.info.id for each in stage.inputs],
        node.inline,
        node.is_parallel,
        is_async=stage.calls is not None,
        is_tuned=stage.is_tuned,
        workers=stage.concurrency,
        executor=executor_of(stage),
    )


def executor_of(stage: Stage) -> str:
    executor = getattr(getattr(stage.node, "spec", None), "executor", None)
    return "thread pool" if isinstance(executor, ThreadPoolExecutor) else stage.executor
