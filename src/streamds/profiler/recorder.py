"""One stretch of profiling: it attaches to runs, and samples them from threads of its own."""

import contextlib
import dataclasses
import threading
import time
import weakref

from streamds.core import settings
from streamds.core.errors import InputError
from streamds.core.machine import usable_cores
from streamds.profiler.builder import ProfileBuilder
from streamds.profiler.machine import Children, GilProbe, read_machine
from streamds.profiler.mindspore_files import write_mindspore_files
from streamds.profiler.profile import Profile
from streamds.profiler.trace import Trace
from streamds.profiler.watch import Watch
from streamds.runtime import run as observers
from streamds.runtime.run import Listener, Run
from streamds.samplers.ranks import this_shard, whole_number

_PROBE_SECONDS = 0.025
_COLLECT_SECONDS = 0.1
# Past this many pipelines, those with the same ops count as one, so that memory stays bounded.
_MOST_TOLD_APART = 32


def rank_and_ranks() -> tuple[int, int]:
    """RANK_ID comes first, as in MindSpore, where it may be set alone just to number files."""
    if (rank := whole_number("RANK_ID")) is None:
        shard = this_shard()
        return shard["shard_id"], shard["num_shards"]
    with contextlib.suppress(InputError):
        return rank, this_shard()["num_shards"]
    return rank, 1


class Recorder:
    """Hears of new iterators from its creation, and records between `start` and `stop`.

    Attributes:
        trace: That of the first iterator created or, failing one, of the first to give a row.
        rank, ranks: As they were while pipelines ran. A process group may be gone by the end.
    """

    def __init__(self) -> None:
        self.rank, self.ranks = rank_and_ranks()
        read_machine()  # Imports psutil now, so that no run is charged for it.
        self.trace: Trace | None = None
        self.interval = settings.current().sampling_interval
        self._traced: weakref.ref[Run] | None = None
        self._watches: dict[Watch, weakref.ref[Run]] = {}
        self._builders: dict[object, ProfileBuilder] = {}
        self._lock = threading.RLock()
        self._sampler: tuple[list[threading.Thread], threading.Event] | None = None
        self._origin = 0.0
        observers.observers.append(self._on_new_run)

    @property
    def is_running(self) -> bool:
        return self._sampler is not None

    def start(self) -> None:
        with self._lock:
            self.interval = settings.current().sampling_interval
            self._builders, self._origin = {}, time.monotonic()
            stop = threading.Event()
            threads = [
                threading.Thread(target=work, args=[stop], name="profiler", daemon=True)
                for work in (self._probe_and_collect, self._sample_machine)
            ]
            self._sampler = threads, stop
            if self._on_new_run not in observers.observers:
                observers.observers.append(self._on_new_run)
            if self.trace is not None:
                self.trace.restart()
            for run in list(observers.open_runs):
                self._attach(run)
            for thread in threads:
                thread.start()

    def stop(self) -> None:
        if self._on_new_run in observers.observers:
            observers.observers.remove(self._on_new_run)
        sampler, self._sampler = self._sampler, None
        if sampler is None:
            return
        self._note_rank()
        threads, stop = sampler
        stop.set()
        for thread in threads:
            thread.join()
        with self._lock:
            for watch in list(self._watches):
                self._detach(watch)
            if self.trace is not None:
                self.trace.sample()
                self.trace.frozen = True

    def profile(self) -> Profile:
        with self._lock:
            self._collect()
            pipelines = [builder.snapshot() for builder in self._builders.values()]
            return Profile(usable_cores(), pipelines, self.rank, self.ranks)

    def save_mindspore_files(self, folder: str) -> None:
        if self.trace is not None:
            write_mindspore_files(folder, self.trace, self.interval, self.rank)

    def _note_rank(self) -> None:
        with contextlib.suppress(InputError):  # Profiling must not fail a run that has begun.
            if self.ranks == 1:
                self.rank, self.ranks = rank_and_ranks()

    def _on_new_run(self, run: Run) -> None:
        with self._lock:
            self._note_rank()
            if self.trace is None:
                self.trace, self._traced = Trace(run), weakref.ref(run)
            if self.is_running:
                _ = self._attach(run).builder  # It is reported even if it never gives a row.

    def _attach(self, run: Run) -> Watch:
        watch = Watch(run, self._builder_for)
        self._watches[watch] = weakref.ref(run)
        for stage in watch.probes.stages:
            stage.counters.watchers += 1
        run.listeners += (watch,)
        if self.trace is not None and self._traced is not None and self._traced() is run:
            run.listeners += (self.trace,)
        return watch

    def _detach(self, watch: Watch) -> None:
        watch.collect()
        for stage in watch.probes.stages:
            stage.counters.watchers -= 1
        if (run := self._watches.pop(watch)()) is not None:
            ours: list[Listener | None] = [watch, self.trace]
            run.listeners = tuple(each for each in run.listeners if each not in ours)

    def _builder_for(self, watch: Watch) -> ProfileBuilder:
        """Iterators with the same sources and ops share one, such as one for each epoch."""
        ops = watch.probes.describe()
        outline = repr([dataclasses.replace(op, workers=0) if op.is_tuned else op for op in ops])
        sources = [weakref.ref(stage.node) for stage in watch.probes.stages if not stage.inputs]
        with self._lock:
            key: object = (outline, *sources)
            if key not in self._builders and len(self._builders) >= _MOST_TOLD_APART:
                key = outline
            builder = self._builders.setdefault(key, ProfileBuilder(ops, self._origin))
            builder.profile.iterators += 1
            reference = self._watches.get(watch)
            if self.trace is None and reference and (run := reference()) is not None:
                self.trace, self._traced = Trace(run), reference
                run.listeners += (self.trace,)
        return builder

    def _collect(self) -> None:
        with self._lock:
            for watch, run in list(self._watches.items()):
                if watch.ended or run() is None:
                    self._detach(watch)
                else:
                    watch.collect()

    def _probe_and_collect(self, stop: threading.Event) -> None:
        collected = time.monotonic()
        with contextlib.closing(GilProbe()) as probe:
            while not stop.is_set():
                was_held = probe.sleep(_PROBE_SECONDS, stop)
                for watch in list(self._watches):
                    watch.note_gil(was_held)
                if time.monotonic() - collected >= min(_COLLECT_SECONDS, self.interval / 200):
                    collected = time.monotonic()
                    self._collect()

    def _sample_machine(self, stop: threading.Event) -> None:
        """Apart from the probe: this makes many system calls, and each may wait for the GIL."""
        interval, sampled, children = self.interval / 1000, time.monotonic(), Children()
        children.advance()
        while not stop.wait(min(_COLLECT_SECONDS, interval)):
            seconds = children.advance()
            for watch in list(self._watches):
                watch.note_children(seconds)
                watch.children_megabytes = children.megabytes
            is_due = time.monotonic() - sampled >= interval
            if self.trace is not None and (is_due or self.trace.ended):
                sampled = time.monotonic()
                self.trace.sample()
