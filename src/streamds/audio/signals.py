"""What counts as a waveform or a spectrogram, and how large one may get."""

import math
from typing import Any

import numpy as np

from streamds.core.cells import Array, DType
from streamds.core.errors import InputError
from streamds.transforms.base import numeric_array

MAX_NUMBER = 2**24  # Up to here, float32 holds every int.
MOST_VALUES = 2**30


def waveform(value: Any) -> Array:
    return _floats(value, 1, "a waveform of shape (..., time)")


def spectrogram(value: Any) -> Array:
    return _floats(value, 2, "a spectrogram of shape (..., frequency, time)")


def new_array(shape: tuple[int, ...], dtype: DType) -> Array:
    check_size(shape)
    return np.empty(shape, dtype)


def check_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MOST_VALUES:
        raise InputError(
            f"it would take an array of shape {shape}, over the limit of {MOST_VALUES} values"
        )


def _floats(value: Any, least_axes: int, expected: str) -> Array:
    if isinstance(value, bytes):
        raise TypeError(f"expected {expected}, got bytes; put Decode() first")
    array = numeric_array(value)
    if array.dtype.kind == "c":
        raise InputError(f"expected real numbers, got {array.dtype}")
    if array.ndim < least_axes or not array.size:
        raise InputError(f"expected {expected}, got shape {array.shape}")
    return array if array.dtype == np.float64 else array.astype(np.float32, copy=False)
