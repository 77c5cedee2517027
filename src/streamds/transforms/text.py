"""Text that NumPy's own string operations would alter, because it ends in NUL or is very uneven.

Such text is held as raw bytes or as objects. Transforms work on it as Python's strings and bytes.
"""

from typing import Any

import numpy as np

from streamds.core.cells import Array
from streamds.core.conversion import is_text, text_array
from streamds.core.errors import InputError


def is_irregular(array: Array) -> bool:
    return array.dtype.kind in "OV" and is_text(array)


def as_objects(array: Array) -> Array:
    return array.astype(object)


def from_objects(objects: Array) -> Array:
    """The same text, held as it would be if a source had given it."""
    if not objects.size:
        return np.empty(objects.shape, str)
    return text_array(objects.ravel().tolist()).reshape(objects.shape)


def regular(rows: Any) -> Array:
    """For a stacked form. How irregular text is held depends on the row, so it goes row by row."""
    if is_irregular(rows):
        raise InputError("this text has no stacked form")
    return rows
