"""From a graph to its JSON."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from enum import Enum
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.arguments import (
    Supplied,
    arguments_of,
    without_default_keywords,
)
from streamds.core.callables import unwrapped
from streamds.core.cells import NUMERIC_KINDS, TEXT_KINDS, DType, dtype_name
from streamds.core.order import Order
from streamds.graph.node import Node
from streamds.graph.source import Source
from streamds.samplers.base import Sampler
from streamds.samplers.subset import SubsetSampler
from streamds.samplers.user import IterableSampler
from streamds.serialization import vocabulary as words
from streamds.serialization.vocabulary import Json

_SAMPLER_NAMES = {kind: name for name, kind in words.SAMPLERS.items()}
_TRANSFORM_NAMES = {kind: name for name, kind in words.TRANSFORMS.items()}
_MOST_UNSAMPLED = 2**16
_SAMPLE = 1024
_INPUTS = ("source", "parts")
_STEP_LISTS = ("operations", "transforms", "policy")


class Description:
    """One graph, described.

    Args:
        samples: Whether a sample may stand for the rows of a large split, and a transform's
            identity for its arguments, as in a fingerprint.

    Attributes:
        json: The root op.
        ops: Each node's part of that.
        supplied: The objects that `json` only names. Names are given in the order that rows flow.
    """

    def __init__(self, root: Node, *, samples: bool = False) -> None:
        self._samples = samples
        self.has_samples = False
        self.supplied: dict[str, Any] = {}
        self._names: dict[Hashable, str] = {}
        self._namesakes: Counter[str] = Counter()
        self.ops: dict[Node, Json] = {}
        self._ids: dict[Node, int] = {}
        self.json: Json = {words.VERSION_KEY: words.VERSION, **self._op(root)}

    def _op(self, node: Node) -> Json:
        if (first := self.ops.get(node)) is not None:
            first["id"] = self._ids.setdefault(node, len(self._ids) + 1)
            return {words.OP: first[words.OP], "same_as": first["id"]}
        children = list(map(self._op, node.inputs))
        if isinstance(node, Source):
            name, arguments = node.op_type, node.saved_arguments()
        else:
            name = node.name
            arguments = arguments_of(node, but=[*_INPUTS, *words.UNSAVED.get(name, ())])
            arguments = without_default_keywords(type(node), arguments)
        self.ops[node] = {words.OP: name, **self._arguments(name, arguments), "children": children}
        return self.ops[node]

    def _arguments(self, owner: str, arguments: Mapping[str, Any]) -> Json:
        described = {}
        for parameter, value in arguments.items():
            form = words.form_of(owner, parameter)
            if parameter == "sampler" and value is not None:
                described[form.key] = self._chain(value if isinstance(value, tuple) else [value])
            else:
                described[form.key] = self._value(form.write(value), form.key)
        return described

    def _chain(self, samplers: Sequence[Sampler]) -> Json:
        """The sampler that picks last, with the one before it as its child, and so on."""
        chain: Json = {}
        for link in (link for sampler in samplers for link in _links(sampler)):
            chain = self._sampler(link) | ({"child_sampler": [chain]} if chain else {})
        return chain

    def _sampler(self, sampler: Sampler) -> Json:
        if isinstance(sampler, IterableSampler):
            indices = sampler.indices
            if isinstance(indices, list | tuple | np.ndarray) and _are_indices(indices):
                return self._sampler(SubsetSampler(indices, sampler.num_samples))
            named = self._named(indices, "sampler")
            return {words.SAMPLER: words.USER_SAMPLER, **named, "num_samples": sampler.num_samples}
        if (name := _SAMPLER_NAMES.get(type(sampler))) is None:
            return {words.SAMPLER: words.USER_SAMPLER, **self._named(sampler, "sampler")}
        arguments = arguments_of(sampler, but=words.UNSAVED.get(name, ()))
        return {words.SAMPLER: name, **self._arguments(name, arguments)}

    def _value(self, value: Any, key: str) -> Any:
        match value:
            case Supplied():
                return self._named(value.value, key)
            case Order() if self._samples and value.length > _MOST_UNSAMPLED:
                self.has_samples = True
                sample = value.at(np.arange(0, value.length, value.length // _SAMPLE))
                return {"length": value.length, "sample": sample.tolist()}
            case Order():
                return value.items().tolist()
            case Enum():
                return value.name
            case np.generic():
                return self._value(value.item(), key)
            case float() if not math.isfinite(value):
                return _tagged("float", repr(value))
            case None | int() | float() | str():
                return value
            case list() | tuple() if set(map(type, value)) <= {int, str}:  # May be millions.
                return list(value)
            case list() | tuple():
                return [self._value(item, key) for item in value]
            case dict():
                items = {name: self._value(item, key) for name, item in value.items()}
                return items if words.MARKERS.isdisjoint(items) else _tagged("dict", items)
            case bytes():
                return _tagged("bytes", value.hex())
            case slice():
                return _tagged("slice", [value.start, value.stop, value.step])
            case np.dtype():
                return _type_name(value)
            case np.ndarray() if value.dtype.kind in NUMERIC_KINDS + TEXT_KINDS:
                array = {"type": _type_name(value.dtype), "shape": value.shape}
                return _tagged("array", self._value({**array, "data": value.ravel().tolist()}, key))
        if name := _TRANSFORM_NAMES.get(type(value)):
            if self._samples and (identity := value.identity(strict=False)):
                return {words.TRANSFORM: name, words.PARAMETERS: identity}
            unset = [k for k, usual in words.SAVED_UNLESS.items() if getattr(value, k, 0) == usual]
            parameters = self._arguments(name, arguments_of(value, but=unset))
            return {words.TRANSFORM: name, words.PARAMETERS: parameters}
        label = {words.TRANSFORM: words.USER_STEP} if key in _STEP_LISTS else {}
        return label | self._named(value, key)

    def _named(self, value: Any, key: str) -> Json:
        # Each `thing.method` is a new object, but equal to the last.
        identity = value if isinstance(value, MethodType | BuiltinMethodType) else id(value)
        if identity not in self._names:
            name = stem = _stem(value, key)
            while name in self.supplied:
                self._namesakes[stem] += 1
                name = f"{stem}#{self._namesakes[stem] + 1}"
            self._names[identity], self.supplied[name] = name, value
        return {words.SUPPLIED: self._names[identity]}


def _links(sampler: Sampler) -> Iterator[Sampler]:
    """A user's sampler is supplied whole, so its own children are left out."""
    if sampler.child_sampler is not None and type(sampler) in _SAMPLER_NAMES:
        yield from _links(sampler.child_sampler)
    yield sampler


def _are_indices(values: Any) -> bool:
    return all(map(checks.is_integer, values))


def _stem(value: Any, key: str) -> str:
    """A function's name, an object's class, or for plain data the argument that it is."""
    value = unwrapped(value)
    if isinstance(value, str | list | tuple | dict | range | np.ndarray):
        return key
    name = getattr(value, "__name__", None)
    return name if isinstance(name, str) else type(value).__name__


def _type_name(dtype: DType) -> str:
    return dtype_name(dtype) if dtype.isnative else dtype.str


def _tagged(kind: str, value: Any) -> Json:
    return {words.TAG: kind, "value": value}
