"""Reusing the memory of large batches that the consumer has let go of.

Fresh memory must be mapped and zeroed by the kernel, which costs as much as filling it.
"""

from collections import deque

import numpy as np

from streamds.core.cells import Array, DType

_WORTH_REUSING_BYTES = 2**20


class Recycler:
    def __init__(self) -> None:
        self._spare: deque[Array] = deque(maxlen=1)

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = None
        if memory is None or (memory.shape, memory.dtype) != (shape, dtype):
            memory = np.empty(shape, dtype)
        if memory.nbytes < _WORTH_REUSING_BYTES:
            return memory
        return np.asarray(_Loan(memory, self._spare))


class _Loan:
    """The base of an array, and so of all its views: it dies only once none of them is left."""

    def __init__(self, memory: Array, spare: deque[Array]) -> None:
        self.__array_interface__ = memory.__array_interface__
        self._memory = memory
        self._spare = spare

    def __del__(self) -> None:
        self._spare.append(self._memory)
