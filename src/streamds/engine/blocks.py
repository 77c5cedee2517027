"""The memory that workers write their rows into."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from streamds.core.cells import Array, DType
from streamds.core.recycling import Recycler
from streamds.engine.request import Hints

Shape: TypeAlias = tuple[int, ...]
BlockSource: TypeAlias = Callable[[str, int, Shape, DType], Array]


def fresh_block(name: str, rows: int, shape: Shape, dtype: DType) -> Array:
    return np.empty((rows, *shape), dtype)


class BatchBlocks:
    """Gives workers their own slice of each coming batch, which then needs no copy to assemble."""

    def __init__(self, hints: Hints, max_bytes: int, recyclers: defaultdict[str, Recycler]) -> None:
        self._recyclers = recyclers
        self._lock = threading.Lock()
        self._hints = hints
        self._max_bytes = max_bytes
        self._blocks: WeakValueDictionary[object, Array] = WeakValueDictionary()

    def at(self, position: int) -> BlockSource:
        size = self._hints.batch_size
        batch, offset = divmod(position, size)

        def block_for(name: str, rows: int, shape: Shape, dtype: DType) -> Array:
            batch_bytes = size * dtype.itemsize * math.prod(shape)
            if (
                name not in self._hints.batched
                or offset + rows > size
                or batch_bytes > self._max_bytes
            ):
                return fresh_block(name, rows, shape, dtype)
            key = (name, batch, shape, dtype)
            with self._lock:
                if (block := self._blocks.get(key)) is None:
                    block = self._blocks[key] = self._recyclers[name].empty((size, *shape), dtype)
            return block[offset : offset + rows]

        return block_for
