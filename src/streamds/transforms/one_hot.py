"""Labels as one-hot vectors."""

from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array, DType
from streamds.core.errors import InputError
from streamds.core.randomness import ChunkRandom
from streamds.transforms.base import Transform, numeric_array


class OneHot(Transform):
    """Turn a label into a vector of `num_classes`, or a vector of several labels into a matrix.

    The result has the label's type. With a `smoothing_rate`, that share of the weight is spread
    over all classes and the result is float64. Axes of length 1 are dropped.

    Example:
        >>> transforms.OneHot(3)(np.array(1))
        array([0, 1, 0])
    """

    has_stacked_form = True

    def __init__(self, num_classes: int, smoothing_rate: float = 0.0) -> None:
        self.num_classes = checks.integer("num_classes", num_classes, 1)
        self.smoothing_rate = checks.number("smoothing_rate", smoothing_rate, 0, 1)

    def apply(self, value: Any) -> Array:
        return self._encode(numeric_array(value)[np.newaxis])[0, ...]

    def apply_stacked(self, rows: Array, random: ChunkRandom) -> Array:
        return self._encode(rows)

    def _encode(self, rows: Array) -> Array:
        if sum(length != 1 for length in rows.shape[1:]) > 1:
            raise InputError(f"expected a label or a vector of them, got shape {rows.shape[1:]}")
        dtype = np.dtype(np.float64) if self.smoothing_rate else rows.dtype
        hot = one_hot(rows, self.num_classes, self.smoothing_rate, dtype)
        return hot.reshape(len(rows), *(length for length in hot.shape[1:] if length != 1))


def one_hot(labels: Array, num_classes: int, smoothing_rate: float, dtype: DType) -> Array:
    if labels.dtype.kind not in "iu":
        raise InputError(f"labels must be integers, got {labels.dtype}")
    flat = labels.reshape(-1)
    outside = flat[(flat < 0) | (flat >= num_classes)]
    if len(outside):
        raise InputError(f"label {outside[0]} is outside 0 to {num_classes - 1}")
    background = smoothing_rate / num_classes
    hot = np.full((len(flat), num_classes), background, dtype)
    hot[np.arange(len(flat)), flat] = 1 - smoothing_rate + background
    return hot.reshape(*labels.shape, num_classes)
