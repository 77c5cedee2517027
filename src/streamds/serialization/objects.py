"""From JSON to arguments: plain values, transforms, samplers and what the caller supplies."""

import inspect
import typing
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

import numpy as np

from streamds.core.cells import Array, to_dtype
from streamds.core.errors import InputError
from streamds.samplers.arguments import checked_sampler
from streamds.samplers.base import Sampler
from streamds.serialization import vocabulary as words
from streamds.serialization.json_checks import (
    as_list,
    as_object,
    named_by,
    require_known,
    unknown,
    within,
    wrong,
)
from streamds.serialization.vocabulary import Json


def parameters_by_key(name: str, kind: type) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(kind).parameters.values()
    return {words.form_of(name, each.name).key: each for each in parameters}


class ObjectLoader:
    def __init__(self, supplied: Mapping[str, Any]) -> None:
        self._supplied = supplied

    def build(self, name: str, kind: type, described: Json, **ready: Any) -> Any:
        """Call `kind` with the arguments that are `ready` and those that are `described`."""
        parameters = {k: p for k, p in parameters_by_key(name, kind).items() if p.name not in ready}
        require_known(described, parameters)
        positional: list[Any] = []
        for key, parameter in parameters.items():
            if key not in described:
                if parameter.default is parameter.empty:
                    raise InputError(f"the key {key!r} is missing")
                continue
            with within(key):
                value = words.form_of(name, parameter.name).read(self._value(described[key]))
                value = _as_annotated(value, parameter.annotation)
            if parameter.kind is parameter.VAR_POSITIONAL:
                positional = as_list(key, value)
            else:
                ready[parameter.name] = value
        return kind(*positional, **ready)

    def samplers(self, described: Any) -> list[Sampler]:
        """A chain's links, the one that picks first coming first."""
        name, rest = named_by(words.SAMPLER, described, "a sampler")
        children = as_list("child_sampler", rest.pop("child_sampler", []))
        if len(children) > 1:
            raise wrong("child_sampler", "a list of at most one", children)
        earlier = self.samplers(children[0]) if children else []
        if name != words.USER_SAMPLER and name not in words.SAMPLERS:
            raise unknown("sampler", name)
        with within(name):
            if name != words.USER_SAMPLER:
                return [*earlier, self.build(name, words.SAMPLERS[name], rest)]
            limit = rest.pop("num_samples", None)
            own = self._look_up(rest)
            sampler = checked_sampler("what is supplied", own, limit)
            if sampler is own and limit is not None:
                raise InputError("num_samples suits an iterable, but a Sampler was supplied")
            return [*earlier, sampler]

    def _value(self, value: Any) -> Any:
        if isinstance(value, list):
            plain = set(map(type, value)) <= {int, float, str}  # May be millions.
            return list(value) if plain else list(map(self._value, value))
        if not isinstance(value, dict):
            return value
        if words.SUPPLIED in value:
            label = (words.TRANSFORM, words.USER_STEP)
            return self._look_up(dict(item for item in value.items() if item != label))
        if words.TRANSFORM in value:
            return self._transform(value)
        return self._tagged(value) if words.TAG in value else self._values(value)

    def _values(self, described: Json) -> Json:
        return dict(zip(described, map(self._value, described.values()), strict=True))

    def _look_up(self, described: Json) -> Any:
        name, rest = named_by(words.SUPPLIED, described, "a reference to a Python object")
        require_known(rest, [words.SUPPLIED])
        if name not in self._supplied:
            raise InputError(
                f"{name!r} is a Python object, of which only the name is saved; "
                f"pass it to deserialize as functions={{{name!r}: ...}}"
            )
        return self._supplied[name]

    def _transform(self, described: Json) -> Any:
        name, rest = named_by(words.TRANSFORM, described, "a transform")
        if name not in words.TRANSFORMS:
            raise unknown("transform", name)
        with within(name):
            require_known(rest, [words.TRANSFORM, words.PARAMETERS])
            parameters = as_object(words.PARAMETERS, rest.get(words.PARAMETERS))
            return self.build(name, words.TRANSFORMS[name], parameters)

    def _tagged(self, described: Json) -> Any:
        readers: dict[str, Callable[[Any], Any]] = {
            "array": lambda value: _array(self._values(as_object("value", value))),
            "bytes": bytes.fromhex,
            "dict": lambda value: self._values(as_object("value", value)),
            "float": float,
            "slice": lambda value: slice(*as_list("value", value)),
        }
        kind, rest = named_by(words.TAG, described, "a tagged value")
        if kind not in readers:
            raise wrong(words.TAG, f"one of {list(readers)}", kind)
        require_known(rest, [words.TAG, "value"])
        return readers[kind](rest.get("value"))


def _array(described: Json) -> Array:
    require_known(described, ["type", "shape", "data"])
    dtype, data = to_dtype("type", described.get("type")), as_list("data", described.get("data"))
    # Text is as wide as its data, whatever width the file asks for.
    array = np.array(data, dtype.kind if dtype.kind in "US" else dtype)
    return array.reshape(as_list("shape", described.get("shape")))


def _as_annotated(value: Any, annotation: Any) -> Any:
    """A member's name becomes the member, if the parameter takes an enum."""
    for kind in typing.get_args(annotation) or [annotation]:
        if isinstance(kind, type) and issubclass(kind, Enum) and isinstance(value, str):
            if value not in kind.__members__:
                raise wrong("it", f"one of {list(kind.__members__)}", value)
            return kind[value]
    return value
