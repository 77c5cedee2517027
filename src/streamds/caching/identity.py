"""Digests that tell whether two runs would make the same rows, and so may share a cache."""

import copyreg
import functools
import hashlib
import inspect
import json
import os
import struct
import sys
from collections.abc import Collection, ItemsView, Iterable, KeysView, Mapping, ValuesView
from enum import Enum
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple, cast

import numpy as np

from streamds import storage
from streamds.caching.uses import Uses, is_users, members_used, uses_in, uses_of_self, variables_of
from streamds.core.arguments import Supplied, arguments_of, without_default_keywords
from streamds.core.lazy import loaded_class
from streamds.graph.node import Node
from streamds.graph.row_maps import OneToOne
from streamds.graph.source import Source
from streamds.transforms.base import is_builtin

_MOST_DEPTH = 400
_NOT_ARGUMENTS = ("source", "parts", "graph_of")
_SPEED_ONLY = frozenset(
    """error_budget error_samples_mode executor executor_options folder max_bytes
    num_parallel_workers offload on_error ordered python_multiprocessing rate_limit retries
    retry_backoff retry_on storage_options timeout""".split()  # noqa: SIM905
)
_SAMPLING = frozenset(
    "num_samples num_shards sampler shard_equal_rows shard_id shuffle subset".split()  # noqa: SIM905
)
_NO_USES = Uses()
_MEMOIZED = type(functools.cache(abs))
_TOKENIZER = "PreTrainedTokenizerBase"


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


class _Used(NamedTuple):
    """A value, and what the code that refers to it does with its attributes."""

    value: Any
    uses: Uses


class _Digest:
    """Follows a function to its code and variables, and an object to what it would pickle."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._open: set[tuple[int, Uses]] = set()
        self._done: dict[tuple[int, Uses], tuple[Any, int]] = {}

    def hex(self) -> str:
        return self._hash.hexdigest()[:24]

    def add(self, value: Any, uses: Uses = _NO_USES) -> None:
        if type(value) is _Used:
            value, uses = value
        kind, key = type(value), (id(value), uses)
        if value is None or kind in (bool, int, float, complex, str, bytes, range, slice):
            self._hash.update(ascii(hex(value) if kind is int else [value]).encode() + b";")
        elif key in self._open or len(self._open) > _MOST_DEPTH:
            self.add("again")
        elif key in self._done:
            self.add(self._done[key][1])
        else:
            self._open.add(key)
            self.add(_name(kind))
            for part in self._parts(value, uses):
                self.add(part, uses if kind in (list, tuple, dict) else _NO_USES)
            self.add("end")
            self._open.remove(key)
            if hasattr(value, "__dict__"):  # Objects that refer to one another are followed once.
                self._done[key] = value, len(self._done)

    def _parts(self, value: Any, uses: Uses) -> Iterable[Any]:
        kind = type(value)
        if kind in (list, tuple) and set(map(type, value)) <= {str, float, type(None)}:
            self._hash.update(ascii(value).encode())  # There may be millions.
            return ()
        if kind in (list, tuple):
            return cast(Iterable[Any], value)
        if kind is dict:
            return (each for item in value.items() for each in item)
        if kind in (set, frozenset):
            return [sorted(map(_digest_of, value))]
        if isinstance(value, np.memmap) and (mapped := _mapped_part(value)):
            return [mapped]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._hash.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            masks = [np.ma.getmaskarray(value)] if kind.__name__ == "MaskedArray" else []
            return [(str(value.dtype), value.shape), *masks]
        return [_description(value, uses)]


def _description(value: Any, uses: Uses) -> Any:
    if isinstance(value, Supplied):
        return value.value
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, MethodType):
        return value.__func__, _Used(value.__self__, uses_of_self(value.__func__))
    if isinstance(value, _MEMOIZED):
        return value.__wrapped__
    if isinstance(value, ModuleType) and is_users(value.__name__):
        named = {name: vars(value).get(name) for name in uses.names()}
        return value.__name__, _arguments_among(named, uses)
    if isinstance(value, type) and is_users(value.__module__):
        return _name(value), _members(value, uses)[0]
    if isinstance(value, type | ModuleType):
        return _name(value)
    if isinstance(value, Enum) and is_users(type(value).__module__):
        return str(value), value.value
    if isinstance(value, Enum | np.dtype | os.PathLike):
        return str(value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if is_builtin(value):
        identity = value.identity(strict=True)
        return identity or without_default_keywords(type(value), arguments_of(value))
    if issubclass(type(value), loaded_class("torch", "Tensor")):
        flat = value.detach().cpu().contiguous().reshape(-1)
        return str(value.dtype), tuple(value.shape), flat.view(sys.modules["torch"].uint8).numpy()
    if inspect.isgenerator(value) or inspect.isasyncgen(value):
        frame = getattr(value, "gi_frame", None) or getattr(value, "ag_frame", None)
        return frame and (frame.f_code, _with_uses(frame.f_locals, uses_in(frame.f_code)))
    members, uses = _members(type(value), uses)
    return members, _pickled_parts(value, uses)


def _members(kind: type, uses: Uses) -> tuple[list[Any], Uses]:
    members, uses = members_used(kind, uses)
    return [_arguments_among({name: member}, uses) for name, member in members], uses


def _arguments_among(variables: Mapping[str, Any], uses: Uses) -> dict[str, _Used]:
    return _with_uses(uses.arguments(variables), uses)


def _with_uses(variables: Mapping[str, Any], uses: Uses) -> dict[str, _Used]:
    return {name: _Used(value, uses.of(name)) for name, value in variables.items()}


def _function_parts(function: FunctionType) -> Any:
    code, variables = function.__code__, variables_of(function)
    for name, value in variables.items():
        is_imported = isinstance(value, FunctionType) and value.__module__ != function.__module__
        if is_imported and name not in code.co_freevars and not is_users(str(value.__module__)):
            variables[name] = _name(value)
    last_first = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(last_first, reversed(function.__defaults__ or ()), strict=False))
    defaults |= function.__kwdefaults__ or {}
    return code, _with_uses(defaults, uses_in(code)), _arguments_among(variables, uses_in(code))


def _pickled_parts(value: Any, uses: Uses) -> Any:
    if isinstance(value, MappingProxyType | KeysView | ValuesView | ItemsView):
        return list(value.items() if isinstance(value, MappingProxyType) else value)
    if isinstance(value, struct.Struct):
        return value.format
    try:
        reduce = copyreg.dispatch_table.get(type(value))  # A compiled regular expression has one.
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # A lock, an open file or the like.
        names = (getattr(value, name, None) for name in ("name", "filename"))
        return [name for name in names if isinstance(name, str)]
    if isinstance(reduced, str):
        return reduced
    make, arguments, attributes, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(attributes, dict):
        attributes = _arguments_among(_without_call_settings(value, attributes), uses)
    return _name(make), arguments, attributes, list(items or ()), list(pairs or ())


def _without_call_settings(value: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    """A Hugging Face tokenizer keeps the padding and truncation of its latest call."""
    base = loaded_class("transformers.tokenization_utils_base", _TOKENIZER)
    if not isinstance(value, base) or not hasattr(attributes.get("_tokenizer"), "to_str"):
        return attributes
    settings = json.loads(attributes["_tokenizer"].to_str()) | {"truncation": 0, "padding": 0}
    return attributes | {"_tokenizer": json.dumps(settings), "deprecation_warnings": None}


def _mapped_part(array: "np.memmap[Any, Any]") -> Any:
    """A file that is mapped only to be read is told by its times, as it may be huge."""
    if array.filename is None or array.mode != "r" or not os.path.exists(array.filename):
        return None
    whole = array
    while isinstance(whole.base, np.memmap):
        whole = whole.base
    start = whole.offset + array.ctypes.data - whole.ctypes.data
    path = os.fspath(array.filename)
    return path, storage.versions([path]), start, str(array.dtype), array.shape, array.strides


def _name(value: Any) -> str:
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
    module = str(getattr(value, "__module__", ""))
    # Our own classes may move between releases.
    return name if module.startswith("streamds.") else f"{module}.{name}"


def _digest_of(value: Any) -> str:
    digest = _Digest()
    digest.add(value)
    return digest.hex()
