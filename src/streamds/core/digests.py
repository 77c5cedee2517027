"""Short digests of users' values, for telling whether data is what it was."""

import contextlib
import hashlib
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from streamds.core.cells import unboxed

_MOST_ROWS = 1024
_MOST_ELEMENTS = 1024
_MOST_PARTS = 16
_MOST_VISITED = 64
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


def deep_digest(row: Any) -> int:
    """Also of what is nested, and of tensors. Stored fingerprints rest on `digest_of` as it is."""
    leaves: list[Any] = []
    waiting = deque([row])
    for _ in range(_MOST_VISITED):
        if not waiting:
            break
        value = waiting.popleft()
        if isinstance(value, Mapping | list | tuple):
            parts = list(value.values()) if isinstance(value, Mapping) else value
            leaves.append(len(parts))
            waiting += parts[:: len(parts) // _MOST_PARTS + 1]
        elif hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
            with contextlib.suppress(Exception):  # NumPy cannot take every tensor.
                flat = np.asarray(value).flat
                leaves.append(flat[:: len(flat) // _MOST_ELEMENTS + 1])
        else:
            leaves.append(value)
    return digest_of(leaves)


def sample_digest(*columns: Any) -> str:
    """Of evenly spaced rows."""
    length = len(columns[0])
    items = range(0, length, max(-(-length // _MOST_ROWS), 1))
    return f"{digest_of(column[item] for column in columns for item in items):012x}"
