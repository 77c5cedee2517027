"""Where an epoch starts: at its beginning, or where a loaded state says."""

import warnings
from typing import Any

import torch

from streamds.compat.torch_loader import random_states
from streamds.compat.torch_loader.fetching import OTHER_BATCHES, BatchSpec, Fetcher
from streamds.compat.torch_loader.loader_state import LoaderState, is_another_ranks
from streamds.compat.torch_loader.node import Position
from streamds.compat.torch_loader.progress import Progress, Saved
from streamds.compat.torch_loader.sampling import Cursor, epochs_of, generator_owners


class Start:
    """It uses the generators in the same order as torch's iterator, so that a seed gives the same.

    Attributes:
        fetcher: The pass over the dataset, if there are no workers.
    """

    def __init__(self, loader: Any, state: LoaderState, *, is_async: bool) -> None:
        self._loader, self._spec, self._is_async = loader, BatchSpec.of(loader), is_async
        self._was_restored = state.was_restored
        saved, state.loaded = state.loaded, None
        is_resuming = saved is not None and saved.progress.is_running
        self.progress = saved.progress if saved and is_resuming else Progress(is_running=True)
        if len(self.progress.positions) != (count := max(loader.num_workers, 1)):
            self.progress.positions = [Position()] * count
        self.cursor = Cursor(loader, self.progress, was_restored=state.was_restored)
        self.fetcher: Fetcher | None = None
        if saved is None:
            self._follow(state.progress)
            return
        state.keep_workers(None)
        found = random_states.capture()
        try:
            if is_resuming:
                self._resume(saved)
        finally:
            random_states.restore(found)
        state.restore_random(loader, saved)
        if not is_resuming:
            self._follow(saved.progress)

    def _follow(self, last: Progress) -> None:
        """Begin the epoch after `last`."""
        loader, progress = self._loader, self.progress
        is_persisting = loader.persistent_workers and last.base_seed is not None
        if is_persisting:
            progress.base_seed, progress.epoch = last.base_seed, last.epoch + 1
        else:
            self._open_sampler()
            seed = torch.empty((), dtype=torch.int64).random_(generator=loader.generator)
            progress.base_seed = int(seed)
        if loader.num_workers:
            self._open_sampler()  # torch opens it a second time, unless the workers persist.
        if is_persisting and len(last.positions) == len(progress.positions):
            progress.positions = [each.for_next_epoch() for each in last.positions]
        if not loader.num_workers:
            if self._spec.is_iterable:
                progress.before_iter = random_states.capture(generator_owners(loader))
            self.fetcher = self._new_fetcher()

    def _open_sampler(self) -> None:
        if not self._spec.is_iterable:
            self.progress.before_iter = random_states.capture(generator_owners(self._loader))
            self.progress.epochs = epochs_of(self._loader)
            self.cursor.open()

    def _resume(self, saved: Saved) -> None:
        """Bring the sampler, and with no workers the dataset, to where they were."""
        if not self._spec.is_iterable:
            is_anothers = is_another_ranks(self._loader, saved)
            self.cursor.resume(saved.sampler_states, is_another_ranks=is_anothers)
        if not self._loader.num_workers:
            owners = generator_owners(self._loader)
            random_states.restore(self.progress.before_iter, owners)
            self.fetcher = self._new_fetcher()
            random_states.restore(self.progress.before_first, owners)
            if not self.fetcher.catch_up():
                warnings.warn(f"DataLoader: {OTHER_BATCHES}", RuntimeWarning, stacklevel=7)

    def _new_fetcher(self) -> Fetcher:
        # Under a plain `for` it is never ahead of the consumer, so its state is taken when needed.
        every = self._loader.snapshot_every_n_steps if self._is_async else 0
        return Fetcher(
            self._spec,
            self.progress.positions[0],
            every or 0,
            is_in_worker=False,
            was_restored=self._was_restored,
        )
