"""An op's arguments as a few short lines of plain text, with nothing secret in them."""

import inspect
import itertools
import os
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any

import numpy as np

from streamds.core.arguments import Supplied, arguments_of
from streamds.core.callables import unwrapped
from streamds.core.members import Members
from streamds.core.order import Order
from streamds.graph.node import Node
from streamds.graph.source import Source
from streamds.samplers.base import BuiltinSampler
from streamds.transforms.base import is_builtin

MOST_ITEMS = 8
MOST_CHARACTERS = 60

_SECRET = ("executor_options", "storage_options")
_UNSHOWN = (
    "column_names",
    "column_types",
    "data",
    "graph_of",
    "is_async",
    "names",
    "padded_samples",
    "parts",
)
_LOCATIONS = ("dataset_dir", "dataset_files")
_STEPS = ("operations", "predicate", "func", "function", "stage", "source")


def argument_lines(node: Node) -> Iterator[str]:
    """A line for its files and for each of its functions, then one for the other arguments."""
    if isinstance(node, Source):
        arguments = node.saved_arguments()
        for name in "num_parallel_workers", "python_multiprocessing":
            if arguments.get(name) == 1:  # The default of the sources that read Python objects.
                del arguments[name]
    else:
        arguments = _given(node)
    others = []
    for name, value in arguments.items():
        if name in _SECRET or name in _UNSHOWN or _is_unset(value):
            continue
        if name in _LOCATIONS:
            yield _location(value)
        elif name in _STEPS or (name == "sampler" and isinstance(value, tuple)):
            steps = value if isinstance(value, list | tuple) else [value]
            yield from abridged(map(_text, steps), len(steps), MOST_ITEMS)
        else:
            is_lone_column = "columns" in name and isinstance(value, tuple) and len(value) == 1
            others.append(f"{name}={_text(value[0] if is_lone_column else value)}")
    if others:
        yield ", ".join(others)


def _given(built: object) -> dict[str, Any]:
    """The arguments that differ from their defaults."""
    parameters = inspect.signature(type(built)).parameters
    unkept = [name for name in parameters if not hasattr(built, name)]
    return {
        name: value
        for name, value in arguments_of(built, unkept).items()
        if not _is_default(value, parameters[name].default)
    }


def _is_default(value: Any, default: Any) -> bool:
    if isinstance(value, list | tuple) and isinstance(default, list | tuple):
        return len(value) == len(default) and all(map(_is_default, value, default))
    return value is default or (isinstance(value, int | float | str) and value == default)


def _is_unset(value: Any) -> bool:
    return value is None or value is False or (isinstance(value, list | tuple | dict) and not value)


def _location(value: str | list[str] | Supplied) -> str:
    if isinstance(value, Supplied):
        return "(a URL with credentials)"
    first, *rest = [value] if isinstance(value, str) else value
    if "://" not in first:  # Notebooks get shared, and the rest tells only of one machine.
        first = f"…/{os.path.basename(first.rstrip(os.sep))}"
    return clipped(first) + (f" and {len(rest):,} more" if rest else "")


def _text(value: Any) -> str:
    """A user's object is only named: its repr might be slow, fail, or hold a secret."""
    match value:
        case Supplied():
            return _name(value.value)
        case Enum():
            return value.name
        case float() | np.floating():
            return f"{value:.4g}"
        case None | int() | np.integer() | np.dtype() | slice():
            return str(value)
        case str():
            return repr(clipped(value))
        case Members():
            return _text(value.order)
        case Order():
            return (
                _text(value.items()) if value.length <= MOST_ITEMS else f"[{value.length:,} values]"
            )
        case np.ndarray():
            return _text(value.tolist()) if value.size <= MOST_ITEMS else f"[{value.size:,} values]"
        case list() | tuple():
            return f"[{', '.join(abridged(map(_text, value), len(value), MOST_ITEMS))}]"
        case dict() if type(value) is dict:
            pairs = (f"{_text(key)}: {_text(item)}" for key, item in value.items())
            return f"{{{', '.join(abridged(pairs, len(value), MOST_ITEMS))}}}"
    is_own_sampler = isinstance(value, BuiltinSampler) and value.__module__.startswith("streamds.")
    if not (is_own_sampler or is_builtin(value)):
        return _name(value)
    arguments = _given(value) | {"child": getattr(value, "child_sampler", None)}
    given = ", ".join(f"{name}={_text(v)}" for name, v in arguments.items() if v is not None)
    return f"{type(value).__name__}({clipped(given, 3 * MOST_CHARACTERS)})"


def _name(value: Any) -> str:
    value = unwrapped(value)
    is_named = inspect.isroutine(value) and hasattr(value, "__name__")
    return clipped((value if is_named or isinstance(value, type) else type(value)).__name__)


def clipped(text: str, most: int = MOST_CHARACTERS) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


def abridged(items: Iterable[str], count: int, most: int) -> list[str]:
    rest = [f"… {count - most:,} more"] if count > most else []
    return [*itertools.islice(items, most), *rest]
