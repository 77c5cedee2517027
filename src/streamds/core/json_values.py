"""The state of a user's object as JSON data, and back, with no pickle."""

import base64
import math
import sys
from collections import Counter, deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamds.core.cells import NUMERIC_KINDS, TEXT_KINDS
from streamds.core.lazy import extra

_TAG = "streamds_type"
_EXACT_INTS = 2**53  # Many readers of JSON round larger ones.
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


def to_json(value: Any) -> Any:
    """A copy that `from_json` gives back equal. A TypeError for what it could not."""
    kind = type(value)
    if value is None or kind in (str, bool):
        return value
    if kind is int:
        return value if abs(value) < _EXACT_INTS else _tagged("int", hex(value))
    if kind is float:
        return value if math.isfinite(value) else _tagged("float", repr(value))
    if kind is list:
        return list(map(to_json, value))
    if kind in _COLLECTIONS.values():
        return _tagged(kind.__name__, list(map(to_json, value)))
    if kind is bytes:
        return _tagged("bytes", base64.b64encode(value).decode())
    if kind is deque:
        return _tagged("deque", to_json([list(value), value.maxlen]))
    if kind is Counter:
        return _tagged("counter", to_json(dict(value)))
    if isinstance(value, Mapping) and not hasattr(kind, "__missing__"):
        if _TAG not in value and all(type(key) is str for key in value):
            return {key: to_json(each) for key, each in value.items()}
        return _tagged("dict", [[to_json(key), to_json(each)] for key, each in value.items()])
    if (
        isinstance(value, np.ndarray | np.generic)
        and value.dtype.kind in NUMERIC_KINDS + TEXT_KINDS
    ):
        array = np.asarray(value)
        parts = [array.dtype.str, list(array.shape), to_json(array.tobytes())]
        return _tagged("array" if isinstance(value, np.ndarray) else "scalar", parts)
    if (torch := sys.modules.get("torch")) is not None and torch.is_tensor(value):
        return _tagged("tensor", to_json(value.numpy(force=True)))
    raise TypeError(f"a {kind.__name__} cannot be saved as JSON")


def from_json(saved: Any) -> Any:
    if isinstance(saved, list):
        return list(map(from_json, saved))
    if not isinstance(saved, dict):
        return saved
    if _TAG not in saved:
        return {key: from_json(each) for key, each in saved.items()}
    value = from_json(saved["value"])
    match saved[_TAG]:
        case "int":
            return int(value, 16)
        case "float":
            return float(value)
        case "bytes":
            return base64.b64decode(value)
        case "deque":
            return deque(*value)
        case "counter":
            return Counter(value)
        case "dict":
            return dict(value)
        case "array" | "scalar" as kind:
            dtype, shape, data = value
            array = np.frombuffer(data, dtype).reshape(shape).copy()
            return array if kind == "array" else array[()]
        case "tensor":
            return extra("torch", "torch", "a state that holds a tensor").from_numpy(value)
        case kind:
            return _COLLECTIONS[kind](value)


def _tagged(kind: str, value: Any) -> dict[str, Any]:
    return {_TAG: kind, "value": value}
