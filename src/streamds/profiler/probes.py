"""Readings of a run's stages."""

import weakref
from typing import NamedTuple

from streamds.profiler.profile import OpProfile
from streamds.profiler.savings import steps_of
from streamds.runtime.counters import Cost, OpStatistics
from streamds.runtime.queues import Occupancy
from streamds.runtime.run import Run
from streamds.runtime.stage import Stage
from streamds.runtime.tuner import is_tuned


class Probes:
    """A run's stages, to take readings from. It does not keep the run, or its rows, alive."""

    def __init__(self, run: Run) -> None:
        self.stages = run.root.walk()
        caches = [stage for stage in self.stages if stage.node.role == "cache"]
        self._cached = {below for cache in caches for below in cache.walk()}
        self.has_epoch_loop = run.epochs != 1
        self._run = weakref.ref(run)

    def describe(self) -> list[OpProfile]:
        return [_describe(stage, is_cached=stage in self._cached) for stage in self.stages]

    def handed_over(self) -> int:
        run = self._run()
        return 0 if run is None else len(run.handed_over)

    def occupancy(self, stage: Stage) -> Occupancy:
        """An inline op has no queue, and reports its first input's."""
        if stage is not self.stages[0]:
            has_none = stage.node.inline and stage.inputs
            return self.occupancy(stage.inputs[0]) if has_none else stage.gauge.occupancy()
        output, extra = stage.gauge.occupancy(), self.handed_over()
        return Occupancy(output.rows + extra, output.capacity + extra, output.nbytes)


class Totals(NamedTuple):
    """What one stage has done since its run began. `away` is its remote workers' own part."""

    statistics: OpStatistics
    step_seconds: dict[str, float]
    away: Cost
    hits: int
    misses: int
    starts: int
    start_seconds: float
    part_rows: list[int]
    paced_seconds: float


def totals_of(stage: Stage) -> Totals:
    away = Cost(0.0) if stage.workers.pool is None else stage.workers.pool.spent
    counters = stage.counters
    return Totals(
        counters.statistics(),
        counters.step_seconds(),
        away,
        counters.hits,
        counters.misses,
        counters.starts,
        counters.start_seconds,
        [counters.part_rows[part] for part in range(len(stage.inputs))],
        counters.paced_seconds,
    )


def _describe(stage: Stage, *, is_cached: bool) -> OpProfile:
    node, spec = stage.node, stage.workers.spec
    steps, cacheable = steps_of(node)
    return OpProfile(
        stage.info.id,
        node.name,
        list(spec.functions),
        [each.info.id for each in stage.inputs],
        node.inline,
        spec.is_parallel,
        is_async=stage.workers.calls is not None,
        is_tuned=is_tuned(stage),
        workers=stage.workers.concurrency,
        executor=stage.workers.executor,
        steps=steps,
        cacheable_steps=0 if is_cached or node.role in ("transfer", "loader") else cacheable,
    )
