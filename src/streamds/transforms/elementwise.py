"""Fill and Mask, which treat every element alike."""

import operator as operators
from enum import IntEnum
from typing import Any

import numpy as np

from streamds import dtype as dtypes
from streamds.core import checks
from streamds.core.cells import NUMERIC_KINDS, Array, dtype_name, to_dtype
from streamds.core.conversion import type_name
from streamds.core.errors import InputError
from streamds.core.randomness import ChunkRandom
from streamds.transforms.base import Transform, plain_array
from streamds.transforms.constants import Constant, cast_like, checked_constant
from streamds.transforms.text import as_objects, is_irregular, regular


class Fill(Transform):
    """Replace every element with `fill_value`, keeping the shape and the type.

    A number is cast to the column's type. Text needs a str, and bytes need bytes.

    Example:
        >>> transforms.Fill(3)(np.zeros(2, np.float32))
        array([3., 3.], dtype=float32)
    """

    has_stacked_form = True

    def __init__(self, fill_value: Constant) -> None:
        self.fill_value = checked_constant("fill_value", fill_value)

    def apply(self, value: Any) -> Array:
        array = plain_array(value)
        return np.full(array.shape, cast_like(array, "fill_value", self.fill_value))

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        return regular(self.apply(rows))


class Relational(IntEnum):
    """The comparisons of `Mask`: ``==``, ``!=``, ``>``, ``>=``, ``<`` and ``<=``.

    Example:
        >>> transforms.Mask(transforms.Relational.LE, 2)([1, 2, 3])
        array([ True,  True, False])
    """

    EQ = 0
    NE = 1
    GT = 2
    GE = 3
    LT = 4
    LE = 5


_COMPARISONS = {
    Relational.EQ: operators.eq,
    Relational.NE: operators.ne,
    Relational.GT: operators.gt,
    Relational.GE: operators.ge,
    Relational.LT: operators.lt,
    Relational.LE: operators.le,
}


class Mask(Transform):
    """Compare every element with `constant`, giving true or false as a `dtype`.

    The constant is first cast to the column's type: against ints 2.5 counts as 2, and against
    uint8 -1 counts as 255.

    Example:
        >>> transforms.Mask(transforms.Relational.NE, 0, ds.dtype.int32)([7, 4, 0])
        array([1, 1, 0], dtype=int32)
    """

    has_stacked_form = True

    def __init__(self, operator: Relational, constant: Constant, dtype: Any = dtypes.bool_) -> None:
        self.operator = checks.member("operator", operator, Relational)
        self.constant = checked_constant("constant", constant)
        self.dtype = to_dtype("dtype", dtype)
        if self.dtype.kind not in NUMERIC_KINDS:
            raise InputError(f"dtype must be bool or a number type, got {dtype_name(self.dtype)}")

    def apply(self, value: Any) -> Array:
        array, constant = plain_array(value), self.constant
        if isinstance(constant, str) and type_name(array) == "bytes":
            constant = constant.encode()
        elif isinstance(constant, bytes) and type_name(array) == "string":
            constant = constant.decode()
        other = cast_like(array, "constant", constant)
        if is_irregular(array) or is_irregular(other):
            array, other = as_objects(array), as_objects(other)
        return np.asarray(_COMPARISONS[self.operator](array, other), self.dtype)

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        return self.apply(rows)
