"""Reusing the memory of large arrays that everyone has let go of.

Fresh memory must be mapped and zeroed by the kernel, which costs as much as filling it.
"""

import math
from collections import deque
from typing import Any

import numpy as np

from streamds.core.cells import Array, DType

_WORTH_REUSING_BYTES = 2**20
_MOST_SPARE_BYTES = 64 * 2**20


class Recycler:
    """Safe from any thread. It keeps one spare piece of any size, or several up to a limit."""

    def __init__(self, most_bytes: int = _MOST_SPARE_BYTES) -> None:
        self._spare: deque[Array] = deque()
        self._most_bytes = most_bytes

    def __reduce__(self) -> Any:
        return type(self), ()

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        size = math.prod(shape) * dtype.itemsize
        if size < _WORTH_REUSING_BYTES:
            return np.empty(shape, dtype)
        memory = self._take_spare(size)
        return np.asarray(_Loan(memory, memory[:size].view(dtype).reshape(shape), self))

    def _take_spare(self, size: int) -> Array:
        for _ in range(len(self._spare)):
            try:
                memory = self._spare.pop()
            except IndexError:
                break
            if size <= len(memory) <= 2 * size:
                return memory
            self._spare.appendleft(memory)
        return np.empty(size, np.uint8)


class _Loan:
    """The base of an array, and so of all its views: it dies only once none of them is left."""

    def __init__(self, memory: Array, array: Array, owner: Recycler) -> None:
        self.__array_interface__ = array.__array_interface__
        self._memory = memory
        self._spare, self._most_bytes = owner._spare, owner._most_bytes

    def __del__(self) -> None:
        spare = self._spare
        spare.append(self._memory)
        try:
            while len(spare) > 1 and sum(map(len, list(spare))) > self._most_bytes:
                spare.popleft()
        except IndexError:
            pass
