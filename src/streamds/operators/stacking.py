"""Stacking the rows of a batch into one row."""

import numpy as np

from streamds.core.cells import Cell, dtype_name
from streamds.core.columns import Column, are_alike
from streamds.core.errors import InputError


class Unstackable(InputError):
    """The cell at `index` differs from the first of its batch."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


def stack(name: str, cells: Column) -> Cell:
    """One cell with a new first axis, in this machine's byte order. Dicts go key by key."""
    if isinstance(cells, np.ndarray):
        return cells if cells.dtype.isnative else cells.astype(cells.dtype.newbyteorder())
    if are_alike(cells):
        return stack(name, np.array(cells))
    first = cells[0]
    expected = _layout(first)
    for index, cell in enumerate(cells):
        if _layout(cell) != expected:
            raise Unstackable(
                f"column {name!r} has {_describe(cell)} here, but {_describe(first)} in the first"
                " row of the batch; resize or cast the rows, or use padded_batch(pad_info={})",
                index,
            )
    if isinstance(first, dict):
        return {key: stack(f"{name}.{key}", [cell[key] for cell in cells]) for key in first}
    return None if first is None else np.array(cells)


def _layout(cell: Cell) -> object:
    if isinstance(cell, np.ndarray):
        return cell.shape, cell.dtype.kind, 0 if cell.dtype.kind in "US" else cell.itemsize
    return None if cell is None else cell.keys()


def _describe(cell: Cell) -> str:
    if isinstance(cell, np.ndarray):
        return f"shape {cell.shape} and type {dtype_name(cell.dtype)}"
    return "None" if cell is None else f"a dict with the keys {list(cell)}"
