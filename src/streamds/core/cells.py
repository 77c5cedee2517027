"""Cells: what one row holds in one column, and how users' values become one."""

import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from streamds.core import checks
from streamds.core.callables import refuse_coroutine
from streamds.core.errors import InputError

Array: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Cell: TypeAlias = Any  # An array, a dict of cells, or Unread.

NUMERIC_KINDS = "biuf"
TEXT_KINDS = "US"
MAX_DICT_DEPTH = 32

# What Python keeps beside an array's data. Counting it bounds queues of many tiny cells too.
_CELL_OVERHEAD = 128
_NBYTES = operator.attrgetter("nbytes")


@dataclass(frozen=True, slots=True)
class Unread:
    """A file's bytes, left for the next op's worker to read, which saves a hand-off."""

    read: Callable[[], Array]


def to_cell(value: Any) -> Cell:
    """A private copy of a user's value, so that they may reuse or change theirs."""
    if type(value) is np.ndarray and value.dtype.kind in NUMERIC_KINDS:
        return value.copy()
    if isinstance(value, Mapping):
        return _to_dict_cell(value, 1)
    return np.array(to_array(value), order="C")


def to_array(value: Any) -> Array:
    """A user's value as an array of numbers or text, not copied where that is avoidable."""
    if value is None:
        raise InputError("a column's value is None; is a return statement missing?")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"a {type(value).__name__} cannot become an array: {error}") from error
    if array.dtype.kind in NUMERIC_KINDS + TEXT_KINDS:
        return array
    if array.dtype.kind in "OT" and array.size:
        items = array.ravel().tolist()
        if all(isinstance(item, str) for item in items):  # As pandas stores text.
            return np.array(items).reshape(array.shape)
    refuse_coroutine(value)
    raise InputError(
        "a column holds numbers, booleans, text or dicts, but got "
        f"{type(value).__name__} (dtype {array.dtype})"
    )


def _to_dict_cell(mapping: Mapping[Any, Any], depth: int) -> dict[Any, Cell]:
    if depth > MAX_DICT_DEPTH:
        raise InputError(f"a dict is nested more than {MAX_DICT_DEPTH} levels deep")
    cell: dict[Any, Cell] = {}
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            cell[key] = _to_dict_cell(value, depth + 1)
        else:
            cell[key] = None if value is None else to_cell(value)
    return cell


def map_arrays(function: Callable[[Array], Any], cell: Cell) -> Any:
    """Apply a function to each array in a cell, keeping a dict's structure."""
    if isinstance(cell, dict):
        return {key: map_arrays(function, value) for key, value in cell.items()}
    return function(cell) if isinstance(cell, np.ndarray) else cell


def cell_bytes(cell: Cell) -> int:
    if isinstance(cell, dict):
        return cells_bytes(cell.values()) + _CELL_OVERHEAD
    return getattr(cell, "nbytes", 0) + _CELL_OVERHEAD


def cells_bytes(cells: Collection[Cell]) -> int:
    try:  # Most are plain arrays, and a call for each would cost more than reading a line of text.
        return sum(map(_NBYTES, cells)) + _CELL_OVERHEAD * len(cells)
    except AttributeError:
        return sum(map(cell_bytes, cells))


def kind_of(cell: Cell) -> str:
    """A cell's element type and rank, with text of any width counting as one type."""
    if isinstance(cell, Unread):
        return "uint8 of rank 1"
    if isinstance(cell, np.ndarray):
        return f"{dtype_name(cell.dtype)} of rank {cell.ndim}"
    return f"a {type(cell).__name__}"


def dtype_name(dtype: DType) -> str:
    return {"U": "string", "S": "bytes"}.get(dtype.kind) or dtype.name


def to_dtype(name: str, value: Any) -> DType:
    """A dtype from NumPy's, a name such as "float32", or a ``mindspore.dtype`` type."""
    allowed = "a number, bool or string type, such as streamds.dtype.float32"
    if type(value).__module__.startswith("mindspore"):
        value = str(value).lower()
    try:
        dtype = np.dtype(np.str_ if isinstance(value, str) and value == "string" else value)
    except (TypeError, ValueError):
        raise checks.wrong_type(name, allowed, value) from None
    if value is None or dtype.kind not in NUMERIC_KINDS + TEXT_KINDS:
        raise checks.wrong_type(name, allowed, value)
    return dtype
