"""Short digests of users' values, for telling whether data is what it was."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamds.core.cells import unboxed

_MOST_ROWS = 1024
_MOST_ELEMENTS = 1024
_MOST_PARTS = 16
_PLAIN = (np.ndarray, np.generic, str, bytes, int, float)


def digest_of(values: Iterable[Any]) -> int:
    """Of the start of each array, number or text, also inside a row. Other objects do not count."""
    digest = hashlib.sha256()
    for value in values:
        value = unboxed(value)
        row = list(value.values()) if isinstance(value, dict) else value
        for part in row[:_MOST_PARTS] if isinstance(row, list | tuple) else [row]:
            if isinstance(part, _PLAIN) and (array := np.asarray(part)).dtype.kind != "O":
                digest.update(f"{array.dtype}{array.shape}".encode())
                digest.update(array.flat[:_MOST_ELEMENTS].tobytes())
    return int.from_bytes(digest.digest()[:6], "big")


def sample_digest(*columns: Any) -> str:
    """Of evenly spaced rows."""
    length = len(columns[0])
    items = range(0, length, max(-(-length // _MOST_ROWS), 1))
    return f"{digest_of(column[item] for column in columns for item in items):012x}"
