"""A user's Sampler subclass, or any iterable of indices, as a link in a chain."""

import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any

from streamds.samplers.base import Keys, Sampler
from streamds.samplers.indices import index_array, require_in_range
from streamds.samplers.order import Order

# Few, so that a slow sampler does not hold up the first row.
FIRST_INDICES = 16


class IterableSampler(Sampler):
    """Holds an iterable of indices, such as a list or one of torch's samplers."""

    def __init__(self, indices: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        if isinstance(indices, Iterator):  # It can be read only once, so keep what it gives.
            indices = index_array(itertools.islice(indices, self.num_samples))
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return iter(self.indices)


class UserPicker:
    shard: tuple[int, ...] = ()

    def __init__(self, sampler: Any) -> None:
        self.sampler = sampler

    def size(self, count: int) -> int | None:
        sampler = self.sampler
        sampler.dataset_size = count
        sized = sampler.indices if isinstance(sampler, IterableSampler) else sampler
        if not isinstance(sized, Sized):
            return None
        length = len(sized)
        return min(length, sampler.num_samples or length)

    def indices(self, count: int, keys: Keys) -> Iterator[Any]:
        """One pass, unchecked. It may have no end."""
        self.sampler.dataset_size = count
        indices = itertools.islice(self.sampler, self.sampler.num_samples or None)
        keys.witness(first := index_array(itertools.islice(indices, FIRST_INDICES)))
        yield from itertools.chain(first.tolist(), indices)
        if not keys.is_query:
            self.sampler.reset()

    def order(self, count: int, keys: Keys) -> Order:
        indices = index_array(self.indices(count, keys))
        require_in_range(indices, count)
        return Order.of(indices)
