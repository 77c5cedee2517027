"""Whether two graphs are the same pipeline."""

import json
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from streamds.graph.node import Node
from streamds.serialization.describing import Description

_TOLD_BY_EQUALITY = (int, str, bytes, range, MethodType, BuiltinMethodType)


def same_graph(first: Node, second: Node) -> bool:
    one, other = Description(first), Description(second)
    # As text, since to Python 1, 1.0 and True are equal.
    same_json = json.dumps(one.json, sort_keys=True) == json.dumps(other.json, sort_keys=True)
    return same_json and _same(one.supplied, other.supplied)


def _same(one: Any, other: Any) -> bool:
    """Plain data goes by content. Any other object may hide state, so it equals only itself."""
    if one is other:
        return True
    kind = type(one)
    if kind is not type(other):
        return False
    if kind is dict:
        return _same(list(one.items()), list(other.items()))
    if kind in (list, tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    if kind in (np.ndarray, np.memmap) or isinstance(one, np.generic):
        if (one.dtype, one.shape) != (other.dtype, other.shape):
            return False
        if one.dtype.kind == "O":
            return _same(one.tolist(), other.tolist())
        return np.array_equal(one, other, equal_nan=one.dtype.kind == "f")
    if kind is float:
        return one.hex() == other.hex()
    return kind in _TOLD_BY_EQUALITY and one == other
