"""A column of vectors of different lengths, such as tokens."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from streamds.core.cells import Array, DType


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
    def of_bytes(cls, rows: Sequence[bytes], dtype: DType) -> Self:
        lengths = np.fromiter(map(len, rows), np.int64, len(rows)) // dtype.itemsize
        return cls.of_lengths(np.frombuffer(bytearray().join(rows), dtype), lengths)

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
