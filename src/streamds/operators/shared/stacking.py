"""Making one cell of the cells of a batch."""

from typing import Any

import numpy as np

from streamds.core.cells import (
    NUMERIC_KINDS,
    TEXT_KINDS,
    Array,
    AsIs,
    Boxed,
    Cell,
    unboxed,
)
from streamds.core.columns import Column, are_alike
from streamds.core.conversion import (
    MOST_PADDING_BYTES,
    array_cell,
    as_array,
    is_text,
    to_plain,
    type_name,
)
from streamds.core.errors import InputError


class Unstackable(InputError):
    """The cell at `index` differs from the first of its batch."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


def stack(name: str, column: Column) -> Cell:
    """Arrays get a new first axis, in this machine's byte order, and dict cells go key by key.

    Objects become a list, unless they are numbers, text or regular lists of those.
    """
    if isinstance(column, np.ndarray):
        return column if column.dtype.isnative else column.astype(column.dtype.newbyteorder())
    cells = list(column)
    if are_alike(cells) and not _may_be_mostly_padding(cells):
        return stack(name, np.array(cells))
    if any(isinstance(cell, AsIs) for cell in cells):
        return _stack_as_is(name, [unboxed(cell) for cell in cells])
    if all(cell is None for cell in cells):
        return None
    if all(isinstance(cell, dict) for cell in cells):
        if any(cell.keys() != cells[0].keys() for cell in cells):
            return Boxed(list(map(to_plain, cells)))
        return {key: stack(f"{name}.{key}", [cell[key] for cell in cells]) for key in cells[0]}
    values = [cell.value if isinstance(cell, Boxed) else cell for cell in cells]
    if not any(
        cell is None or (type(cell) is Boxed and not _is_text(cell.value)) for cell in cells
    ):
        check_layouts(name, values)
        if not _is_text(values[0]):
            return np.array(values)
    array = as_array(values, only_plain=True)
    return Boxed(list(map(to_plain, cells))) if array is None else array_cell(array)


def _stack_as_is(name: str, values: list[Any]) -> Cell:
    """Only numbers of one type, and arrays of one shape and type, lose nothing by stacking."""
    kinds = set(map(type, values))
    is_number = len(kinds) == 1 and issubclass(kinds.pop(), int | float | np.number | np.bool_)
    array = as_array(values) if is_number or are_alike(values) else None
    if array is None or array.dtype.kind not in NUMERIC_KINDS:
        return AsIs(values)
    return stack(name, array)


def _may_be_mostly_padding(cells: list[Array]) -> bool:
    return cells[0].dtype.kind in TEXT_KINDS and cells[0].nbytes * len(cells) > MOST_PADDING_BYTES


def _is_text(value: Any) -> bool:
    return type(value) is np.ndarray and is_text(value)


def check_layouts(name: str, values: list[Any]) -> None:
    expected = _layout(values[0])
    for index, value in enumerate(values):
        if _layout(value) != expected:
            raise Unstackable(
                f"column {name!r} has {_describe(value)} here, but {_describe(values[0])} in the "
                "first row of the batch; resize or cast the rows, or use padded_batch(pad_info={})",
                index,
            )


def _layout(value: Array | dict[Any, Cell]) -> object:
    return value.keys() if isinstance(value, dict) else (value.shape, type_name(value))


def _describe(value: Array | dict[Any, Cell]) -> str:
    if isinstance(value, dict):
        return f"a dict with the keys {list(value)}"
    return f"shape {value.shape} and type {type_name(value)}"
