"""Rewrites MindSpore's JSON for transforms as ours.

MindSpore has two forms. Its C++ transforms save float32 numbers and C++ enum codes. Its Python
ones, marked by ``python_module``, save all their attributes.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.errors import InputError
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
from streamds.serialization.objects import parameters_by_key
from streamds.serialization.vocabulary import Json
from streamds.vision import ConvertMode, Inter

_TYPES = "? bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"
_CODES: dict[str, Sequence[str]] = {
    "convert_mode": [mode.name for mode in ConvertMode],
    "dtype": _TYPES.split(),
    "image_batch_format": ("NHWC", "NCHW"),
    "interpolation": ("LINEAR", "NEAREST", "CUBIC", "AREA", "PILCUBIC"),
    "op": ("EQ", "NE", "LT", "LE", "GT", "GE"),
    "padding_mode": ("CONSTANT", "EDGE", "REFLECT", "SYMMETRIC"),
    "slice_mode": ("PAD", "DROP"),
}
_CODES["resample"] = _CODES["interpolation"]
_POLICIES = ("IMAGENET", "CIFAR10", "SVHN")
_PYTHON_INTERPOLATIONS = [member.name for member in Inter]

# Every Python transform has these attributes, whether or not they are its arguments.
_BOOKKEEPING = ("implementation", "random", "transforms", "output_type", "c_size", "c_center")


class FunctionNames:
    """Names for the Python objects that MindSpore's JSON cannot tell apart."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def unnamed(self, stem: str) -> Json:
        self._seen[stem] += 1
        return {words.SUPPLIED: stem if self._seen[stem] == 1 else f"{stem}#{self._seen[stem]}"}


def step(described: Any, functions: FunctionNames) -> Json:
    name, rest = named_by(words.TRANSFORM, described, "a transform")
    require_known(rest, [words.TRANSFORM, words.PARAMETERS, "python_module"])
    in_python = "python_module" in rest
    if name == words.USER_STEP:
        return step(rest.get(words.PARAMETERS), functions)
    if in_python and words.PARAMETERS not in rest:
        return functions.unnamed(name) if name == "<lambda>" else {words.SUPPLIED: name}
    if name not in words.TRANSFORMS:
        raise unknown("transform", name)
    with within(name):
        given = rest.get(words.PARAMETERS)
        if name == "Slice" and given is None:
            raise InputError("MindSpore's JSON leaves out slices; build this map in Python")
        given = {} if given is None else dict(as_object(words.PARAMETERS, given))
        if name == "AdjustContrast":
            given.pop("device_target", None)  # MindSpore writes the factor there.
        drop_fixed(given, device_target="CPU", rgb=True)
        parameters = _from_python(name, given) if in_python else _from_cpp(name, given)
        if name == "AutoAugment":
            parameters["policy"] = decoded("policy", given.get("policy"), _POLICIES)
        else:
            _translate_nested(parameters, functions)
    return {words.TRANSFORM: name, words.PARAMETERS: parameters}


def decoded(key: str, code: Any, names: Sequence[str]) -> str:
    return names[checks.integer(key, code, 0, len(names) - 1)]


def drop_fixed(described: Json, **only_values: Any) -> None:
    """Remove keys for which just one value is supported."""
    for key, only in only_values.items():
        if (value := described.pop(key, only)) != only:
            raise wrong(key, f"{only!r}, since nothing else is supported", value)


def _translate_nested(parameters: Json, functions: FunctionNames) -> None:
    if "transforms" in parameters:
        steps = as_list("transforms", parameters["transforms"])
        parameters["transforms"] = [step(each, functions) for each in steps]
    if "policy" in parameters:
        parameters["policy"] = [
            [_weighted_step(entry, functions) for entry in as_list("each item of policy", entries)]
            for entries in as_list("policy", parameters["policy"])
        ]


def _weighted_step(entry: Any, functions: FunctionNames) -> Json:
    entry = as_object("each step in policy", entry)
    return {**entry, "tensor_op": step(entry.get("tensor_op"), functions)}


def _from_python(name: str, given: Json) -> Json:
    takes, parameters = parameters_by_key(name, words.TRANSFORMS[name]), {}
    for key, value in given.items():
        if key in ("interpolation", "resample"):
            value = decoded(key, value, _PYTHON_INTERPOLATIONS)
        elif key == "padding_mode" and isinstance(value, str):
            value = value.upper()
        if key in takes or key not in _BOOKKEEPING:
            parameters[key.removeprefix("py_")] = value
    return parameters


def _from_cpp(name: str, given: Json) -> Json:
    if name == "Fill":
        given = {"fill_value": given}
    return {key: _cpp_value(key, value) for key, value in given.items()}


def _cpp_value(key: str, value: Any) -> Any:
    match key, value:
        case _ if key in _CODES:
            return decoded(key, value, _CODES[key])
        case (("size" | "kernel_size" | "sigma"), [single]):
            return _as_typed(single)
        case "coordinates", [x, y]:
            return [y, x]
        case "center", []:
            return None
        case "pad_shape", [*lengths]:
            return [None if length == -1 else length for length in lengths]
        case _, {"shape": [], "data": [str(text)], "type": "bytes"} if len(value) == 3:
            return {words.TAG: "bytes", "value": text.encode().hex()}
        case _, {"shape": [], "data": [single], "type": _} if len(value) == 3:
            return single
        case _, {"data": _}:
            return {words.TAG: "array", "value": value}
        case _, [*items]:
            return list(map(_as_typed, items))
    return _as_typed(value)


def _as_typed(value: Any) -> Any:
    """0.1, for the 0.10000000149011612 that it became as a float32."""
    if isinstance(value, float) and abs(value) < 1e38 and float(np.float32(value)) == value:
        return float(str(np.float32(value)))
    return value
