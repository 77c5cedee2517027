"""Single values that transforms fill, pad or compare with."""

from typing import Any, TypeAlias

import numpy as np

from streamds.core import checks
from streamds.core.cells import NUMERIC_KINDS, Array, dtype_name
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
    given = np.array(value)
    if given.dtype.kind in NUMERIC_KINDS and array.dtype.kind in NUMERIC_KINDS:
        return given.astype(array.dtype)
    if given.dtype.kind != array.dtype.kind:
        raise InputError(f"{name} {value!r} does not suit a column of {dtype_name(array.dtype)}")
    return given
