"""Shuffle.FILES and Shuffle.INFILE, for a source with random access."""

from collections.abc import Callable

import numpy as np

from streamds.core.order import Order
from streamds.core.randomness import bits
from streamds.samplers.base import BuiltinSampler, Keys


class FileOrder(BuiltinSampler):
    """Shuffles only the order of files, or else only the rows within each."""

    def __init__(self, moves_files: bool, file_sizes: Callable[[], list[int]]) -> None:
        self.moves_files = moves_files
        self._file_sizes = file_sizes

    def order(self, count: int, keys: Keys) -> Order:
        sizes = self._file_sizes()
        starts = np.cumsum([0, *sizes]).tolist()
        if self.moves_files:
            files = Order.shuffled(len(sizes), keys.own).items().tolist()
            parts = [np.arange(starts[file], starts[file + 1]) for file in files]
        else:
            orders = (Order.shuffled(size, bits(keys.own, n)) for n, size in enumerate(sizes))
            parts = [starts[n] + order.items() for n, order in enumerate(orders)]
        return Order.of(np.concatenate(parts))
