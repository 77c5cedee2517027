"""Making batches from a dataset as torch does, in a worker or in the consumer's own process."""

import contextlib
import copy
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch.utils.data

from streamds.compat.torch_loader import random_states
from streamds.compat.torch_loader.node import Mark
from streamds.core.digests import deep_digest
from streamds.runtime.user_state import has_state

OTHER_BATCHES = (
    "the dataset gives other batches than when the state was saved, so resuming may repeat and "
    "lose samples; give it state_dict and load_state_dict, or make its order follow a seed"
)


class Ended(Exception):
    """An iterable dataset has no more batches."""


@dataclass(frozen=True)
class Recipe:
    """What a loader makes its batches from.

    Attributes:
        batch_size: For an iterable dataset. A map-style one's sampler decides that.
    """

    dataset: Any
    collate_fn: Callable[[Any], Any]
    is_batched: bool
    batch_size: int | None
    drop_last: bool

    @classmethod
    def of(cls, loader: Any) -> "Recipe":
        is_batched = loader.batch_sampler is not None
        return cls(
            loader.dataset, loader.collate_fn, is_batched, loader.batch_size, loader.drop_last
        )

    @property
    def is_iterable(self) -> bool:
        return isinstance(self.dataset, torch.utils.data.IterableDataset)


class Fetcher:
    """One worker's pass over the dataset.

    Args:
        mark: How far it had come, if it is to carry on. `catch_up` then finishes that.
        snapshot_every: After how many batches its `mark` gets a new state of the dataset.
        is_in_worker: Whether the global generators are its own, and so part of its state.
        has_that_state: Whether the dataset has kept the mark's state from the epoch before.
    """

    def __init__(
        self,
        recipe: Recipe,
        mark: Mark,
        snapshot_every: int,
        *,
        is_in_worker: bool,
        has_that_state: bool = False,
    ) -> None:
        self.mark = mark
        self._recipe, self._every, self._is_in_worker = recipe, snapshot_every, is_in_worker
        self._is_iterable = recipe.is_iterable
        self._samples: Any = iter(())
        snapshot = copy.deepcopy(mark.snapshot) or {}
        if "dataset" in snapshot and not has_that_state:
            recipe.dataset.load_state_dict(snapshot["dataset"])
        if self._is_iterable and not mark.has_ended:
            self._samples = iter(recipe.dataset)
        if "iterator" in snapshot and not mark.has_ended:
            self._samples.load_state_dict(snapshot["iterator"])
        if "random" in snapshot:
            random_states.restore(snapshot["random"])
        self._has_state = has_state(recipe.dataset) or has_state(self._samples)

    def catch_up(self) -> bool:
        """Read again the batches since the latest snapshot. False if they are not the same."""
        goal = self.mark
        if not self._is_iterable or goal.has_ended:
            return True
        self.mark = goal._replace(batches=goal.snapshot_at, digest=None)
        while self.mark.batches < goal.batches and not self.mark.has_ended:
            with contextlib.suppress(Exception):  # The consumer had that error the first time.
                self.fetch(None)
        return self.mark.batches == goal.batches and self.mark.digest == goal.digest

    def fetch(self, index: Any) -> Any:
        """The next batch, or what the dataset raises. The `mark` moves on in either case."""
        try:
            batch = self._next_batch() if self._is_iterable else self._batch_at(index)
        except Ended:
            self.mark = self.mark._replace(has_ended=True)
            raise
        except Exception:
            self.mark = self.mark._replace(batches=self.mark.batches + 1)
            raise
        count = self.mark.batches + 1
        self.mark = self.mark._replace(batches=count)
        if not self._has_state:
            if self._is_iterable and count.bit_count() == 1:  # Ever more rarely, to cost nothing.
                self.mark = self.mark._replace(digest=deep_digest(batch))
        elif self._every and (count % self._every == 0 or not self._is_iterable):
            self.take_snapshot()
        return batch

    def take_snapshot(self) -> Mark:
        if not self._has_state:
            return self.mark
        dataset, snapshot = self._recipe.dataset, {}
        if has_state(self._samples):
            snapshot["iterator"] = self._samples.state_dict()
        if has_state(dataset) and dataset is not self._samples:
            snapshot["dataset"] = dataset.state_dict()
        if self._is_in_worker and self._is_iterable:
            snapshot["random"] = random_states.capture()
        self.mark = self.mark._replace(
            snapshot=copy.deepcopy(snapshot), snapshot_at=self.mark.batches
        )
        return self.mark

    def _batch_at(self, index: Any) -> Any:
        dataset, collate = self._recipe.dataset, self._recipe.collate_fn
        if not self._recipe.is_batched:
            return collate(dataset[index])
        if getattr(dataset, "__getitems__", None):
            return collate(dataset.__getitems__(index))
        return collate([dataset[each] for each in index])

    def _next_batch(self) -> Any:
        recipe, size = self._recipe, self._recipe.batch_size or 1
        # A plain `for` would call __iter__, which sends many datasets back to their start.
        upcoming = map(next, itertools.repeat(self._samples, size))
        samples = [] if self.mark.has_ended else list(upcoming)
        if len(samples) < size:
            self.mark = self.mark._replace(has_ended=True)
            if not samples or recipe.drop_last:
                raise Ended
        return recipe.collate_fn(samples if recipe.is_batched else samples[0])
