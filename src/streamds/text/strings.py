"""Between a column's text, however it is held, and Python's strings."""

from typing import Any

import numpy as np

from streamds.core.cells import Array
from streamds.core.conversion import is_text, text_array, type_name
from streamds.core.errors import InputError
from streamds.transforms.base import plain_array


def strings_in(value: Any) -> tuple[list[str], tuple[int, ...]]:
    """The strings of a text or an array of them, and its shape. Bytes are read as UTF-8."""
    array = plain_array(value)
    if array.size and not is_text(array):
        raise InputError(f"expected text, got {type_name(array)}")
    items = array.ravel().tolist()
    if items and isinstance(items[0], bytes):
        items = list(map(decoded, items))
    return items, array.shape


def string_array(strings: list[str]) -> Array:
    return text_array(strings) if strings else np.empty(0, str)


def decoded(data: bytes | bytearray) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise InputError(f"the text is not UTF-8: {error.reason} at byte {error.start}") from None
