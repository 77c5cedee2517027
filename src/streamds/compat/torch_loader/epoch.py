"""A DataLoader's iterator, which gives one epoch."""

import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self

import torch
from torch.utils.data._utils.pin_memory import pin_memory

from streamds.compat.torch_loader import random_states, sampling
from streamds.compat.torch_loader.carriers import OnThisThread, Received, ThroughEngine
from streamds.compat.torch_loader.fetching import OTHER_BATCHES, Fetcher, Recipe
from streamds.compat.torch_loader.node import Mark, Order, Work, Workers
from streamds.compat.torch_loader.progress import Progress, Saved
from streamds.compat.torch_loader.serving import Setup
from streamds.compat.torch_loader.session import Session, drawers
from streamds.compat.torch_loader.workers import InProcesses, InThisProcess, Pin, Processes
from streamds.core.callables import name_of
from streamds.devices.choosing import device_for
from streamds.graph.parts import WorkerSpec


class Epoch:
    """Draws from the sampler on the consumer's thread, and keeps the workers supplied.

    It uses the generators in the same order as torch's iterator, so that a seed gives the same.
    """

    def __init__(self, loader: Any, session: Session, *, is_async: bool) -> None:
        _check_settings(loader)
        self._loader, self._session, self._is_async = loader, session, is_async
        self._recipe = Recipe.of(loader)
        self._is_iterable, self._count = self._recipe.is_iterable, loader.num_workers
        self._indices: Iterator[Any] = iter(())
        self._fetcher: Fetcher | None = None
        self._outstanding = 0
        saved, session.loaded = session.loaded, None
        session.stop_latest(loader.persistent_workers)
        if saved is not None:
            session.keep_workers(None)
        self._progress = self._begin(saved)
        session.progress, session.indices = self._progress, self._indices
        session.fetcher = None if is_async else self._fetcher
        self._carrier = self._new_carrier()
        session.stop_latest = _stopper(self._carrier)
        try:
            self._prefetch()
            if not is_async:
                self._carrier.start()
        except BaseException:
            self._carrier.close()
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
        if self._ask() and (received := self._carrier.receive()) is not None:
            return self._deliver(received)
        self._finish()
        raise StopIteration

    async def __anext__(self) -> Any:
        if not self._is_async:
            raise RuntimeError("this iterator is for a plain `for`; use `async for` on the loader")
        assert isinstance(self._carrier, ThroughEngine)
        if self._ask() and (received := await self._carrier.areceive()) is not None:
            return self._deliver(received)
        self._finish()
        raise StopAsyncIteration

    def __reduce__(self) -> Any:
        raise NotImplementedError("an iterator cannot be pickled; save the loader's state_dict()")

    def _begin(self, saved: Saved | None) -> Progress:
        if saved is None:
            return self._next_epoch(self._session.progress)
        found = random_states.capture()
        if not saved.progress.is_running:
            self._session.restore_random(self._loader, saved, found)
            return self._next_epoch(saved.progress, is_restored=True)
        try:
            self._replay(saved)
        except BaseException:
            random_states.restore(found)
            raise
        self._session.restore_random(self._loader, saved, found)
        return saved.progress

    def _next_epoch(self, last: Progress, *, is_restored: bool = False) -> Progress:
        loader, sampler = self._loader, sampling.index_sampler(self._loader)
        progress = Progress(is_running=True, marks=[Mark()] * max(self._count, 1))
        is_persisting = loader.persistent_workers and last.base_seed is not None
        if is_persisting:
            progress.base_seed, progress.epoch = last.base_seed, last.epoch + 1
        else:
            self._open_sampler(progress, sampler, is_last_time=not self._count)
            seed = torch.empty((), dtype=torch.int64).random_(generator=loader.generator)
            progress.base_seed = int(seed)
        if self._count:
            self._open_sampler(progress, sampler, is_last_time=True)
        # A dataset that outlives the epoch takes its state into the next.
        if (is_persisting or (is_restored and not self._count)) and len(last.marks) == len(
            progress.marks
        ):
            progress.marks = list(map(_carried_over, last.marks))
        if not self._count:
            if self._is_iterable:
                progress.before_iter = random_states.capture(drawers(loader))
            self._fetcher = self._new_fetcher(progress.marks[0])
        return progress

    def _open_sampler(self, progress: Progress, sampler: Any, *, is_last_time: bool) -> None:
        if self._is_iterable:
            return
        if is_last_time:
            progress.before_iter = random_states.capture(drawers(self._loader))
            progress.epochs = sampling.epochs_of(self._loader)
        self._indices = iter(sampler)

    def _replay(self, saved: Saved) -> None:
        """Bring the sampler, and with no workers the dataset, to where they were."""
        loader, progress, owners = self._loader, saved.progress, drawers(self._loader)
        if len(progress.marks) != max(self._count, 1):
            progress.marks = [Mark()] * max(self._count, 1)
        if saved.sampler_states:
            sampling.load_own_states(loader, saved.sampler_states)
            if not progress.is_exhausted:
                self._indices = iter(sampling.index_sampler(loader))
            if "iterator" in saved.sampler_states and not progress.is_exhausted:
                self._indices.load_state_dict(saved.sampler_states["iterator"])  # type: ignore[attr-defined]
        elif not (self._is_iterable or progress.is_exhausted):
            sampling.set_epochs(loader, progress.epochs)
            _restore(progress.before_iter, owners)
            self._indices = iter(sampling.index_sampler(loader))
            _restore(progress.before_first, owners)
            sampling.draw_again(self._indices, progress)
        if not self._count:
            _restore(progress.before_iter, owners)
            self._fetcher = self._new_fetcher(progress.marks[0])
            _restore(progress.before_first, owners)
            if not self._fetcher.catch_up():
                warnings.warn(f"DataLoader: {OTHER_BATCHES}", RuntimeWarning, stacklevel=5)

    def _new_fetcher(self, mark: Mark) -> Fetcher:
        # Under a plain `for` it is never ahead of the consumer, so its state is taken when needed.
        every = self._loader.snapshot_every_n_steps if self._is_async else 0
        return Fetcher(self._recipe, mark, every or 0, is_in_worker=False)

    def _new_carrier(self) -> OnThisThread | ThroughEngine:
        loader, progress, pin = self._loader, self._progress, _pinning(self._loader)
        device = None if loader.device is None else device_for(loader.device)
        workers: Workers
        if self._fetcher is not None:
            workers = InThisProcess(self._fetcher, pin)
        else:
            workers = InProcesses(self._processes(), progress.epoch, loader.persistent_workers, pin)
        if not self._is_iterable:
            progress.turn = min(progress.pending, default=progress.drawn) % len(progress.marks)
        first = progress.turn if loader.in_order else None
        work = Work(workers, list(progress.marks), first, loader.timeout)
        method = "__iter__" if self._is_iterable else "__getitem__"
        spec = WorkerSpec(
            len(progress.marks),
            executor="process" if self._count else "thread",
            is_parallel=True,
            functions=[f"{type(loader.dataset).__name__}.{method}", name_of(loader.collate_fn)],
        )
        kind = ThroughEngine if self._count or self._is_async else OnThisThread
        return kind(self._session.node, spec, work, device)

    def _processes(self) -> Processes:
        loader, session, seed = self._loader, self._session, self._progress.base_seed
        if (kept := session.persistent_workers) is not None and len(kept.seats) == self._count:
            return kept
        assert seed is not None
        every = loader.snapshot_every_n_steps or 0
        setup = Setup(self._recipe, self._count, seed, loader.worker_init_fn, every)
        processes = Processes(setup, loader.multiprocessing_context)
        session.keep_workers(processes if loader.persistent_workers else None)
        return processes

    def _prefetch(self) -> None:
        progress, work, lanes = self._progress, self._carrier.work, len(self._progress.marks)
        for number, index in sorted(progress.pending.items()):
            work.add(number % lanes, Order(number, index))
        self._outstanding = len(progress.pending)
        if progress.is_exhausted:
            self._end_orders()
        for number in range(self._outstanding, self._count * (self._loader.prefetch_factor or 0)):
            self._order((number if self._is_iterable else progress.drawn) % lanes)

    def _ask(self) -> bool:
        """With no workers, a batch is made only when it is asked for. False after the end."""
        if self._progress.is_running and not (self._count or self._outstanding):
            self._order(0)
        return self._progress.is_running

    def _order(self, worker: int) -> None:
        progress, work = self._progress, self._carrier.work
        if progress.before_first is None and not (self._is_iterable and self._count):
            progress.before_first = random_states.capture(drawers(self._loader))
        if self._is_iterable:
            work.add(worker, Order(progress.delivered + self._outstanding))
        elif progress.is_exhausted:
            return
        elif (index := sampling.draw(self._indices, progress)) is sampling.END:
            self._end_orders()
            return
        else:
            progress.pending[progress.drawn - 1] = index
            work.add(worker, Order(progress.drawn - 1, index))
        self._outstanding += 1

    def _end_orders(self) -> None:
        for worker in range(len(self._progress.marks)):
            self._carrier.work.add(worker, None)

    def _deliver(self, received: Received) -> Any:
        assert received is not None
        (batch, fetched), progress = received, self._progress
        if fetched.mark is None:
            raise RuntimeError(f"DataLoader timed out after {self._loader.timeout} seconds")
        progress.marks[fetched.worker] = fetched.mark
        progress.pending.pop(fetched.number, None)
        progress.delivered, self._outstanding = progress.delivered + 1, self._outstanding - 1
        progress.turn = (fetched.worker + 1) % len(progress.marks)
        if self._count:
            is_in_turn = self._loader.in_order and not self._is_iterable
            self._order(progress.drawn % self._count if is_in_turn else fetched.worker)
        if fetched.error is None:
            return batch
        try:
            raise fetched.error
        finally:
            del fetched, received  # Or the traceback would hold itself, and with it the workers.

    def _finish(self) -> None:
        if self._progress.is_running:
            self._progress.is_running = False
            self._progress.marks = self._carrier.work.marks


def _stopper(carrier: OnThisThread | ThroughEngine) -> Callable[[bool], None]:
    reference, wait_if_stopped = weakref.ref(carrier), carrier.wait_if_stopped

    def stop(even_if_in_use: bool) -> None:
        if even_if_in_use and (latest := reference()) is not None:
            latest.close()
        wait_if_stopped()

    return stop


def _restore(states: random_states.States | None, owners: Any) -> None:
    if states is not None:
        random_states.restore(states, owners)


def _carried_over(mark: Mark) -> Mark:
    snapshot = mark.snapshot or {}
    return Mark(snapshot={"dataset": snapshot["dataset"]} if "dataset" in snapshot else None)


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
        warnings.warn(message, stacklevel=5)
        return lambda batch: batch
    index = torch.cuda.current_device() if torch.cuda.is_available() else None

    def pin(batch: Any) -> Any:
        if index is not None:  # A new thread is on GPU 0, where pinning would create a context.
            torch.cuda.set_device(index)
        return pin_memory(batch)

    return pin
