"""Columns: the cells of several rows, as one stacked array, as ragged vectors, or as a list.

Which form a column has depends on where chunks happen to end, so no result may depend on it.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeAlias

import numpy as np

from streamds.core.cells import Array, Boxed, Cell, Unread, cells_bytes, copy_cell
from streamds.core.ragged import Ragged

Column: TypeAlias = Array | Ragged | list[Cell]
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
    if not isinstance(column, list):
        return cells_of(column)
    return (cell.read() if type(cell) is Unread else cell for cell in column)


def first_cell(column: Column) -> Cell:
    return next(iter(cells_of(column)))


def pick(column: Column, rows: Rows) -> Column:
    if isinstance(rows, slice) or not isinstance(column, list):
        return column[rows]
    return [column[row] for row in rows.tolist()]


def copied(column: Column) -> Column:
    return list(map(copy_cell, column)) if isinstance(column, list) else column.copy()


def may_hold_boxes(column: Column) -> bool:
    kinds = set(map(type, column)) if isinstance(column, list) else ()
    return any(issubclass(kind, Boxed | dict) for kind in kinds)


def column_bytes(column: Column) -> int:
    return cells_bytes(column) if isinstance(column, list) else column.nbytes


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
    if (ragged := _all_ragged(parts)) is not None:
        return Ragged.join(ragged)
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) < len(parts) or len({(a.shape[1:], a.dtype) for a in arrays}) > 1:
        return list(chain.from_iterable(map(cells_of, parts)))
    block = _block_tiled_by(arrays)
    return np.concatenate(arrays, dtype=arrays[0].dtype) if block is None else block


def _all_ragged(parts: Sequence[Column]) -> list[Ragged] | None:
    """If any is ragged, and the others hold vectors of its type."""
    first = next((part for part in parts if isinstance(part, Ragged)), None)
    if first is None:
        return None
    ragged = []
    for part in parts:
        if isinstance(part, np.ndarray) and part.ndim == 2:
            part = Ragged(part.reshape(-1), np.arange(len(part) + 1) * part.shape[1])
        if not isinstance(part, Ragged) or part.flat.dtype != first.flat.dtype:
            return None
        ragged.append(part)
    return ragged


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
