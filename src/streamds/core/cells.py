"""Cells: what one row holds in one column."""

import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from streamds.core import checks
from streamds.core.object_size import size_of

Array: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Cell: TypeAlias = Any  # An array, a Boxed, a dict of cells and Nones, or Unread.

NUMERIC_KINDS = "biuf"
TEXT_KINDS = "US"
MAX_DICT_DEPTH = 32

# What Python keeps beside an array's data. Counting it bounds queues of many tiny cells too.
_CELL_OVERHEAD = 128
_NBYTES = operator.attrgetter("nbytes")


@dataclass(frozen=True, slots=True)
class Unread:
    """An array, such as a file's bytes, that is left for the next op's worker to fetch."""

    read: Callable[[], Array]
    like: Array | None = None  # An array of its type and rank, unless it is a file's bytes.


class Boxed:
    """A cell that is a Python object, which is never copied.

    If it is a number, text or a regular list of them, it becomes an array on being batched or
    delivered. An array of objects is boxed too, since NumPy does not know its size.
    """

    __slots__ = ("_nbytes", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        self._nbytes: int | None = None

    @property
    def nbytes(self) -> int:
        if self._nbytes is None:
            self._nbytes = size_of(self.value)
        return self._nbytes

    def __deepcopy__(self, memo: object) -> "Boxed":
        return self


class AsIs(Boxed):
    """An object that reaches the consumer unconverted, as does what a map makes of it."""

    __slots__ = ()


def unboxed(cell: Cell) -> Any:
    """A cell as a user's function is given it."""
    if isinstance(cell, Boxed):
        return cell.value
    return {key: unboxed(each) for key, each in cell.items()} if type(cell) is dict else cell


def as_dict_cell(cell: Cell) -> Cell:
    """A boxed mapping as a dict of boxes. Any other cell is left as it is."""
    if not (isinstance(cell, Boxed) and isinstance(cell.value, Mapping)):
        return cell
    return {key: type(cell)(value) for key, value in cell.value.items()}


def map_leaves(function: Callable[[Any], Any], cell: Cell) -> Any:
    """Apply a function to each array and box in a cell, keeping a dict's structure."""
    if isinstance(cell, dict):
        return {key: map_leaves(function, value) for key, value in cell.items()}
    return None if cell is None else function(cell)


def map_arrays(function: Callable[[Array], Any], cell: Cell) -> Any:
    """Apply a function to each array in a cell, keeping a dict's structure."""
    if isinstance(cell, dict):
        return {key: map_arrays(function, value) for key, value in cell.items()}
    return function(cell) if isinstance(cell, np.ndarray) else cell


def copy_cell(cell: Cell) -> Cell:
    return map_arrays(np.ndarray.copy, cell)


def cell_bytes(cell: Cell) -> int:
    if isinstance(cell, dict):
        return cells_bytes(cell.values()) + _CELL_OVERHEAD
    return getattr(cell, "nbytes", 0) + _CELL_OVERHEAD


def cells_bytes(cells: Collection[Cell]) -> int:
    try:  # Most are plain arrays, and a call for each would cost more than reading a line of text.
        return sum(map(_NBYTES, cells)) + _CELL_OVERHEAD * len(cells)
    except AttributeError:
        return sum(map(cell_bytes, cells))


def holds_text(dtype: DType) -> bool:
    """Raw bytes count, which is how bytes that end in NUL are held."""
    return dtype.kind in TEXT_KINDS or (dtype.type is np.void and dtype.names is None)


def kind_of(cell: Cell) -> str:
    """A cell's element type and rank, with text of any width counting as one type."""
    if isinstance(cell, Unread):
        return "uint8 of rank 1" if cell.like is None else kind_of(cell.like)
    if isinstance(cell, np.ndarray):
        return f"{dtype_name(cell.dtype)} of rank {cell.ndim}"
    return "None" if unboxed(cell) is None else f"a {type(unboxed(cell)).__name__}"


def dtype_name(dtype: DType) -> str:
    return ("string" if dtype.kind == "U" else "bytes") if holds_text(dtype) else dtype.name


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
