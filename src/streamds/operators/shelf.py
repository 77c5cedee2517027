"""Rows that an op holds back, to be taken in any order."""

from collections.abc import Iterable, Sequence

import numpy as np

from streamds.core.cells import Array
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, cells_of, copied, is_small, stack_if_alike

# While a block grows it exists twice, so a larger column is kept cell by cell.
_MOST_BLOCK_BYTES = 128 * 2**20


class Shelf:
    """Keeps copies of rows by position, so that holding one does not hold its whole chunk."""

    def __init__(self) -> None:
        self._slots: dict[int, int] = {}
        self._free: list[int] = []
        self._size = 0
        self._columns: dict[str, Array] = {}
        self._origins: dict[str, Array] = {}

    def put(self, chunk: Chunk) -> None:
        slots = self._claim(len(chunk))
        self._slots.update(zip(chunk.positions.tolist(), slots.tolist(), strict=True))
        for name, column in chunk.columns.items():
            self._columns[name] = self._stored(self._columns.get(name), slots, column)
        for name in chunk.origins.keys() | self._origins.keys():
            held = self._origins[name] = self._grown(self._origins.get(name, np.empty(0, object)))
            held[slots] = chunk.origin_field(name)

    def take(self, positions: Sequence[int]) -> Chunk:
        """Those rows, in that order. A KeyError if one is not here."""
        slots = np.array(list(map(self._slots.pop, positions)))
        self._free += slots.tolist()
        columns = {name: _remove(held, slots) for name, held in self._columns.items()}
        origins = {name: held[slots].tolist() for name, held in self._origins.items()}
        return Chunk(columns, np.array(positions), origins)

    def discard(self, positions: Iterable[int]) -> None:
        """Let go of any of those rows that are here."""
        if present := [position for position in positions if position in self._slots]:
            self.take(present)

    def _claim(self, count: int) -> Array:
        if count > len(self._free):
            size = self._size + max(count - len(self._free), self._size // 2)
            self._free[:0] = reversed(range(self._size, size))  # Used memory is used again first.
            self._size = size
        slots = np.array(self._free[-count:])
        del self._free[-count:]
        return slots

    def _stored(self, held: Array | None, slots: Array, column: Column) -> Array:
        """A column is one block while its cells are small and alike, and objects after that."""
        block = stack_if_alike(column) if isinstance(column, list) else column
        if isinstance(block, np.ndarray) and self._suits(held, block):
            held = self._grown(block[:0] if held is None else held)
            held[slots] = block
            return held
        if held is None or held.dtype != object:
            held = _copies([] if held is None else held)
        held = self._grown(held)
        held[slots] = _copies(column)
        return held

    def _suits(self, held: Array | None, block: Array) -> bool:
        cell = block[0, ...]
        is_alike = held is None or (held.shape[1:], held.dtype) == (cell.shape, cell.dtype)
        return is_alike and is_small(cell) and self._size * cell.nbytes <= _MOST_BLOCK_BYTES

    def _grown(self, held: Array) -> Array:
        if len(held) == self._size:
            return held
        grown = np.empty((self._size, *held.shape[1:]), held.dtype)
        grown[: len(held)] = held
        return grown


def _copies(column: Column) -> Array:
    return np.fromiter(copied(list(cells_of(column))), object, len(column))


def _remove(held: Array, slots: Array) -> Column:
    if held.dtype != object:
        return held.take(slots, 0)
    cells = held[slots].tolist()
    held[slots] = None
    return stack_if_alike(cells)
