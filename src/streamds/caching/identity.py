"""Digests that tell whether two runs would make the same rows, and so may share a cache."""

import dis
import hashlib
import inspect
import os
import sys
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from enum import Enum
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from streamds import storage
from streamds.core.arguments import Supplied, arguments_of, without_default_keywords
from streamds.graph.node import Node
from streamds.graph.row_maps import OneToOne
from streamds.graph.source import Source
from streamds.transforms.base import is_builtin

_MOST_DEPTH = 48
_NOT_ARGUMENTS = ("source", "parts", "graph_of")
_SPEED_ONLY = frozenset(
    """error_budget error_samples_mode executor executor_options folder max_bytes
    num_parallel_workers offload python_multiprocessing retries retry_backoff storage_options
    timeout""".split()  # noqa: SIM905
)
_SAMPLING = frozenset(
    "num_samples num_shards sampler shard_equal_rows shard_id shuffle subset".split()  # noqa: SIM905
)
_CALLED = ("__call__", "__getitem__", "__iter__", "__next__", "__aiter__", "__anext__", "forward")
_GROWING = frozenset({"add", "append", "appendleft", "extend", "setdefault", "update"})


def pipeline_digest(root: Node, recorded: Collection[tuple[int, ...]]) -> str:
    """Of the ops and their arguments. Orders count only within the parts that are `recorded`."""
    digest = _Digest()

    def add(node: Node, path: tuple[int, ...], is_recorded: bool) -> None:
        is_recorded = is_recorded or path in recorded
        only_moves = node.inputs and node.role is None and not isinstance(node.row_map(), OneToOne)
        arguments = {} if only_moves and not is_recorded else _arguments(node)
        ignored = _SPEED_ONLY if is_recorded else _SPEED_ONLY | _SAMPLING
        kept = {name: value for name, value in arguments.items() if name not in ignored}
        digest.add([node.name, len(node.inputs), kept])
        for index, each in enumerate(node.inputs):
            add(each, (*path, index), is_recorded)

    add(root, (), False)
    return digest.hex()


def data_digest(root: Node) -> str:
    """Of the state that its files are in now. It may block."""
    digest = _Digest()
    for source in (node for node in root.walk() if isinstance(node, Source)):
        files = source.data_files()
        digest.add([list(map(str, files)), storage.versions(files), source.classes()])
    return digest.hex()


def _arguments(node: Node) -> dict[str, Any]:
    if isinstance(node, Source):
        return node.saved_arguments()
    return without_default_keywords(type(node), arguments_of(node, but=_NOT_ARGUMENTS))


class _State(NamedTuple):
    """The variables that some code writes to, such as counters and memos. They are no arguments.

    Attributes:
        grown: Those on which it calls a method such as ``append``.
    """

    assigned: frozenset[str] = frozenset()
    grown: frozenset[str] = frozenset()

    def with_that_of(self, code: CodeType) -> "_State":
        assigned, grown = set(self.assigned), set(self.grown)
        latest: dict[object, str] = {}  # The last name in the expression that starts at each place.
        for each in (step for part in _codes(code) for step in dis.get_instructions(part)):
            place = each.positions and (each.positions.lineno, each.positions.col_offset)
            if each.opname in ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL"):
                assigned.add(each.argval)
            elif each.opname == "STORE_SUBSCR" and place in latest:
                assigned.add(latest[place])
            elif each.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_DEREF", "LOAD_GLOBAL"):
                if each.argval in _GROWING and place in latest:
                    grown.add(latest[place])
                if place and None not in place:
                    latest[place] = each.argval
        return _State(frozenset(assigned), frozenset(grown))

    def without(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in variables.items()
            if name not in self.assigned
            and not (name in self.grown and isinstance(value, list | set | dict | deque))
        }


class _Digest:
    """Follows a function to its code and variables, and an object to what it would pickle."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._open: list[int] = []
        self._done: dict[int, tuple[Any, int]] = {}

    def hex(self) -> str:
        return self._hash.hexdigest()[:24]

    def add(self, value: Any, state: _State = _State()) -> None:  # noqa: B008
        kind = type(value)
        if value is None or kind in (bool, int, float, complex, str, bytes, range, slice):
            self._hash.update(ascii(hex(value) if kind is int else [value]).encode() + b";")
        elif id(value) in self._open or len(self._open) > _MOST_DEPTH:
            self.add("again")
        elif id(value) in self._done:
            self.add(self._done[id(value)][1])
        else:
            self._open.append(id(value))
            self.add(_name(kind))
            for part in self._parts(value, state):
                self.add(*part)
            self.add("end")
            self._open.pop()
            if hasattr(value, "__dict__"):  # Objects that refer to one another are followed once.
                self._done[id(value)] = value, len(self._done)

    def _parts(self, value: Any, state: _State) -> Iterator[tuple[Any, _State]]:
        kind = type(value)
        if kind in (list, tuple) and set(map(type, value)) <= {str, float, type(None)}:
            self._hash.update(ascii(value).encode())  # There may be millions.
        elif kind in (list, tuple):
            yield from ((each, state) for each in value)
        elif kind is dict:
            yield from ((each, state) for item in value.items() for each in item)
        elif kind in (set, frozenset):
            yield sorted(map(_digest_of, value)), state
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._hash.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            yield (str(value.dtype), value.shape), state
        elif isinstance(value, FunctionType):
            yield _function_parts(value, state := state.with_that_of(value.__code__)), state
        elif isinstance(value, MethodType):
            code = getattr(value.__func__, "__code__", None)
            yield (value.__func__, value.__self__), state.with_that_of(code) if code else state
        else:
            for method in _called_methods(kind):
                state = state.with_that_of(method.__code__)
            yield _description(value, state), state


def _description(value: Any, state: _State) -> Any:
    if isinstance(value, Supplied):
        return value.value
    if isinstance(value, type | ModuleType):
        return _name(value)
    if isinstance(value, Enum | np.dtype | os.PathLike):
        return str(value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if is_builtin(value):
        return without_default_keywords(type(value), arguments_of(value))
    if issubclass(type(value), getattr(sys.modules.get("torch"), "Tensor", ())):
        flat = value.detach().cpu().contiguous().reshape(-1)
        return str(value.dtype), tuple(value.shape), flat.view(sys.modules["torch"].uint8).numpy()
    if inspect.isgenerator(value) or inspect.isasyncgen(value):
        frame = getattr(value, "gi_frame", None) or getattr(value, "ag_frame", None)
        return frame and (frame.f_code, state.with_that_of(frame.f_code).without(frame.f_locals))
    return _called_methods(type(value)), _pickled_parts(value, state)


def _pickled_parts(value: Any, state: _State) -> Any:
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # A lock, an open file or the like.
        names = (getattr(value, name, None) for name in ("name", "filename"))
        return [name for name in names if isinstance(name, str)]
    if isinstance(reduced, str):
        return reduced
    make, arguments, attributes, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(attributes, dict):
        attributes = state.without(attributes)
    return _name(make), arguments, attributes, list(items or ()), list(pairs or ())


def _function_parts(function: FunctionType, state: _State) -> list[Any]:
    code, variables = function.__code__, {}
    for name in dict.fromkeys(name for part in _codes(code) for name in part.co_names):
        if name in function.__globals__:
            value = function.__globals__[name]
            is_foreign = isinstance(value, FunctionType) and value.__module__ != function.__module__
            variables[name] = _name(value) if is_foreign else value
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            variables[name] = cell.cell_contents
        except ValueError:  # It has yet to be assigned.
            continue
    return [code, function.__defaults__, function.__kwdefaults__, state.without(variables)]


def _called_methods(kind: type) -> list[FunctionType]:
    methods = (getattr(kind, name, None) for name in _CALLED)
    is_ours = kind.__module__.startswith("streamds.")
    return [] if is_ours else [method for method in methods if isinstance(method, FunctionType)]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _name(value: Any) -> str:
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
    module = str(getattr(value, "__module__", ""))
    # Our own classes may move between releases.
    return name if module.startswith("streamds.") else f"{module}.{name}"


def _digest_of(value: Any) -> str:
    digest = _Digest()
    digest.add(value)
    return digest.hex()
