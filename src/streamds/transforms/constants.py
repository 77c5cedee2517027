"""Single values that transforms fill, pad or compare with."""

from typing import Any, TypeAlias

import numpy as np

from streamds.core import checks
from streamds.core.cells import NUMERIC_KINDS, Array
from streamds.core.conversion import is_text, to_array, type_name
from streamds.core.errors import InputError

Constant: TypeAlias = str | bytes | int | float | bool


def checked_constant(name: str, value: Any) -> Constant:
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, str | bytes | int | float):
        raise checks.wrong_type(name, "a number, bool, str or bytes", value)
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise InputError(f"{name} must fit in 64 bits, got {value}")
    return value


def cast_like(array: Array, name: str, value: Constant) -> Array:
    """The value as a 0-d array of `array`'s type. Floats truncate and ints wrap; text is whole."""
    given = to_array(value)
    if given.dtype.kind in NUMERIC_KINDS and array.dtype.kind in NUMERIC_KINDS:
        return given.astype(array.dtype)
    if not is_text(array) or type_name(given) != type_name(array):
        raise InputError(f"{name} {value!r} does not suit a column of {type_name(array)}")
    return given
