"""The many forms that a row's values take, reduced to the few that encoders handle."""

import datetime
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamds.core.cells import MAX_DICT_DEPTH, NUMERIC_KINDS
from streamds.core.conversion import as_array
from streamds.writing.encoder import Unfit

MAX_DEPTH = MAX_DICT_DEPTH - 2  # As deep as every one of our readers goes.

_SIMPLE = frozenset({type(None), bool, int, float, str, bytes})
_TIMES = (datetime.datetime, datetime.date, datetime.timedelta)


def simplified(value: Any, depth: int = 0) -> Any:
    """The same value as None, a number, text, bytes, a time, an array of numbers, a list or a dict.

    NumPy's numbers become arrays of rank 0, and so keep their types.
    """
    if depth + (value.ndim if type(value) is np.ndarray else 0) > MAX_DEPTH:
        raise Unfit(f"is nested more than {MAX_DEPTH} levels deep")
    if type(value) in _SIMPLE or type(value) in _TIMES:
        return value
    if type(value) is np.ndarray:
        if value.dtype.kind in NUMERIC_KINDS and value.itemsize <= 8:
            return value
        if value.dtype.kind in "USOTV" and value.dtype.names is None:
            return simplified(value.tolist(), depth)
        if value.dtype.kind in "mM":
            return simplified(_times(value), depth)
        raise Unfit(f"has an array of {value.dtype}; cast it, or split it into several columns")
    if isinstance(value, list | tuple):
        return [simplified(item, depth + 1) for item in value]
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise Unfit(f"has a dict with the key {reprlib.repr(key)}; keys must be text")
        return {str.__str__(key): simplified(item, depth + 1) for key, item in value.items()}
    if isinstance(value, bytearray):
        return bytes(value)
    is_array = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    if (array := as_array(value, only_plain=not is_array)) is None:
        if hasattr(value, "detach"):
            raise unsupported(value, "NumPy cannot hold it, so return .detach().cpu().float()")
        raise unsupported(value, "map it to numbers, text, lists or dicts first")
    return simplified(array, depth)


def unsupported(value: Any, remedy: str) -> Unfit:
    shown = value.dtype if isinstance(value, np.ndarray) else type(value).__name__
    return Unfit(f"has the {shown} value {reprlib.repr(value)}; {remedy}")


def utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise Unfit(f"has text with no UTF-8 form: {error}") from None


def _times(array: Any) -> Any:
    """As Python's own, which count microseconds. NumPy gives a bare int for what those lack."""
    is_finer = np.datetime_data(array.dtype)[0] in ("ns", "ps", "fs", "as")
    held = array.astype(f"{array.dtype.kind}8[us]") if is_finer else array
    if ((held != array) & ~np.isnat(array)).any() or int in map(type, held.ravel().tolist()):
        raise unsupported(array, "no datetime or timedelta holds it, so cast it to int64")
    return held.tolist()
