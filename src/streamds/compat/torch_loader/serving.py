"""What a DataLoader's worker process does."""

import ctypes
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils.data._utils import worker as torch_worker

from streamds.compat.torch_loader.fetching import OTHER_BATCHES, BatchSpec, Ended, Fetcher
from streamds.compat.torch_loader.node import Position, Task
from streamds.compat.torch_loader.random_states import seed_globals
from streamds.compat.torch_loader.shared_batches import Arena
from streamds.core.randomness import RowRandom, bits, derive_key, drawing_from
from streamds.runtime.counters import Cost
from streamds.workers.remote.errors import PackedError
from streamds.workers.remote.link import Parcel
from streamds.workers.remote.seeding import Seeder, generators_in


@dataclass(frozen=True)
class Setup:
    """What all of a loader's workers start with."""

    spec: BatchSpec
    count: int
    base_seed: int
    worker_init_fn: Callable[[int], None] | None
    snapshot_every: int
    rank: int


class Request(NamedTuple):
    """A task, with what a worker needs if it is the first of an epoch that it gets.

    Attributes:
        epoch: Counted since the workers' base seed was drawn.
        start: The position to begin the epoch from, or None to go on.
        returned: The segments of shared memory that the consumer is done with.
    """

    task: Task
    epoch: int
    start: Position | None
    returned: list[int]


class Reply(NamedTuple):
    batch: Any
    position: Position | None
    error: PackedError | None
    is_end: bool
    cost: Cost
    warnings: list[str]


class BatchServer:
    def __init__(self, setup: Setup, number: int) -> None:
        self._setup, self._number, self._arena = setup, number, Arena()
        self._fetcher: Fetcher | None = None
        self._seeder: Seeder | None = None
        self._warnings: list[str] = []
        torch.set_num_threads(1)
        _keep_freed_memory()
        seed_globals(seed := setup.base_seed + number)
        torch_worker._worker_info = torch_worker.WorkerInfo(
            id=number, num_workers=setup.count, seed=seed, dataset=setup.spec.dataset
        )
        self._arena.take_over_collating()

    def answer(self, request: Request, on_row: Callable[[int], None]) -> Parcel:
        began, batch, error, is_end = Cost.now(), None, None, False
        self._arena.take_back(request.returned)
        try:
            if request.start is not None:
                self._begin(request.epoch, request.start)
            batch = self._fetch(request)
        except Ended:
            is_end = True
        except (Exception, SystemExit) as caught:
            error = PackedError.of(caught)
        position = self._fetcher.position if self._fetcher else None
        said, self._warnings = self._warnings, []
        try:
            return self._arena.pack(Reply(batch, position, error, is_end, began.until_now(), said))
        except Exception as caught:
            caught.add_note("The batch, or the dataset's state, cannot be sent from its worker.")
            position = position and position._replace(snapshot=None, snapshot_at=0)
            return self._arena.pack(
                Reply(None, position, PackedError.of(caught), False, Cost(0), said)
            )

    def _begin(self, epoch: int, start: Position) -> None:
        setup, self._fetcher, is_new = self._setup, None, self._seeder is None
        if is_new:
            if setup.worker_init_fn is not None:
                setup.worker_init_fn(self._number)
            self._seeder = Seeder(generators_in(setup.spec), is_fork=True)
        if epoch:
            seed_globals(derive_key(setup.base_seed, epoch, self._number) >> 1)
        fetcher = Fetcher(
            setup.spec, start, setup.snapshot_every, is_in_worker=True, has_that_state=not is_new
        )
        if not fetcher.catch_up():
            self._warnings.append(OTHER_BATCHES)
        self._fetcher = fetcher

    def _fetch(self, request: Request) -> Any:
        assert self._fetcher is not None and self._seeder is not None
        number, index = request.task
        # An iterable's draws may be what shares its samples out, so they stay as torch has them.
        if self._setup.spec.is_iterable:
            return self._next_of_iterable(self._fetcher)
        # This overrides a worker_init_fn's seeds, whose usual job is to make the ranks differ.
        key = derive_key(self._setup.base_seed, request.epoch, self._setup.rank)
        self._seeder.seed(bits(key, number))
        with drawing_from(RowRandom(key, lambda: number)):
            return self._fetcher.fetch(index)

    def _next_of_iterable(self, fetcher: Fetcher) -> Any:
        try:
            return fetcher.fetch(None)
        except Ended:
            fetcher.take_snapshot()  # A persistent worker takes its state into the next epoch.
            raise


def _keep_freed_memory() -> None:
    """glibc would give each batch's samples back to the kernel, and then fault them in again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3  # From malloc.h.
        mallopt(mmap_threshold, 32 * 2**20)
        mallopt(trim_threshold, 128 * 2**20)
