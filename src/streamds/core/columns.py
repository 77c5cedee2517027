"""Columns: the cells of several rows, as one stacked array where they are alike, else a list.

Which form a column has depends on where chunks happen to end, so no result may depend on it.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeAlias

import numpy as np

from streamds.core.cells import Array, Cell, Unread, cells_bytes, map_arrays

Column: TypeAlias = Array | list[Cell]
Rows: TypeAlias = slice | Array  # A range of rows, or their indices.

# Larger cells gain nothing from whole-chunk forms, so stacking them would only cost a copy.
_STACK_CELLS_UP_TO = 16 * 1024


def cells_of(column: Column) -> Iterable[Cell]:
    """Each row's cell. Those of a stacked column are views, which share no memory."""
    if isinstance(column, np.ndarray) and column.ndim == 1:
        # Plain iteration would give NumPy scalars; a cell is always an array.
        return (column[row, ...] for row in range(len(column)))
    return column


def read_cells_of(column: Column) -> Iterable[Cell]:
    """As `cells_of`, reading each unread cell when its turn comes."""
    if isinstance(column, np.ndarray):
        return cells_of(column)
    return (cell.read() if type(cell) is Unread else cell for cell in column)


def first_cell(column: Column) -> Cell:
    return next(iter(cells_of(column)))


def pick(column: Column, rows: Rows) -> Column:
    if isinstance(rows, slice) or isinstance(column, np.ndarray):
        return column[rows]
    return [column[row] for row in rows.tolist()]


def copied(column: Column) -> Column:
    if isinstance(column, np.ndarray):
        return column.copy()
    return [map_arrays(np.ndarray.copy, cell) for cell in column]


def column_bytes(column: Column) -> int:
    return column.nbytes if isinstance(column, np.ndarray) else cells_bytes(column)


def is_small(cell: Array) -> bool:
    return cell.nbytes <= _STACK_CELLS_UP_TO


def are_alike(cells: list[Cell]) -> bool:
    """Whether they are arrays of one shape and type."""
    if not isinstance(first := cells[0], np.ndarray):
        return False
    shape, dtype = first.shape, first.dtype
    return all(type(c) is np.ndarray and c.shape == shape and c.dtype == dtype for c in cells)


def stack_if_alike(cells: list[Cell]) -> Column:
    first = cells[0]
    if isinstance(first, np.ndarray) and is_small(first) and are_alike(cells):
        return np.array(cells, first.dtype)
    return cells


def join(parts: Sequence[Column]) -> Column:
    """Several columns end to end. Neighbouring slices of one block are joined without a copy."""
    if len(parts) == 1:
        return parts[0]
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) < len(parts) or len({(a.shape[1:], a.dtype) for a in arrays}) > 1:
        return list(chain.from_iterable(map(cells_of, parts)))
    block = _block_tiled_by(arrays)
    return np.concatenate(arrays, dtype=arrays[0].dtype) if block is None else block


def _block_tiled_by(arrays: list[Array]) -> Array | None:
    block = arrays[0].base
    shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
    if type(block) is not np.ndarray or (block.shape, block.dtype) != (shape, arrays[0].dtype):
        return None
    address = block.ctypes.data
    for array in arrays:
        if array.base is not block or array.ctypes.data != address or not array.flags.c_contiguous:
            return None
        address += array.nbytes
    return block if block.flags.c_contiguous else None
