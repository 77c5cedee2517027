"""About how much memory a Python object holds, for the memory budget.

It follows no version of Python, since sizes decide when a file source's shuffle window turns.
"""

import itertools
from collections import UserDict, deque
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_TEXT = frozenset({str, bytes, bytearray})
_SCALARS = frozenset({int, float, bool, type(None)})
_SCALAR_BYTES = 32
_OBJECT_BYTES = 64
_POINTER_BYTES = 8
_MOST_SAMPLED = 16
_MOST_VISITED = 256
_QUICK_DEPTH = 2


def size_of(value: Any) -> int:
    """A few items stand for all those of a long container, so that asking stays cheap."""
    if (size := _small_size(value, _QUICK_DEPTH)) >= 0:
        return size
    total, waiting = 0.0, deque([(value, 1.0)])
    seen: set[int] = set()
    while waiting and len(seen) < _MOST_VISITED:
        value, weight = waiting.popleft()
        if id(value) in seen:
            continue
        seen.add(id(value))
        own, parts = _own_size_and_parts(value)
        total += own * weight
        kinds = set(map(type, parts))
        if kinds <= _SCALARS:
            total += _SCALAR_BYTES * len(parts) * weight
        elif kinds <= _TEXT | _SCALARS:
            total += sum(map(_flat_size, parts)) * weight
        else:
            sample = parts[:: len(parts) // _MOST_SAMPLED + 1]
            waiting += zip(sample, itertools.repeat(weight * len(parts) / len(sample)))
    return int(total)


def _small_size(value: Any, depth: int) -> int:
    """That of a value as JSON gives, if it is short and shallow, which is quicker. Else -1."""
    if (kind := type(value)) is str:
        return _OBJECT_BYTES + len(value)
    if kind in _SCALARS:
        return _SCALAR_BYTES
    if not (depth and kind in (list, dict) and len(value) <= _MOST_SAMPLED):
        return -1
    is_list = kind is list
    total = _POINTER_BYTES * len(value) if is_list else _OBJECT_BYTES + _SCALAR_BYTES * len(value)
    for item in [*(value if is_list else value.values())]:  # Its owner may be changing it.
        size = _OBJECT_BYTES + len(item) if type(item) is str else _small_size(item, depth - 1)
        if size < 0:
            return -1
        total += size
    return total


def _flat_size(value: Any) -> int:
    return _SCALAR_BYTES if type(value) in _SCALARS else _OBJECT_BYTES + len(value)


def _own_size_and_parts(value: Any) -> tuple[int, list[Any]]:
    if isinstance(value, str | bytes | bytearray):
        return _flat_size(value), []
    if isinstance(value, list | tuple | set | frozenset | deque):
        return _POINTER_BYTES * len(value), value if type(value) is list else list(value)
    if isinstance(value, dict | UserDict):
        return _OBJECT_BYTES + _SCALAR_BYTES * len(value), list(value.values())
    if isinstance(value, np.ndarray):
        return value.nbytes, value.ravel().tolist() if value.dtype == object else []
    if isinstance(value, type | ModuleType | FunctionType):  # They are not the row's.
        return 0, []
    try:
        if hasattr(type(value), "nbytes"):  # Tensors of all frameworks, and Arrow's arrays.
            return int(value.nbytes), []
        if hasattr(type(value), "getbands"):  # A Pillow image.
            return value.width * value.height * len(value.getbands()), []
        slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
        return _OBJECT_BYTES, [*getattr(value, "__dict__", {}).values(), *slots]
    except Exception:  # A sparse tensor has no nbytes, and an estimate must not fail a row.
        return 0, []
