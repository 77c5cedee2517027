"""Samplers over a given list of items."""

from collections.abc import Iterable
from typing import Any

from streamds.core import checks
from streamds.core.order import Order
from streamds.samplers.base import BuiltinSampler, Keys
from streamds.samplers.indices import index_array, require_in_range


class SubsetSampler(BuiltinSampler):
    """The items at `indices`, in that order; at most `num_samples` of them.

    Example:
        >>> [int(x) for (x,) in ds.NumpySlicesDataset([5, 6, 7], sampler=ds.SubsetSampler([2, 0]))]
        [7, 5]
    """

    def __init__(self, indices: Iterable[int] | int, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        listed: Any = [indices] if checks.is_integer(indices) else indices
        if not isinstance(listed, Iterable) or isinstance(listed, str):
            raise checks.wrong_type("indices", "a list of ints", indices)
        self.indices = index_array(listed)

    def size(self, count: int) -> int:
        return min(len(self.indices), self.num_samples or len(self.indices))

    def order(self, count: int, keys: Keys) -> Order:
        return self._all(count).first(self.num_samples)

    def get_num_samples(self) -> int:
        return min(super().get_num_samples() or len(self.indices), len(self.indices))

    def items(self) -> Order:
        return Order.of(self.indices)

    def _all(self, count: int) -> Order:
        require_in_range(self.indices, count)
        return self.items()


class SubsetRandomSampler(SubsetSampler):
    """The items at `indices`, in a new order on each pass; at most `num_samples` of them.

    Example:
        >>> data = ds.NumpySlicesDataset([5, 6, 7], sampler=ds.SubsetRandomSampler([2, 0]))
        >>> sorted(int(x) for (x,) in data)
        [5, 7]
    """

    def order(self, count: int, keys: Keys) -> Order:
        shuffled = Order.shuffled(len(self.indices), keys.own)
        return self._all(count).picked_by(shuffled).first(self.num_samples)
