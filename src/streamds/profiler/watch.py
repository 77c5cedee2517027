"""Following one run, and adding what it does to its pipeline's profile."""

import contextlib
import itertools
import time
from collections.abc import Callable

from streamds.profiler.builder import ProfileBuilder
from streamds.profiler.machine import resident_megabytes
from streamds.profiler.probes import Probes, totals_of
from streamds.profiler.profile import Moment
from streamds.profiler.savings import has_scalable_image
from streamds.runtime.run import Run


class Watch:
    """The listener of one run. The consumer's thread only counts; `collect` does the rest."""

    def __init__(self, run: Run, builder_for: Callable[["Watch"], ProfileBuilder]) -> None:
        self.probes = Probes(run)
        self.ended = False
        self.children_megabytes = 0.0
        self._builder_for = builder_for
        self._builder: ProfileBuilder | None = None
        self._steady = self._is_starting = False
        self._last_received: float | None = None  # None between epochs.
        self._counts = self._collected = (0, 0.0, 0.0)  # Steps, waiting and consuming.
        self._worst_wait = 0.0
        self._seen = list(map(totals_of, self.probes.stages))
        self._seen_at = time.monotonic(), time.process_time()

    @property
    def builder(self) -> ProfileBuilder:
        if self._builder is None:
            self._builder = self._builder_for(self)
            # Only the pipeline's first start is start-up. A start for each epoch is a running cost.
            self._steady = self._builder.profile.steps > 0
        return self._builder

    def step(self, asked: float, received: float) -> None:
        builder = self.builder
        if self._steady:
            self._count(1, asked, received)
        else:
            with builder.lock:
                builder.profile.startup += received - asked
                self._counts = (1, 0.0, 0.0)
                self.collect()
                self._steady = True
        self._last_received = received

    def latency(self, seconds: float) -> None:
        self.builder.latencies.append(seconds)

    def epoch_end(self, asked: float, received: float) -> None:
        if self._steady:
            self._count(0, asked, received)
        self._last_received = None

    def end(self) -> None:
        self.ended = True

    def note_gil(self, was_held: bool) -> None:
        if self._is_in_use():
            self.builder.profile.gil_probes += 1
            self.builder.profile.gil_held += was_held

    def note_children(self, cpu_seconds: float) -> None:
        if self._is_in_use():
            self.builder.profile.children_cpu += cpu_seconds

    def _is_in_use(self) -> bool:
        return (self._last_received is not None or self._is_starting) and not self.ended

    def collect(self) -> None:
        """Add what has happened since the last call to the builder."""
        if self._builder is None:
            return
        with self._builder.lock:
            profile, counts = self._builder.profile, self._counts
            steps, waited, consumed = (a - b for a, b in zip(counts, self._collected, strict=True))
            self._collected = counts
            profile.steps += int(steps)
            profile.waited += waited
            profile.consumed += consumed
            (began, began_cpu), now = self._seen_at, (time.monotonic(), time.process_time())
            self._seen_at = now
            was_busy = self._collect_ops(self._builder)
            self._is_starting = self._steady and was_busy and not counts[0]
            is_active = bool(steps) or self._last_received is not None or self._is_starting
            if self._steady and is_active:
                profile.observed += now[0] - began
                profile.process_cpu += now[1] - began_cpu
            if was_busy or is_active:
                self._builder.moments.append(self._moment(self._builder, now[0]))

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
        self.builder.waits.append((asked, wait))

    def _collect_ops(self, builder: ProfileBuilder) -> bool:
        """True if any op was at work."""
        earlier, self._seen = self._seen, list(map(totals_of, self.probes.stages))
        was_busy = False
        for op, stage, spans, before, now in zip(
            builder.profile.ops, self.probes.stages, builder.spans, earlier, self._seen, strict=True
        ):
            done = now.statistics.since(before.statistics)
            was_busy = was_busy or done.busy > 0
            op.total, op.workers = op.total.plus(done), stage.workers.concurrency
            op.executor = stage.workers.executor  # It may have fallen back on a thread.
            op.hits += now.hits - before.hits
            op.misses += now.misses - before.misses
            if any(now.part_rows):
                counts = itertools.zip_longest(op.part_rows, now.part_rows, before.part_rows)
                op.part_rows = [(total or 0) + rows - was for total, rows, was in counts]
            if done.rows and (is_scalable := has_scalable_image(stage)) is not None:
                op.scalable_samples = [
                    op.scalable_samples[0] + 1,
                    op.scalable_samples[1] + is_scalable,
                ]
            if self._steady:
                away = now.away.since(before.away)
                op.steady = op.steady.plus(done)
                op.away_seconds += away.seconds
                op.away_cpu += away.cpu
                op.starts += now.starts - before.starts
                op.start_seconds += now.start_seconds - before.start_seconds
            op.paced_seconds += now.paced_seconds - before.paced_seconds
            for name, seconds in now.step_seconds.items():
                more = seconds - before.step_seconds.get(name, 0)
                op.step_seconds[name] = op.step_seconds.get(name, 0) + more
            latest = stage.counters.spans
            with contextlib.suppress(IndexError):  # Another profiler may be taking them too.
                spans.extend(latest.popleft() for _ in range(len(latest)))
        return was_busy

    def _moment(self, builder: ProfileBuilder, now: float) -> Moment:
        profile, queues = builder.profile, list(map(self.probes.occupancy, self.probes.stages))
        worst, self._worst_wait = self._worst_wait, 0.0
        return Moment(
            now - builder.origin,
            profile.steps,
            profile.waited,
            worst,
            time.process_time(),
            resident_megabytes() + self.children_megabytes,
            [queue.rows for queue in queues],
            [queue.capacity for queue in queues],
            [op.total.cpu for op in profile.ops],
        )
