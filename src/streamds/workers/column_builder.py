"""One column of a `RowBuffer`, in the most compact form that its cells so far allow."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from streamds.core.cells import NUMERIC_KINDS, Array, Boxed, Cell, DType, cell_bytes
from streamds.core.columns import cells_of
from streamds.core.conversion import as_array, to_cell
from streamds.core.ragged import GrowingRagged

Shape: TypeAlias = tuple[int, ...]
BlockSource: TypeAlias = Callable[[str, int, Shape, DType], Array]


# Larger vectors gain nothing from lying in one array.
LARGEST_VECTOR = 32 * 1024


class Room:
    """How many rows a buffer accepts. Columns lower it as they learn the size of their cells."""

    __slots__ = ("column_bytes", "rows")

    def __init__(self, rows: int, column_bytes: int) -> None:
        self.rows = rows
        self.column_bytes = column_bytes


class ColumnBuilder:
    """Copies cells into one block while they are alike, then into a ragged column or a list."""

    __slots__ = ("_blocks", "_bytes", "_room", "_scalar", "cells", "dtype", "name", "shape")

    def __init__(self, name: str, room: Room, blocks: BlockSource) -> None:
        self.name = name
        self.cells: Any = []  # A Column, or GrowingRagged.
        self._room = room
        self._blocks = blocks
        self.shape: Shape | None = None  # None unless there is a block.
        self.dtype: DType | None = None
        self._scalar: type | None = None  # A scalar type known to suit the block.
        self._bytes = 0

    def put(self, index: int, value: Any) -> None:
        kind = type(value)
        if kind is np.ndarray:
            if value.shape == self.shape and value.dtype is self.dtype:
                self.cells[index] = value
                return
        elif kind is self._scalar:
            try:
                self.cells[index] = value
                return
            except OverflowError:  # An int that needs another dtype.
                pass
        if index and type(self.cells) is list:
            self._list(index, to_cell(value))
        else:
            self._put_slowly(index, value)

    def slot(self, index: int, shape: Shape, dtype: DType) -> Array:
        if self._suits_block(index, shape, dtype):
            assert isinstance(self.cells, np.ndarray)
            return self.cells[index, ...]
        return np.empty(shape, dtype)

    def memory(self) -> memoryview:
        """The block's bytes."""
        assert isinstance(self.cells, np.ndarray)
        return self.cells.reshape(-1).view(np.uint8).data

    def _put_slowly(self, index: int, value: Any) -> None:
        if not isinstance(value, Mapping | Boxed) and (array := as_array(value)) is not None:
            if self._suits_block(index, array.shape, array.dtype):
                self.cells[index] = array
                if isinstance(value, int | float | np.number) and array.dtype == type(value):
                    self._scalar = type(value)
                return
            if self._suits_vectors(index, array) and self.cells.put(index, array):
                self._count_bytes(array.nbytes)
                if self.cells.room < LARGEST_VECTOR:
                    self._room.rows = 0
                return
            value = array
        cell = to_cell(value)
        if type(self.cells) is not list:
            self._bytes = self.cells[:index].nbytes
            self.shape = self._scalar = None
            self.cells = [each.copy() for each in cells_of(self.cells[:index])]
        self._list(index, cell)

    def _suits_vectors(self, index: int, array: Array) -> bool:
        if array.ndim != 1 or array.nbytes > LARGEST_VECTOR or not index:
            return False
        if array.dtype != self.dtype or type(self.cells) is list:
            return False
        if self.shape is not None and len(self.shape) == 1:
            vectors = GrowingRagged(array.dtype)
            if all(map(vectors.put, range(index), self.cells)):
                self._bytes, self.shape, self.cells = vectors.memory.tell(), None, vectors
        return type(self.cells) is GrowingRagged

    def _list(self, index: int, cell: Cell) -> None:
        assert isinstance(self.cells, list)
        self.cells[index:] = [cell]  # An earlier try at this row may have left one.
        self._count_bytes(cell_bytes(cell))

    def _count_bytes(self, nbytes: int) -> None:
        self._bytes += nbytes
        if self._bytes >= self._room.column_bytes:
            self._room.rows = 0

    def _suits_block(self, index: int, shape: Shape, dtype: DType) -> bool:
        if index == 0 and self.shape is None and dtype.kind in NUMERIC_KINDS:
            cell_size = max(dtype.itemsize * math.prod(shape), 1)
            room = self._room
            room.rows = max(min(room.rows, room.column_bytes // cell_size), 1)
            self.cells = self._blocks(self.name, room.rows, shape, dtype)
            self.shape, self.dtype = shape, dtype
        return shape == self.shape and dtype == self.dtype
