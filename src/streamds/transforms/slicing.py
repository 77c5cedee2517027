"""Slice and PadEnd, which change the lengths of axes and keep the rank."""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.conversion import type_name
from streamds.core.errors import InputError
from streamds.core.randomness import ChunkRandom
from streamds.transforms.base import Transform, plain_array
from streamds.transforms.constants import Constant, cast_like, checked_constant
from streamds.transforms.text import as_objects, from_objects, is_irregular, regular

Selector: TypeAlias = int | list[int] | slice | EllipsisType | None


class Slice(Transform):
    """Keep part of each axis, from the first axis on. Axes beyond `slices` stay whole.

    Each argument is an index, a list of indices, a ``slice``, or one of None, True and ``...``
    for all of one axis. Unlike in NumPy, an index keeps its axis, with length 1, and lists
    select from their axes independently.

    Example:
        >>> transforms.Slice(0, slice(1, 3))([[1, 2, 3], [4, 5, 6]])
        array([[2, 3]])
    """

    has_stacked_form = True

    def __init__(self, *slices: Selector) -> None:
        self.slices = tuple(map(_checked_selector, slices))

    def apply(self, value: Any) -> Array:
        return self._select(plain_array(value)[np.newaxis])[0, ...]

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        return self._select(rows)

    def _select(self, rows: Array) -> Array:
        shape = rows.shape[1:]
        if len(self.slices) > len(shape):
            raise InputError(f"cannot slice {len(self.slices)} axes of a value of shape {shape}")
        for axis, selector in enumerate(self.slices):
            if isinstance(selector, slice):
                rows = rows[(slice(None),) * (axis + 1) + (selector,)]
            elif isinstance(selector, int | list):
                indices = selector if isinstance(selector, list) else [selector]
                for index in (min(indices), max(indices)):
                    if not -shape[axis] <= index < shape[axis]:
                        raise InputError(f"index {index} is outside axis {axis} of shape {shape}")
                rows = rows.take(indices, axis + 1)
        return rows.copy()


def _checked_selector(value: Any) -> Selector:
    if value is None or value is ... or value is True:
        return None
    if value is False or (isinstance(value, list) and not value):
        raise InputError(f"each of slices must select something, got {value}")
    if checks.is_integer(value):
        return int(value)
    if isinstance(value, list) and all(map(checks.is_integer, value)):
        return list(map(int, value))
    if isinstance(value, slice):
        parts = (value.start, value.stop, value.step)
        if all(part is None or checks.is_integer(part) for part in parts):
            if value.step == 0:
                raise InputError(f"each of slices must have a step other than 0, got {value}")
            return slice(*(None if part is None else int(part) for part in parts))
    raise checks.wrong_type("each of slices", "an int, a list or slice of ints, or None", value)


class PadEnd(Transform):
    """Pad or cut the end of each axis to `pad_shape`, where None leaves an axis as it is.

    `pad_value` is cast to the column's type. By default it is 0, or empty text. A scalar has no
    axes and passes unchanged.

    Example:
        >>> transforms.PadEnd([4], -1)([1, 2])
        array([ 1,  2, -1, -1])
    """

    has_stacked_form = True

    def __init__(self, pad_shape: Sequence[int | None], pad_value: Constant | None = None) -> None:
        self.pad_shape = [
            checks.optional_integer(f"pad_shape[{axis}]", length, 1)
            for axis, length in enumerate(checks.sequence("pad_shape", pad_shape))
        ]
        self.pad_value = None if pad_value is None else checked_constant("pad_value", pad_value)

    def apply(self, value: Any) -> Array:
        return self._pad(plain_array(value)[np.newaxis])[0, ...]

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        return regular(self._pad(regular(rows)))

    def _pad(self, rows: Array) -> Array:
        shape = rows.shape[1:]
        if not shape:
            return rows.copy()
        if len(shape) != len(self.pad_shape):
            raise InputError(f"pad_shape {self.pad_shape} needs one length per axis of {shape}")
        wanted = [new or old for new, old in zip(self.pad_shape, shape, strict=True)]
        if self.pad_value is not None:
            filler = cast_like(rows, "pad_value", self.pad_value)
        elif is_irregular(rows):
            filler = np.array("" if type_name(rows) == "string" else b"")
        else:
            filler = np.zeros((), rows.dtype)
        if in_objects := is_irregular(rows) or is_irregular(filler):
            rows, filler = as_objects(rows), as_objects(filler)
        dtype = rows.dtype
        if self.pad_value is not None:
            dtype = np.promote_types(dtype, filler.dtype)  # Text may need to be wider.
        padded = np.full((len(rows), *wanted), filler, dtype)
        kept = (slice(None), *map(slice, map(min, wanted, shape)))
        padded[kept] = rows[kept]
        return from_objects(padded) if in_objects else padded
