"""Following one run, and adding what it does to its pipeline's profile."""

import contextlib
import copy
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from streamds.engine.counters import Cost, Span
from streamds.engine.queues import Occupancy
from streamds.engine.run import Run
from streamds.engine.stage import Stage
from streamds.executors.runner import Runner
from streamds.profiler.machine import resident_megabytes
from streamds.profiler.profile import Moment, OpProfile, PipelineProfile
from streamds.profiler.thinned import Thinned

_MOST_MOMENTS = 400
_MOST_SPANS = 2000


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
        outlet, extra = stage.gauge.occupancy(), self.handed_over()
        return Occupancy(outlet.rows + extra, outlet.capacity + extra, outlet.nbytes)


def describe(stage: Stage) -> OpProfile:
    node = stage.node
    return OpProfile(
        stage.place.id,
        node.name,
        node.functions,
        [each.place.id for each in stage.inputs],
        node.inline,
        node.is_parallel,
        is_async=stage.calls is not None,
        is_tuned=stage.is_tuned,
        workers=stage.concurrency,
        executor=_executor_of(stage),
    )


def _executor_of(stage: Stage) -> str:
    executor = getattr(getattr(stage.node, "placement", None), "executor", None)
    return "thread pool" if isinstance(executor, ThreadPoolExecutor) else stage.executor


def _spent_away(stage: Stage) -> Cost:
    return stage.helpers.spent if isinstance(stage.helpers, Runner) else Cost(0.0)


class Ledger:
    """The profile of one pipeline while it is being gathered."""

    def __init__(self, ops: list[OpProfile], origin: float) -> None:
        self.profile = PipelineProfile(ops)
        self.origin = origin
        self.lock = threading.RLock()
        self.waits: deque[tuple[float, float]] = deque(maxlen=_MOST_SPANS)
        self.spans = [deque[Span](maxlen=_MOST_SPANS) for _ in ops]
        self.moments = Thinned[Moment](_MOST_MOMENTS, _merged)

    def snapshot(self) -> PipelineProfile:
        with self.lock:
            profile = copy.deepcopy(self.profile)
            profile.timeline = list(self.moments.items)
            profile.waits = [(began - self.origin, wait) for began, wait in self.waits.copy()]
            origin = self.origin + time.perf_counter() - time.monotonic()
            for op, spans in zip(profile.ops, self.spans, strict=True):
                op.spans = [span._replace(began=span.began - origin) for span in spans]
        return profile


def _merged(earlier: Moment, later: Moment) -> Moment:
    return later._replace(worst_wait=max(earlier.worst_wait, later.worst_wait))


class Watch:
    """The listener of one run. The consumer's thread only counts; `collect` does the rest."""

    def __init__(self, run: Run, ledger_for: Callable[["Watch"], Ledger]) -> None:
        self.probes = Probes(run)
        self.ended = False
        self._ledger_for = ledger_for
        self._ledger: Ledger | None = None
        self._steady = self._is_starting = False
        self._last_received: float | None = None  # None between epochs.
        self._counts = self._collected = (0, 0.0, 0.0)  # Steps, waiting and consuming.
        self._worst_wait = 0.0
        self._seen = [stage.counters.statistics() for stage in self.probes.stages]
        self._seen_steps = [stage.counters.step_seconds() for stage in self.probes.stages]
        self._seen_away = list(map(_spent_away, self.probes.stages))
        self._seen_at = time.monotonic(), time.process_time()

    @property
    def ledger(self) -> Ledger:
        if self._ledger is None:
            self._ledger = self._ledger_for(self)
            # Only the pipeline's first start is start-up. A start for each epoch is a running cost.
            self._steady = self._ledger.profile.steps > 0
        return self._ledger

    def step(self, asked: float, received: float) -> None:
        ledger = self.ledger
        if self._steady:
            self._count(1, asked, received)
        else:
            with ledger.lock:
                ledger.profile.startup += received - asked
                self._counts = (1, 0.0, 0.0)
                self.collect()
                self._steady = True
        self._last_received = received

    def epoch_end(self, asked: float, received: float) -> None:
        if self._steady:
            self._count(0, asked, received)
        self._last_received = None

    def end(self) -> None:
        self.ended = True

    def note_gil(self, was_held: bool) -> None:
        if self._is_in_use():
            self.ledger.profile.gil_probes += 1
            self.ledger.profile.gil_held += was_held

    def note_children(self, cpu_seconds: float) -> None:
        if self._is_in_use():
            self.ledger.profile.children_cpu += cpu_seconds

    def _is_in_use(self) -> bool:
        return (self._last_received is not None or self._is_starting) and not self.ended

    def collect(self) -> None:
        """Add what has happened since the last call to the ledger."""
        if self._ledger is None:
            return
        with self._ledger.lock:
            profile, counts = self._ledger.profile, self._counts
            steps, waited, consumed = (a - b for a, b in zip(counts, self._collected, strict=True))
            self._collected = counts
            profile.steps += int(steps)
            profile.waited += waited
            profile.consumed += consumed
            (began, began_cpu), now = self._seen_at, (time.monotonic(), time.process_time())
            self._seen_at = now
            was_busy = self._collect_ops(self._ledger)
            self._is_starting = self._steady and was_busy and not counts[0]
            is_active = bool(steps) or self._last_received is not None or self._is_starting
            if self._steady and is_active:
                profile.observed += now[0] - began
                profile.process_cpu += now[1] - began_cpu
            if was_busy or is_active:
                self._ledger.moments.append(self._moment(self._ledger, now[0]))

    def _count(self, steps: int, asked: float, received: float) -> None:
        count, waited, consumed = self._counts
        wait = received - asked
        self._counts = (
            count + steps,
            waited + wait,
            consumed + asked - (self._last_received or asked),
        )
        if wait > self._worst_wait:
            self._worst_wait = wait
        self.ledger.waits.append((asked, wait))

    def _collect_ops(self, ledger: Ledger) -> bool:
        """True if any op was at work."""
        was_busy = False
        for index, (op, stage) in enumerate(
            zip(ledger.profile.ops, self.probes.stages, strict=True)
        ):
            counters, before = stage.counters, self._seen[index]
            self._seen[index] = counters.statistics()
            done = self._seen[index].since(before)
            was_busy = was_busy or done.busy > 0
            op.total, op.workers = op.total.plus(done), stage.concurrency
            op.executor = _executor_of(stage)  # It may have fallen back on a thread.
            away, self._seen_away[index] = self._seen_away[index], _spent_away(stage)
            if self._steady:
                op.steady = op.steady.plus(done)
                op.away_seconds += self._seen_away[index].seconds - away.seconds
                op.away_cpu += self._seen_away[index].cpu - away.cpu
            earlier, self._seen_steps[index] = self._seen_steps[index], counters.step_seconds()
            for name, seconds in self._seen_steps[index].items():
                op.step_seconds[name] = (
                    op.step_seconds.get(name, 0) + seconds - earlier.get(name, 0)
                )
            with contextlib.suppress(IndexError):  # Another profiler may be taking them too.
                ledger.spans[index].extend(
                    counters.spans.popleft() for _ in range(len(counters.spans))
                )
        return was_busy

    def _moment(self, ledger: Ledger, now: float) -> Moment:
        profile, queues = ledger.profile, list(map(self.probes.occupancy, self.probes.stages))
        worst, self._worst_wait = self._worst_wait, 0.0
        return Moment(
            now - ledger.origin,
            profile.steps,
            profile.waited,
            worst,
            time.process_time(),
            resident_megabytes(),
            [queue.rows for queue in queues],
            [queue.capacity for queue in queues],
            [op.total.cpu for op in profile.ops],
        )
