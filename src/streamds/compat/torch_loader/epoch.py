"""A DataLoader's iterator, which gives one epoch."""

import warnings
import weakref
from collections.abc import Callable
from typing import Any, Self

import torch
from torch.utils.data._utils.pin_memory import pin_memory

from streamds.compat.torch_loader import random_states, sampling
from streamds.compat.torch_loader.fetching import BatchSpec
from streamds.compat.torch_loader.loader_state import LoaderState
from streamds.compat.torch_loader.node import Task, Work, Workers
from streamds.compat.torch_loader.runners import EngineRunner, InlineRunner, Received
from streamds.compat.torch_loader.serving import Setup
from streamds.compat.torch_loader.starting import Start
from streamds.compat.torch_loader.workers import InProcesses, InThisProcess, Pin, Processes
from streamds.core.callables import name_of
from streamds.devices.choosing import device_for
from streamds.graph.parts import WorkerSpec


class Epoch:
    """Draws from the sampler on the consumer's thread, and keeps the workers supplied."""

    def __init__(self, loader: Any, state: LoaderState, *, is_async: bool) -> None:
        self._loader, self._state, self._is_async = loader, state, is_async
        self._begin()

    @classmethod
    def next_of(cls, loader: Any, state: LoaderState, *, is_async: bool) -> "Epoch":
        """With persistent workers, a loader has one iterator that starts again, as torch's has."""
        latest: Epoch | None = state.iterator() if loader.persistent_workers else None
        if latest is None or latest._is_async != is_async:
            return cls(loader, state, is_async=is_async)
        latest._begin()
        return latest

    def _begin(self) -> None:
        loader, state, is_async = self._loader, self._state, self._is_async
        _check_settings(loader)
        self._spec = BatchSpec.of(loader)
        self._is_iterable, self._count = self._spec.is_iterable, loader.num_workers
        self._outstanding = 0
        state.stop_latest(loader.persistent_workers)
        start = Start(loader, state, is_async=is_async)
        self._progress, self._cursor, self._fetcher = start.progress, start.cursor, start.fetcher
        state.progress, state.cursor = self._progress, self._cursor
        state.fetcher = None if is_async else self._fetcher
        self._runner = self._new_runner()
        state.iterator, state.stop_latest = weakref.ref(self), _stopper(self._runner)
        try:
            self._prefetch()
            if not is_async:
                self._runner.start()
        except BaseException:
            self._runner.close()
            raise

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._is_async:
            raise RuntimeError("this iterator is for `async for`; take another from the loader")
        if self._ask() and (received := self._runner.receive()) is not None:
            return self._deliver(received)
        self._finish()
        raise StopIteration

    async def __anext__(self) -> Any:
        if not self._is_async:
            raise RuntimeError("this iterator is for a plain `for`; use `async for` on the loader")
        assert isinstance(self._runner, EngineRunner)
        if self._ask() and (received := await self._runner.areceive()) is not None:
            return self._deliver(received)
        self._finish()
        raise StopAsyncIteration

    def __reduce__(self) -> Any:
        raise NotImplementedError("an iterator cannot be pickled; save the loader's state_dict()")

    def _new_runner(self) -> InlineRunner | EngineRunner:
        loader, progress, pin = self._loader, self._progress, _pinning(self._loader)
        device = None if loader.device is None else device_for(loader.device)
        workers: Workers
        if self._fetcher is not None:
            workers = InThisProcess(self._fetcher, pin)
        else:
            workers = InProcesses(self._processes(), progress.epoch, loader.persistent_workers, pin)
        if not self._is_iterable:
            progress.turn = (progress.drawn - len(progress.pending)) % len(progress.positions)
        first = progress.turn if loader.in_order else None
        work = Work(
            workers, list(progress.positions), first, loader.timeout, is_iterable=self._is_iterable
        )
        method = "__iter__" if self._is_iterable else "__getitem__"
        spec = WorkerSpec(
            len(progress.positions),
            executor="process" if self._count else "thread",
            is_parallel=True,
            functions=[f"{type(loader.dataset).__name__}.{method}", name_of(loader.collate_fn)],
        )
        kind = EngineRunner if self._count or self._is_async else InlineRunner
        return kind(self._state.node, spec, work, device)

    def _processes(self) -> Processes:
        loader, state, seed = self._loader, self._state, self._progress.base_seed
        if (kept := state.persistent_workers) is not None and len(kept.slots) == self._count:
            return kept
        assert seed is not None
        every, rank = loader.snapshot_every_n_steps or 0, sampling.process_rank()
        setup = Setup(self._spec, self._count, seed, loader.worker_init_fn, every, rank)
        processes = Processes(setup, loader.multiprocessing_context)
        state.keep_workers(processes if loader.persistent_workers else None)
        return processes

    def _prefetch(self) -> None:
        progress, work, count = self._progress, self._runner.work, len(self._progress.positions)
        for place, (number, index) in enumerate(sorted(progress.pending.items())):
            work.add((progress.turn + place) % count, Task(number, index))
        self._outstanding = len(progress.pending)
        if progress.is_exhausted:
            self._end_tasks()
        for number in range(self._outstanding, self._count * (self._loader.prefetch_factor or 0)):
            self._submit((number if self._is_iterable else progress.drawn) % count)

    def _ask(self) -> bool:
        """With no workers, a batch is made only when it is asked for. False after the end."""
        progress = self._progress
        if progress.is_running and not self._outstanding:  # Also if the sampler has raised.
            self._submit(progress.drawn % len(progress.positions))
        return progress.is_running

    def _submit(self, worker: int) -> None:
        progress, work = self._progress, self._runner.work
        if progress.before_first is None and not (self._is_iterable and self._count):
            progress.before_first = random_states.capture(sampling.generator_owners(self._loader))
        if self._is_iterable:
            work.add(worker, Task(progress.delivered + self._outstanding))
        elif progress.is_exhausted:
            return
        elif (index := self._cursor.draw()) is sampling.END:
            self._end_tasks()
            return
        else:
            progress.pending[progress.drawn - 1] = index
            work.add(worker, Task(progress.drawn - 1, index))
        self._outstanding += 1

    def _end_tasks(self) -> None:
        for worker in range(len(self._progress.positions)):
            self._runner.work.add(worker, None)

    def _deliver(self, received: Received) -> Any:
        assert received is not None
        (batch, fetched), progress = received, self._progress
        if fetched.is_late:
            raise RuntimeError(f"DataLoader timed out after {self._loader.timeout} seconds")
        progress.positions[fetched.worker] = fetched.position or progress.positions[fetched.worker]
        progress.delivered, self._outstanding = progress.delivered + 1, self._outstanding - 1
        progress.turn = (fetched.worker + 1) % len(progress.positions)
        if self._count:
            is_in_turn = self._loader.in_order and not self._is_iterable
            self._submit(progress.drawn % self._count if is_in_turn else fetched.worker)
        progress.pending.pop(fetched.number, None)  # Not if the sampler has raised in its place.
        if fetched.error is None:
            return batch
        try:
            raise fetched.error
        finally:
            del fetched, received  # Or the traceback would hold itself, and with it the workers.

    def _finish(self) -> None:
        if self._progress.is_running:
            self._progress.is_running = False
            self._progress.positions = self._runner.work.positions


def _stopper(runner: InlineRunner | EngineRunner) -> Callable[[bool], None]:
    reference, wait_if_stopped = weakref.ref(runner), runner.wait_if_stopped

    def stop(even_if_in_use: bool) -> None:
        if even_if_in_use and (latest := reference()) is not None:
            latest.close()
        wait_if_stopped()

    return stop


def _check_settings(loader: Any) -> None:
    """torch's own iterators raise these, and of this type."""
    if loader.timeout and not loader.num_workers:
        raise AssertionError(
            "timeout needs num_workers, since a batch is made when it is asked for"
        )
    if loader.num_workers and not (loader.prefetch_factor or 0) > 0:
        raise AssertionError("prefetch_factor must be at least 1 with num_workers")


def _pinning(loader: Any) -> Pin:
    if not loader.pin_memory:
        return lambda batch: batch
    accelerator = getattr(torch, "accelerator", torch.cuda)
    if not accelerator.is_available() or torch.backends.mps.is_available():
        message = "pin_memory=True has no effect, since there is no accelerator that can use it"
        warnings.warn(message, stacklevel=7)
        return lambda batch: batch
    index = torch.cuda.current_device() if torch.cuda.is_available() else None

    def pin(batch: Any) -> Any:
        if index is not None:  # A new thread is on GPU 0, where pinning would create a context.
            torch.cuda.set_device(index)
        return pin_memory(batch)

    return pin
