"""Giving an array a type that a device has, without silently changing a value."""

import warnings
from collections.abc import Mapping

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.devices.numbers import is_extension


class Caster:
    """Replaces types, each given by kind and width, as in ``{"u4": "i8"}``.

    A float wider than 8 bytes counts as "f8", since no device has one, and a pair as "c16".
    """

    def __init__(self, replacements: Mapping[str, str], device: str, remedy: str) -> None:
        self._replacements = replacements
        self._device = device
        self._remedy = remedy
        self._has_warned = False

    def cast(self, array: Array) -> Array:
        """The same values in native byte order, not copied where that is avoidable."""
        if is_extension(array.dtype):
            return array
        kind = array.dtype.kind
        code = f"{kind}{min(array.dtype.itemsize, 16 if kind == 'c' else 8)}"
        dtype = np.dtype(self._replacements.get(code, code))
        if array.dtype == dtype:
            # Equal types can differ in name, as long and long long do, and torch goes by name.
            return array if array.dtype.char == dtype.char else array.view(dtype)
        with np.errstate(all="ignore"):
            result = array.astype(dtype, order="C")
        if array.size and not np.can_cast(array.dtype, dtype):
            (self._check_floats if kind in "fc" else self._check_integers)(array, result)
        return result

    def _check_integers(self, array: Array, result: Array) -> None:
        limits = np.iinfo(result.dtype)
        for value in (int(array.min()), int(array.max())):
            if not limits.min <= value <= limits.max:
                raise self._misfit(value, array, result)

    def _check_floats(self, array: Array, result: Array) -> None:
        overflowed = np.isinf(result) & np.isfinite(array)
        if overflowed.any():
            raise self._misfit(array[overflowed][0], array, result)
        if not self._has_warned and not np.array_equal(array, result, equal_nan=True):
            self._has_warned = True
            warnings.warn(
                f"{array.dtype.name} values of shape {array.shape} were rounded to "
                f"{result.dtype.name} for {self._device}; {self._remedy}",
                stacklevel=1,
            )

    def _misfit(self, value: object, array: Array, result: Array) -> InputError:
        return InputError(
            f"the {array.dtype.name} value {value!s} does not fit the {result.dtype.name} that it "
            f"becomes on {self._device}; {self._remedy}"
        )
