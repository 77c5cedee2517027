"""Samplers that treat all items alike."""

from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.core.order import Order
from streamds.core.randomness import many_bits
from streamds.samplers.base import BuiltinSampler, Keys
from streamds.samplers.shuffle_mode import Shuffle, checked_shuffle_mode


class SequentialSampler(BuiltinSampler):
    """At most `num_samples` items in their own order, from `start_index`.

    Example:
        >>> [int(x) for (x,) in ds.NumpySlicesDataset([5, 6, 7], sampler=ds.SequentialSampler(1))]
        [6, 7]
    """

    def __init__(self, start_index: int | None = None, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        start = 0 if start_index is None else start_index
        self.start_index = checks.sampling_integer("start_index", start, 0, checks.INT64_MAX)

    def size(self, count: int) -> int:
        if self.start_index and self.start_index >= count:
            raise InputError(f"start_index is {self.start_index}, but there are {count} items")
        return min(count - self.start_index, self.num_samples or count)

    def order(self, count: int, keys: Keys) -> Order:
        return Order(self.size(count), lambda positions: positions + self.start_index)


class RandomSampler(BuiltinSampler):
    """Items at random, anew on each pass: at most `num_samples`, and never more than there are.

    Args:
        replacement: Whether an item may be drawn more than once.
        shuffle: Must be ``Shuffle.GLOBAL``, or another value that means it.

    Example:
        >>> len(ds.NumpySlicesDataset([5, 6, 7], sampler=ds.RandomSampler(num_samples=2)))
        2
    """

    def __init__(
        self,
        replacement: bool = False,
        num_samples: int | None = None,
        shuffle: Shuffle = Shuffle.GLOBAL,
    ) -> None:
        super().__init__(num_samples)
        self.replacement = checks.flag("replacement", replacement)
        if not _shuffles(shuffle):
            raise checks.wrong_value("shuffle", "Shuffle.GLOBAL; or use SequentialSampler", shuffle)

    def order(self, count: int, keys: Keys) -> Order:
        if not self.replacement:
            return Order.shuffled(count, keys.own).first(self.num_samples)
        modulus = np.uint64(count)
        drawn = Order(count, lambda at: (many_bits(keys.own, at) % modulus).astype(np.int64))
        return drawn.first(self.num_samples)


class DistributedSampler(BuiltinSampler):
    """One rank's share: every `num_shards`-th item of an order that all ranks agree on.

    Args:
        num_samples: At most this many items for this rank.
        offset: By default the last shards wrap round to the start, so that all are equally long,
            as training needs. With 0, each item is given exactly once, as evaluation needs. A
            larger value also gives the first item to that shard.

    Example:
        >>> sampler = ds.DistributedSampler(2, 1, shuffle=False, offset=0)
        >>> [int(x) for (x,) in ds.NumpySlicesDataset([5, 6, 7], sampler=sampler)]
        [6]
    """

    def __init__(
        self,
        num_shards: int,
        shard_id: int,
        shuffle: bool | Shuffle = True,
        num_samples: int | None = None,
        offset: int = -1,
    ) -> None:
        super().__init__(num_samples)
        self.num_shards = checks.sampling_integer("num_shards", num_shards, 1)
        self.shard_id = checks.sampling_integer("shard_id", shard_id, 0, self.num_shards - 1)
        self.shuffle = _shuffles(shuffle)
        self.offset = checks.sampling_integer("offset", offset, -1, self.num_shards)

    @property
    def shard(self) -> tuple[int, ...]:
        return self.num_shards, self.shard_id

    def size(self, count: int) -> int:
        return self._share(count).length

    def order(self, count: int, keys: Keys) -> Order:
        share = self._share(count, keys.dealt)
        if not self.shuffle:
            return share
        order = Order.shuffled(count, keys.agreed).picked_by(share)
        return order.picked_by(Order.shuffled(order.length, keys.own)) if keys.is_rerun else order

    def _share(self, count: int, dealt: int = 0) -> Order:
        step = self.num_shards
        first = dealt + (self.shard_id - max(self.offset, 0)) % step
        length = len(range(dealt if self.offset < 0 else first, count, step))
        return Order(length, lambda at: (first + at * step) % count).first(self.num_samples)


def with_shard(sampler: Any, shard: tuple[int, ...]) -> Any:
    """The sampler that a source would have with that shard. Any other kind stays as it is."""
    if type(sampler) not in (SequentialSampler, RandomSampler, DistributedSampler):
        return sampler
    shuffles = getattr(sampler, "shuffle", type(sampler) is RandomSampler)
    other: BuiltinSampler
    if shard:
        offset = min(getattr(sampler, "offset", -1), shard[0])
        other = DistributedSampler(shard[0], shard[1], shuffles, sampler.num_samples, offset)
    else:
        other = (RandomSampler if shuffles else SequentialSampler)(num_samples=sampler.num_samples)
    other.child_sampler = sampler.child_sampler
    return other


def _shuffles(shuffle: Any) -> bool:
    mode = checked_shuffle_mode(shuffle)
    if mode in (Shuffle.FILES, Shuffle.INFILE):
        raise InputError(
            f"shuffle must be True or False, since a sampler sees no files, got {mode}"
        )
    return mode is Shuffle.GLOBAL
