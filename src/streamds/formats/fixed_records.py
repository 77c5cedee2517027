"""Files of equally long records, which NumPy can gather from by index."""

import mmap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from streamds import storage
from streamds.core.cells import Array
from streamds.core.recycling import Recycler
from streamds.formats.errors import FormatError
from streamds.formats.stamps import Stamp, stamp_of

Content: TypeAlias = bytes | bytearray | mmap.mmap

MAX_BYTES_IN_MEMORY = 2**30


def load(path: str) -> tuple[Content, Stamp | None]:
    """A file's bytes. A copy if they fit, since a map kills the process if its file is cut."""
    stamp = stamp_of(path)
    if stamp is None or stamp.size > MAX_BYTES_IN_MEMORY:
        return storage.map_file(path), stamp
    with storage.open_file(path) as file:
        return file.read(), stamp


@dataclass(frozen=True)
class RecordFile:
    """A file that should hold `count` records of `size` bytes, from byte `start` on."""

    path: str
    content: Content
    start: int
    size: int
    count: int
    stamp: Stamp | None

    def present(self) -> int:
        """How many records are whole."""
        length = len(self.content)
        if isinstance(self.content, mmap.mmap):
            # The file may have shrunk since, and reading a map past its end kills the process.
            length = min(length, self.content.size())
        return min(max(length - self.start, 0) // self.size, self.count)

    def records(self) -> Array:
        """The whole records, as a view with a row of bytes for each."""
        content = np.frombuffer(self.content, np.uint8)[self.start :]
        return content[: self.present() * self.size].reshape(-1, self.size)

    def cut_off(self, record: int) -> FormatError:
        return FormatError(
            f"the file is cut off after {self.present()} of its {self.count} records",
            record=record,
            offset=self.start + record * self.size,
        )


class RecordChain:
    """The records of several files, numbered from the first file's to the last's."""

    def __init__(self, files: Sequence[RecordFile]) -> None:
        self.files = files
        self._starts = np.cumsum([0, *(file.count for file in files)])
        self._recycler = Recycler()

    def __len__(self) -> int:
        return int(self._starts[-1])

    def locate(self, items: Array) -> tuple[Array, Array]:
        """Each item's file, by its number, and its record in that file."""
        if len(self.files) == 1:
            return np.zeros_like(items), items
        numbers = np.searchsorted(self._starts, items, "right") - 1
        return numbers, items - self._starts[numbers]

    def are_present(self, items: Array) -> Array:
        numbers, records = self.locate(items)
        return records < np.array([file.present() for file in self.files])[numbers]

    def take(self, items: Array, part: slice = slice(None)) -> Array:
        """A copy of some bytes of each item. The items must be present."""
        shape = len(items), len(range(self.files[0].size)[part])
        taken = self._recycler.empty(shape, np.dtype(np.uint8))
        if len(self.files) == 1 and shape[1] == self.files[0].size:
            return self.files[0].records().take(items, 0, taken, "clip")  # "raise" would buffer.
        numbers, records = self.locate(items)
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            wanted = numbers == number
            taken[wanted] = self.files[number].records()[records[wanted], part]
        return taken
