"""Byte strings that are left where they were read, so that NumPy can work on all of them at once.

Making a Python object of each record and each feature would cost more than decoding it.
"""

from dataclasses import dataclass

import numpy as np

from streamds.core.cells import Array

_SHORT_BYTES = 24  # Up to this mean size, an index for each byte costs less than a slice for each.


@dataclass(slots=True)
class Slices:
    """String ``i`` is ``data[starts[i]:ends[i]]``."""

    data: bytes
    starts: Array
    ends: Array

    @classmethod
    def of(cls, strings: list[bytes]) -> "Slices":
        sizes = np.fromiter(map(len, strings), np.intp, len(strings))
        return cls.end_to_end(b"".join(strings), sizes)

    @classmethod
    def end_to_end(cls, data: bytes, sizes: Array) -> "Slices":
        ends = sizes.cumsum()
        return cls(data, ends - sizes, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.ends[row]]

    @property
    def sizes(self) -> Array:
        return self.ends - self.starts

    def split(self, count: int) -> list["Slices"]:
        """Into this many equal parts."""
        parts = zip(self.starts.reshape(count, -1), self.ends.reshape(count, -1), strict=True)
        return [Slices(self.data, starts, ends) for starts, ends in parts]

    def strings(self) -> list[bytes]:
        data, bounds = self.data, zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [data[start:end] for start, end in bounds]

    def joined(self) -> bytes:
        sizes = self.sizes
        ends = sizes.cumsum()
        if ends[-1] > _SHORT_BYTES * len(self):
            return b"".join(self.strings())
        indices = np.arange(ends[-1]) + (self.ends - ends).repeat(sizes)
        return np.frombuffer(self.data, np.uint8).take(indices).tobytes()

    def matrix(self) -> Array | None:
        """A new uint8 array with a row for each, or None if their sizes differ."""
        sizes = self.sizes
        if np.count_nonzero(sizes != sizes[0]):
            return None
        shape = len(self.data) - sizes[0] + 1, sizes[0]
        return np.ndarray(shape, np.uint8, self.data, 0, (1, 1))[self.starts]
