"""Reaching the arrays and tensors inside a user's lists, tuples and mappings."""

import copy
import operator
from collections import UserDict
from collections.abc import Callable, Mapping
from typing import Any

from streamds.core.lazy import loaded_class

_ATOMS = frozenset({int, float, bool, str, bytes, type(None)})


def map_nested(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to each object in nested containers, without changing the containers.

    One in which nothing is replaced is returned itself. Numbers, text and None are passed over.
    """
    return _mapped(function, value, {})


def _mapped(function: Callable[[Any], Any], value: Any, seen: dict[int, tuple[Any, Any]]) -> Any:
    """`seen` has each container, which keeps its id in use, and what it became."""
    if type(value) in _ATOMS:
        return value
    if not isinstance(value, list | tuple | Mapping):
        return function(value)
    if id(value) in seen:
        return seen[id(value)][1]
    seen[id(value)] = value, value  # Or a container that holds itself would have no end.
    old = list(value.values() if isinstance(value, Mapping) else value)
    if set(map(type, old)) <= _ATOMS:
        return value
    kept = _host_part(value)
    new = [each if each is kept else _mapped(function, each, seen) for each in old]
    if not all(map(operator.is_, old, new)):
        seen[id(value)] = value, _rebuilt(value, new)
    return seen[id(value)][1]


def _host_part(container: Any) -> Any:
    """torch's recurrent layers refuse a PackedSequence whose batch sizes are not on the CPU."""
    packed = loaded_class("torch.nn.utils.rnn", "PackedSequence")
    return container.batch_sizes if isinstance(container, packed) else None


def _rebuilt(container: Any, items: list[Any]) -> Any:
    """A container of the same type, if a copy of that type is known to share no storage."""
    if isinstance(container, tuple):
        return getattr(type(container), "_make", tuple)(items)
    if isinstance(container, list):
        result = copy.copy(container)
        result[:] = items
        return result
    plain = dict(zip(container, items, strict=True))
    if not isinstance(container, dict | UserDict):
        return plain
    try:
        mapping: Any = copy.copy(container)
        for key, item in plain.items():
            mapping[key] = item
    except TypeError:  # It is frozen.
        return plain
    if getattr(container, "__dict__", None) is container:  # Its keys are its attributes.
        mapping.__dict__ = mapping
    return mapping
