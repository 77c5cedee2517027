"""Making batches from a dataset as torch does, in a worker or in the consumer's own process."""

import contextlib
import copy
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch.utils.data

from streamds.compat.torch_loader import random_states
from streamds.compat.torch_loader.node import Position
from streamds.core.digests import deep_digest
from streamds.runtime.user_state import has_state

OTHER_BATCHES = (
    "the dataset gives other batches than when the state was saved, so resuming may repeat and "
    "lose samples; give it state_dict and load_state_dict, or make its order follow a seed"
)
_STATE_TO_START_FROM = "_starting_state_dict"


class Ended(Exception):
    """An iterable dataset has no more batches."""


@dataclass(frozen=True)
class BatchSpec:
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
    def of(cls, loader: Any) -> "BatchSpec":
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
        position: How far it had come, if it is to carry on. `catch_up` then finishes that.
        snapshot_every: After how many batches its `position` gets a new state of the dataset.
        is_in_worker: Whether the global generators are its own, and so part of its state.
        has_that_state: Whether the dataset has kept the position's state from the epoch before.
        was_restored: Whether the dataset has been given a saved state. One from the end of an
            epoch leaves some with nothing for their next iterator, so they get a second.
    """

    def __init__(
        self,
        spec: BatchSpec,
        position: Position,
        snapshot_every: int,
        *,
        is_in_worker: bool,
        has_that_state: bool = False,
        was_restored: bool = False,
    ) -> None:
        self.position = position
        self._spec, self._every, self._is_in_worker = spec, snapshot_every, is_in_worker
        self._is_iterable = spec.is_iterable
        self._samples: Any = iter(())
        snapshot = copy.deepcopy(position.snapshot) or {}
        self._loaded = None if has_that_state else load_dataset_state(spec.dataset, position)
        self._was_restored = was_restored or self._loaded is not None
        if self._is_iterable and not position.has_ended:
            self._samples = iter(spec.dataset)
        if "iterator" in snapshot and not position.has_ended:
            self._samples.load_state_dict(snapshot["iterator"])
        if "random" in snapshot:
            random_states.restore(snapshot["random"])
        self._has_state = has_state(spec.dataset) or has_state(self._samples)

    def catch_up(self) -> bool:
        """Read again the batches since the latest snapshot. False if they are not the same."""
        goal = self.position
        if not self._is_iterable or goal.has_ended:
            return True
        self.position = goal._replace(batches=goal.snapshot_at, digest=None)
        while self.position.batches < goal.batches and not self.position.has_ended:
            with contextlib.suppress(Exception):  # The consumer had that error the first time.
                self.fetch(None)
        return self.position.batches == goal.batches and self.position.digest == goal.digest

    def fetch(self, index: Any) -> Any:
        """The next batch, or what the dataset raises. The `position` moves on in either case."""
        try:
            batch = self._next_batch() if self._is_iterable else self._batch_at(index)
        except Ended:
            self.position = self.position._replace(has_ended=True)
            raise
        except Exception:
            self.position = self.position._replace(batches=self.position.batches + 1)
            raise
        finally:
            self._forget_loaded()
        count = self.position.batches + 1
        self.position = self.position._replace(batches=count)
        if not self._has_state:
            if self._is_iterable and count.bit_count() == 1:  # Ever more rarely, to cost nothing.
                self.position = self.position._replace(digest=deep_digest(batch))
        elif self._every and (count % self._every == 0 or not self._is_iterable):
            self.take_snapshot()
        return batch

    def take_snapshot(self) -> Position:
        # Many datasets do not report a loaded state until they are read from.
        if not self._has_state or self._loaded is not None:
            return self.position
        dataset, snapshot = self._spec.dataset, {}
        if has_state(self._samples):
            snapshot["iterator"] = self._samples.state_dict()
        if has_state(dataset) and dataset is not self._samples:
            snapshot["dataset"] = dataset.state_dict()
        if self._is_in_worker and self._is_iterable:
            snapshot["random"] = random_states.capture()
        self.position = self.position._replace(
            snapshot=copy.deepcopy(snapshot), snapshot_at=self.position.batches
        )
        return self.position

    def _forget_loaded(self) -> None:
        dataset, loaded, self._loaded = self._spec.dataset, self._loaded, None
        # Or Hugging Face would start every later pass there too.
        if loaded is not None and getattr(dataset, _STATE_TO_START_FROM, None) is loaded:
            setattr(dataset, _STATE_TO_START_FROM, None)

    def _batch_at(self, index: Any) -> Any:
        dataset, collate = self._spec.dataset, self._spec.collate_fn
        if not self._spec.is_batched:
            return collate(dataset[index])
        if getattr(dataset, "__getitems__", None):
            return collate(dataset.__getitems__(index))
        return collate([dataset[each] for each in index])

    def _next_batch(self) -> Any:
        spec, size = self._spec, self._spec.batch_size or 1
        samples = [] if self.position.has_ended else _take(self._samples, size)
        is_first = not (self.position.batches or self.position.has_ended)
        if is_first and not samples and self._was_restored:
            self._samples = iter(spec.dataset)
            samples = _take(self._samples, size)
        if len(samples) < size:
            self.position = self.position._replace(has_ended=True)
            if not samples or spec.drop_last:
                raise Ended
        return spec.collate_fn(samples if spec.is_batched else samples[0])


def load_dataset_state(dataset: Any, position: Position) -> Any:
    """Returns what it has loaded, if anything."""
    state = (position.snapshot or {}).get("dataset")
    # Hugging Face's state is a place in one pass, so it has nothing for the next.
    if state is None or (not position.batches and hasattr(dataset, _STATE_TO_START_FROM)):
        return None
    dataset.load_state_dict(state := copy.deepcopy(state))
    return state


def _take(samples: Any, count: int) -> list[Any]:
    # A plain `for` would call __iter__, which sends many datasets back to their start.
    return list(map(next, itertools.repeat(samples, count)))
