"""One stretch of profiling: it attaches to runs, and samples them from a thread of its own."""

import contextlib
import dataclasses
import os
import threading
import time
import weakref

from streamds.core import settings
from streamds.core.cores import usable_cores
from streamds.engine import observers
from streamds.engine.observers import Listener
from streamds.engine.run import Run
from streamds.profiler.machine import GilProbe, read_machine
from streamds.profiler.profile import Profile
from streamds.profiler.trace import Trace
from streamds.profiler.watch import Ledger, Watch, describe

_PROBE_SECONDS = 0.025
_COLLECT_SECONDS = 0.1


class Recorder:
    """Hears of new iterators from its creation, and records between `start` and `stop`.

    Attributes:
        trace: That of the first iterator created or, failing one, of the first to give a row.
    """

    def __init__(self) -> None:
        read_machine()  # Imports psutil now, so that no run is charged for it.
        self.trace: Trace | None = None
        self.interval = settings.current().sampling_interval
        self._traced: weakref.ref[Run] | None = None
        self._watches: dict[Watch, weakref.ref[Run]] = {}
        self._ledgers: dict[str, Ledger] = {}
        self._lock = threading.RLock()
        self._sampler: tuple[threading.Thread, threading.Event] | None = None
        self._origin = 0.0
        observers.observers.append(self._on_new_run)

    @property
    def is_running(self) -> bool:
        return self._sampler is not None

    def start(self) -> None:
        with self._lock:
            self.interval = settings.current().sampling_interval
            self._ledgers, self._origin = {}, time.monotonic()
            stop = threading.Event()
            thread = threading.Thread(
                target=self._sample, args=[stop], name="profiler", daemon=True
            )
            self._sampler = thread, stop
            if self._on_new_run not in observers.observers:
                observers.observers.append(self._on_new_run)
            if self.trace is not None:
                self.trace.restart()
            for run in list(observers.open_runs):
                if run.pid == os.getpid():
                    self._attach(run)
            thread.start()

    def stop(self) -> None:
        if self._on_new_run in observers.observers:
            observers.observers.remove(self._on_new_run)
        sampler, self._sampler = self._sampler, None
        if sampler is None:
            return
        thread, stop = sampler
        stop.set()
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
            return Profile(usable_cores(), [ledger.snapshot() for ledger in self._ledgers.values()])

    def _on_new_run(self, run: Run) -> None:
        with self._lock:
            if self.trace is None:
                self.trace, self._traced = Trace(run), weakref.ref(run)
            if self.is_running:
                _ = self._attach(run).ledger  # It is reported even if it never gives a row.

    def _attach(self, run: Run) -> Watch:
        watch = Watch(run, self._ledger_for)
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

    def _ledger_for(self, watch: Watch) -> Ledger:
        """Iterators with the same ops share one, as when a loop makes one for each epoch."""
        ops = list(map(describe, watch.probes.stages))
        key = repr([dataclasses.replace(op, workers=0) if op.is_tuned else op for op in ops])
        with self._lock:
            ledger = self._ledgers.setdefault(key, Ledger(ops, self._origin))
            ledger.profile.iterators += 1
            reference = self._watches.get(watch)
            if self.trace is None and reference and (run := reference()) is not None:
                self.trace, self._traced = Trace(run), reference
                run.listeners += (self.trace,)
        return ledger

    def _collect(self) -> None:
        with self._lock:
            for watch, run in list(self._watches.items()):
                self._detach(watch) if watch.ended or run() is None else watch.collect()

    def _sample(self, stop: threading.Event) -> None:
        interval = self.interval / 1000
        collected = sampled = time.monotonic()
        with contextlib.closing(GilProbe()) as probe:
            while not stop.is_set():
                was_held = probe.sleep(min(_PROBE_SECONDS, interval), stop)
                for watch in list(self._watches):
                    watch.note_gil(was_held)
                now = time.monotonic()
                if now - collected >= min(_COLLECT_SECONDS, 5 * interval):
                    collected = now
                    self._collect()
                if self.trace is not None and (now - sampled >= interval or self.trace.ended):
                    sampled = now
                    self.trace.sample()
