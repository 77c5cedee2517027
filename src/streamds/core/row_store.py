"""Rows that an op holds back, to be taken in any order."""

from collections.abc import Iterable, Sequence

import numpy as np

from streamds.core.cells import Array
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, cells_of, copied, is_small, stack_if_alike

# Some allocators copy a block to grow it, so a larger column is kept cell by cell.
_MOST_BLOCK_BYTES = 128 * 2**20
_PARTS = 16  # A block grows, and is taken apart, by one of so many parts at a time.


class RowStore:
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
            if name not in self._origins:
                self._origins[name] = np.full(self._size, None)
            _resize(self._origins[name], self._size)
            self._origins[name][slots] = chunk.origin_field(name)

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
            size = self._size + max(count - len(self._free), self._size // _PARTS)
            self._free[:0] = reversed(range(self._size, size))  # Used memory is used again first.
            self._size = size
        slots = np.array(self._free[-count:])
        del self._free[-count:]
        return slots

    def _stored(self, held: Array | None, slots: Array, column: Column) -> Array:
        """A column is one block while its cells are small and alike, and objects after that."""
        block = stack_if_alike(column) if isinstance(column, list) else column
        if isinstance(block, np.ndarray) and self._suits(held, block):
            held = block[:0].copy() if held is None else held
        else:
            held = np.empty(0, object) if held is None else _taken_apart(held)
            block = _copies(column)
        _resize(held, self._size)
        held[slots] = block
        return held

    def _suits(self, held: Array | None, block: Array) -> bool:
        cell = block[0, ...]
        is_alike = held is None or (held.shape[1:], held.dtype) == (cell.shape, cell.dtype)
        return is_alike and is_small(cell) and self._size * cell.nbytes <= _MOST_BLOCK_BYTES


def _resize(held: Array, rows: int) -> None:
    """In place, so that its rows need not exist twice. No view of it may outlive this."""
    held.resize((rows, *held.shape[1:]), refcheck=False)


def _taken_apart(held: Array) -> Array:
    """A block's cells as objects. It is used up as they are made."""
    if held.dtype == object:
        return held
    cells, step = np.empty(len(held), object), len(held) // _PARTS + 1
    for start in reversed(range(0, len(held), step)):
        cells[start : len(held)] = _copies(held[start:])
        _resize(held, start)
    return cells


def _copies(column: Column) -> Array:
    return np.fromiter(copied(list(cells_of(column))), object, len(column))


def _remove(held: Array, slots: Array) -> Column:
    if held.dtype != object:
        return held.take(slots, 0)
    cells = held[slots].tolist()
    held[slots] = None
    return stack_if_alike(cells)
