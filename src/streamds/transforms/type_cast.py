"""TypeCast."""

from typing import Any

from streamds.core.cells import NUMERIC_KINDS, Array, dtype_name, to_dtype
from streamds.core.conversion import type_name
from streamds.core.errors import InputError
from streamds.core.randomness import ChunkRandom
from streamds.transforms.base import Transform, numeric_array, plain_array


class TypeCast(Transform):
    """Convert numbers to another type, as NumPy's ``astype`` does: floats truncate, ints wrap.

    Example:
        >>> transforms.TypeCast(ds.dtype.int32)(np.array([1.7, -1.7]))
        array([ 1, -1], dtype=int32)
    """

    has_stacked_form = True

    def __init__(self, data_type: Any) -> None:
        self.data_type = to_dtype("data_type", data_type)

    def apply(self, value: Any) -> Array:
        if self.data_type.kind not in NUMERIC_KINDS:
            text = plain_array(value)
            if type_name(text) != dtype_name(self.data_type):
                raise InputError(f"cannot cast {text.dtype} to {dtype_name(self.data_type)}")
            return text.copy()
        return numeric_array(value).astype(self.data_type, order="C")

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        return self.apply(rows)
