"""From users' values to cells and back. No conversion changes a value."""

import itertools
import math
from collections import UserList, deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamds.core.callables import refuse_coroutine
from streamds.core.cells import (
    MAX_DICT_DEPTH,
    NUMERIC_KINDS,
    Array,
    AsIs,
    Boxed,
    Cell,
    dtype_name,
    holds_text,
)
from streamds.core.errors import InputError

MOST_PADDING_BYTES = 8 * 2**20
"""Text that an array of one width would pad by more than this is an array of objects."""

_MOST_IN_A_ROW = 2**20  # Less, since a batch's rows are all held at once.
_EXACT_IN_FLOAT64 = 2**53
_LISTS = frozenset({list, tuple})
_PLAIN = (int, float, str, bytes, np.generic)


def to_cell(value: Any, depth: int = 0) -> Cell:
    """A private copy of a user's value as an array, or as a dict of them. Else the value, boxed."""
    if type(value) is np.ndarray and value.dtype.kind in NUMERIC_KINDS:
        return value.copy()
    if isinstance(value, Boxed):
        return value
    if isinstance(value, Mapping):
        if depth == MAX_DICT_DEPTH:
            raise InputError(f"a dict is nested more than {MAX_DICT_DEPTH} levels deep")
        return {k: None if v is None else to_cell(v, depth + 1) for k, v in value.items()}
    array = as_array(value)
    return Boxed(value) if array is None else array_cell(np.array(array, order="C"))


def array_cell(array: Array) -> Cell:
    return Boxed(array) if array.dtype.hasobject else array


def to_array(value: Any) -> Array:
    """For a transform, which has no use for objects. It is not copied where that is avoidable."""
    if value is None:
        raise InputError("a column's value is None; is a return statement missing?")
    array = as_array(value)
    if array is None or not (array.dtype.kind in NUMERIC_KINDS or is_text(array)):
        raise InputError(f"a {type(value).__name__} cannot become an array of numbers or text")
    return array


def as_array(value: Any, *, only_plain: bool = False) -> Array | None:
    """The array that holds a value exactly, if there is one.

    With `only_plain`, what is not a number, text, a NumPy array or a list of those has none.
    """
    if isinstance(value, str | bytes):
        return _text_scalar(value)
    if isinstance(value, list | tuple) and (type(value) in _LISTS or not only_plain):
        return _list_as_array(value, only_plain)
    if only_plain and not (isinstance(value, _PLAIN) or type(value) is np.ndarray):
        return None
    if isinstance(value, deque | UserList):
        return _list_as_array(list(value), only_plain)
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.is_masked(value):
        return None
    array = _tried(value)
    if array is not None and not array.size and _only_has_items(value):
        return None  # NumPy sees a tree, such as XML's, as lists that hold nothing.
    if array is None or array.dtype.kind in NUMERIC_KINDS + "US":
        return array
    if array.dtype.kind in "OT" and array.size:
        items = array.ravel().tolist()
        if all(isinstance(item, str) for item in items):  # As pandas stores text.
            return text_array(items, _MOST_IN_A_ROW).reshape(array.shape)
    refuse_coroutine(value)
    return array if isinstance(value, np.ndarray | np.generic) else None


def text_array(items: Sequence[Any], most_padding: int = MOST_PADDING_BYTES) -> Array:
    """One or more strings, or else bytes, in one dimension.

    NumPy's text types drop NULs at an item's end, and pad every item to the longest.
    """
    is_string, lengths = isinstance(items[0], str), list(map(len, items))
    padding = (max(lengths) * len(items) - sum(lengths)) * (4 if is_string else 1)
    if is_string and set(map(type, items)) != {str}:  # NumPy would take an Enum by its name.
        items = list(map(str.__str__, items))
    if padding <= most_padding:
        array = np.array(items)
        if np.char.str_len(array).sum() == sum(lengths):
            return array
        if not is_string and not padding:
            return array.view(f"V{array.itemsize}")
    return np.fromiter(items, object, len(items))


def text_cell(text: str | bytes) -> Cell:
    return array_cell(_text_scalar(text))


def is_text(array: Array) -> bool:
    """Whether it holds strings or bytes, in any of the ways that `text_array` chooses from."""
    if array.dtype != object:
        return holds_text(array.dtype)
    return bool(array.size) and _is_one_kind_of_text(set(map(type, array.flat)))


def type_name(array: Array) -> str:
    """Text is of one type whatever its width, and however it is held."""
    if array.dtype == object and is_text(array):
        return "string" if isinstance(array.flat[0], str) else "bytes"
    return dtype_name(array.dtype)


def to_plain(cell: Cell) -> Any:
    """A cell as it is in a plain row: a scalar is Python's own, and an object is itself."""
    if type(cell) is AsIs:
        return cell.value
    if type(cell) is dict:
        return {key: to_plain(each) for key, each in cell.items()}
    value = cell.value if type(cell) is Boxed else cell
    if type(value) is not np.ndarray or value.dtype.kind in "mM":  # Their items may be bare ints.
        return value
    if not value.ndim:
        return value.item()
    return value if value.dtype.kind in NUMERIC_KINDS or not is_text(value) else value.tolist()


def from_plain(value: Any) -> Cell:
    """A value of a plain row as a cell, unconverted. An array is not yet a copy."""
    if type(value) is np.ndarray:
        return array_cell(value)
    if isinstance(value, Boxed):
        return value
    refuse_coroutine(value)
    return Boxed(value.copy() if type(value) is list else value)  # It may be a buffer.


def settled(cell: Cell) -> Any:
    """A cell as the consumer is to get it, but with what is no array still in its box."""
    if type(cell) is not Boxed or type(cell.value) is np.ndarray:
        return cell
    array = as_array(cell.value, only_plain=True)
    return cell if array is None else array_cell(array)


def _list_as_array(value: Sequence[Any], only_plain: bool) -> Array | None:
    items, shape = value, [len(value)]
    while (kinds := set(map(type, items))) and kinds <= _LISTS:
        if len(set(map(len, items))) > 1 or len(shape) == MAX_DICT_DEPTH:
            return None
        shape.append(len(items[0]))
        items = list(itertools.chain.from_iterable(items))
    if kinds and _is_one_kind_of_text(kinds):
        return text_array(items, MOST_PADDING_BYTES if only_plain else _MOST_IN_A_ROW).reshape(
            shape
        )
    if np.ndarray in kinds and any(type(each) is np.ndarray and is_text(each) for each in items):
        return _texts_as_array(items, shape)
    if any(issubclass(kind, str | bytes) for kind in kinds):
        return None
    if only_plain and not all(issubclass(k, _PLAIN) or k in (np.ndarray, *_LISTS) for k in kinds):
        return None
    if (array := _tried(items)) is None or array.dtype.kind not in NUMERIC_KINDS:
        return None
    if items and not array.size and _only_has_items(items[0]):
        return None
    if array.dtype.kind == "f" and kinds != {float} and (abs(array) >= _EXACT_IN_FLOAT64).any():
        array = _without_rounding(items, array)
    return None if array is None else array.reshape((*shape, *array.shape[1:]))


def _texts_as_array(items: Sequence[Any], shape: list[int]) -> Array | None:
    """Some of the items are arrays of text."""
    arrays = [item if type(item) is np.ndarray else as_array(item) for item in items]
    texts = [each for each in arrays if each is not None and (is_text(each) or not each.size)]
    if len(texts) < len(items) or len({each.shape for each in texts}) > 1:
        return None
    if not math.prod(whole := (*shape, *texts[0].shape)):
        return np.empty(whole, next(each.dtype for each in texts if is_text(each)))
    flat = [item for each in texts for item in each.ravel().tolist()]
    return text_array(flat).reshape(whole) if _is_one_kind_of_text(set(map(type, flat))) else None


def _without_rounding(items: Sequence[Any], floats: Array) -> Array | None:
    """NumPy has made floats of numbers that may be wide integers."""
    exact = [number for item in items for number in _numbers_in(item)]
    if all(isinstance(number, int) for number in exact):
        dtype = np.uint64 if min(exact) >= 0 else np.int64
        return (
            np.array(exact, dtype).reshape(floats.shape)
            if max(exact) <= np.iinfo(dtype).max
            else None
        )
    pairs = zip(exact, floats.ravel().tolist(), strict=True)
    return None if any(isinstance(a, int) and a != b for a, b in pairs) else floats


def _numbers_in(item: Any) -> list[Any]:
    if isinstance(item, list | tuple):
        return [number for each in item for number in _numbers_in(each)]
    return np.asarray(item).ravel().tolist()


def _only_has_items(value: Any) -> bool:
    protocols = "__array__", "__array_interface__"
    return not (isinstance(value, Sequence) or any(hasattr(value, name) for name in protocols))


def _tried(value: Any) -> Array | None:
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError):  # It is ragged, or a tensor that NumPy lacks.
        return None


def _is_one_kind_of_text(kinds: set[type]) -> bool:
    return any(all(issubclass(kind, text) for kind in kinds) for text in (str, bytes))


def _text_scalar(text: str | bytes) -> Array:
    is_simple = type(text) in (str, bytes) and text[-1:] != ("\0" if type(text) is str else b"\0")
    return np.array(text) if is_simple else text_array([text]).reshape(())
