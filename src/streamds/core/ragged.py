"""A column of vectors of different lengths, such as tokens."""

import itertools
import mmap
import os
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from streamds.core.cells import Array, DType
from streamds.core.recycling import Recycler

_BLOCK_BYTES = 2 * 2**20

# For the whole process: an epoch of tokens is often over before memory of its own would pay off.
_recycler = Recycler(8 * 2**20)
_spare_blocks: deque[mmap.mmap] = deque(maxlen=4)


def flat_array(length: int, dtype: DType) -> Array:
    """Memory for a chunk's vectors, with whatever was in it."""
    is_usual = length * dtype.itemsize <= 4 * _BLOCK_BYTES
    return _recycler.empty((length,), dtype) if is_usual else np.empty(length, dtype)


class Ragged:
    """Row ``i`` is ``flat[offsets[i] : offsets[i + 1]]``, and the offsets start at 0."""

    __slots__ = ("flat", "offsets")

    def __init__(self, flat: Array, offsets: Array) -> None:
        self.flat = flat
        self.offsets = offsets

    @classmethod
    def of_lengths(cls, flat: Array, lengths: Array) -> Self:
        offsets = np.zeros(len(lengths) + 1, np.int64)
        lengths.cumsum(out=offsets[1:])
        return cls(flat, offsets)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        flat = np.concatenate([part.flat for part in parts], dtype=parts[0].flat.dtype)
        return cls.of_lengths(flat, np.concatenate([part.lengths for part in parts]))

    @property
    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def nbytes(self) -> int:
        return self.flat.nbytes + self.offsets.nbytes

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Any]:
        flat = self.flat
        return (flat[start:stop] for start, stop in itertools.pairwise(self.offsets.tolist()))

    def __getitem__(self, rows: int | slice | Array) -> Any:
        """A row or a range of rows is a view, and rows picked by their indices are a copy."""
        if isinstance(rows, int):
            return self.flat[self.offsets[:-1][rows] : self.offsets[1:][rows]]
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            offsets = self.offsets[start : max(start, stop) + 1]
            return type(self)(self.flat[offsets[0] : offsets[-1]], offsets - offsets[0])
        lengths = self.lengths[rows]
        picked = self.of_lengths(self.flat, lengths)
        indices = np.repeat(self.offsets[rows] - picked.offsets[:-1], lengths)
        indices += np.arange(len(indices))
        picked.flat = self.flat.take(indices)
        return picked

    def copy(self) -> Self:
        return type(self)(self.flat.copy(), self.offsets.copy())


class GrowingRagged:
    """Written by one thread, while another takes the rows that are finished.

    Attributes:
        memory: The rows' bytes, up to its position. A map's ``write`` is Python's quickest way to
            add to a buffer that arrays are looking at.
        sizes: The bytes of each row.
    """

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.sizes: list[int] = []
        try:
            self.memory = _spare_blocks.pop()
        except IndexError:
            self.memory = mmap.mmap(-1, _BLOCK_BYTES, access=mmap.ACCESS_COPY)
        self.memory.seek(0)
        self._flat = np.frombuffer(self.memory, dtype)
        weakref.finalize(self._flat, _spare_blocks.append, self.memory)  # Its views keep it alive.

    @property
    def room(self) -> int:
        return _BLOCK_BYTES - self.memory.tell()

    def put(self, index: int, vector: Array) -> bool:
        """False if there is no room for it."""
        while len(self.sizes) > index:  # An earlier try at this row has left one.
            self.memory.seek(-self.sizes.pop(), os.SEEK_CUR)
        if vector.nbytes > self.room:
            return False
        self.sizes.append(self.memory.write(vector.tobytes()))
        return True

    def __getitem__(self, rows: slice) -> Ragged:
        lengths = np.fromiter(self.sizes, np.int64, rows.stop) // self.dtype.itemsize
        taken = Ragged.of_lengths(self._flat, lengths)[rows]
        # A few rows must not keep the whole block alive.
        return taken if 2 * taken.nbytes > _BLOCK_BYTES else taken.copy()
