"""Checking indices that users supply."""

import itertools
import operator
from collections.abc import Iterable, Sized
from typing import Any

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import InputError

# How far to follow an iterable of unknown length before concluding that it has no end.
MAX_UNSIZED = 2**26
_NOT_INTS = "indices must be ints"


def index_array(indices: Iterable[Any]) -> Array:
    if isinstance(indices, np.ndarray) and indices.ndim == 1 and indices.dtype.kind in "iu":
        return indices.astype(np.int64)
    limit = None if isinstance(indices, Sized) else MAX_UNSIZED
    try:
        array = np.fromiter(map(operator.index, itertools.islice(indices, limit)), np.int64)
    except TypeError as error:
        if str(error).startswith(_NOT_INTS):  # One sampler's indices pass here twice.
            raise
        raise TypeError(f"{_NOT_INTS} ({error}); for batches of rows, use batch") from error
    if len(array) == limit:
        raise InputError(f"the sampler gave {limit} indices with no end; give it num_samples")
    return array


def count_in_range(indices: Array, count: int) -> int:
    """How many indices come before the first that names no item."""
    outside = np.flatnonzero((indices < 0) | (indices >= count))
    return int(outside[0]) if len(outside) else len(indices)


def require_in_range(indices: Array, count: int) -> None:
    if (good := count_in_range(indices, count)) < len(indices):
        raise out_of_range(indices[good], count)


def out_of_range(index: int, count: int) -> InputError:
    return InputError(f"the sampler gave index {index}, but there are {count} items")
