"""Concatenate and Duplicate, which change the number of columns."""

import copy
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.conversion import as_array, type_name
from streamds.core.errors import InputError
from streamds.transforms.base import MultiColumnTransform, Transform, plain_array
from streamds.transforms.text import as_objects, from_objects, is_irregular


class Concatenate(MultiColumnTransform):
    """Join `prepend`, one or more 1-d columns and `append` into one. All must have one type.

    `axis` is 0 or -1, which mean the same.

    Example:
        >>> transforms.Concatenate(append=np.array([0]))([1, 2], [3])
        array([1, 2, 3, 0])
    """

    def __init__(
        self, axis: int = 0, prepend: Array | None = None, append: Array | None = None
    ) -> None:
        self.axis = checks.integer("axis", axis, -1, 0)
        self.prepend = _checked_vector("prepend", prepend)
        self.append = _checked_vector("append", append)

    def __call__(self, *values: Any) -> Array:
        if not values:
            raise InputError("Concatenate takes one or more columns, got 0")
        given = (self.prepend, *map(plain_array, values), self.append)
        parts = [part for part in given if part is not None]
        for part in parts:
            if part.ndim != 1:
                raise InputError(f"only 1-d values can be joined, got shape {part.shape}")
        if len(set(map(type_name, parts))) > 1:
            types = ", ".join(map(type_name, parts))
            raise InputError(f"prepend, the columns and append must have one type, got {types}")
        if any(map(is_irregular, parts)):
            return from_objects(np.concatenate(list(map(as_objects, parts))))
        return np.concatenate(parts)


def _checked_vector(name: str, value: Any) -> Array | None:
    if value is None:
        return None
    if not isinstance(value, np.ndarray):
        raise checks.wrong_type(name, "a 1-d NumPy array or None", value)
    if value.ndim != 1:
        raise ValueError(f"{name} must be a 1-d array, got shape {value.shape}")
    return plain_array(value).copy()


class Duplicate(Transform):
    """Turn one column into two equal ones, which share no memory.

    Example:
        >>> data = ds.NumpySlicesDataset({"x": [7]}).map(transforms.Duplicate(), "x", ["x", "y"])
        >>> next(data.create_dict_iterator(output_numpy=True))
        {'x': array(7), 'y': array(7)}
    """

    def apply(self, value: Any) -> tuple[Any, Any]:
        array = as_array(value, only_plain=True)
        if array is None or array.dtype.hasobject:
            return copy.deepcopy(value), copy.deepcopy(value)
        return array.copy(), array.copy()
