"""Argument checks that raise the exceptions of ``mindspore.mindrecord``."""

import os
import re
import reprlib
from typing import Any

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.formats.mindrecord.fields import NOT_IN_A_NAME, TYPES, Field, Fields
from streamds.formats.mindrecord.header import MAX_PAGE_BYTES
from streamds.formats.schema import MAX_RANK
from streamds.mindrecord.errors import (
    MRMBuildSchemaError,
    MRMInvalidSchemaError,
    ParamTypeError,
    ParamValueError,
)


def checked_path(file_name: Any) -> str:
    path = os.fsdecode(file_name) if isinstance(file_name, str | os.PathLike) else ""
    if not os.path.basename(path):
        raise ParamValueError(f"file_name must be a file's path, got {reprlib.repr(file_name)}")
    return os.path.abspath(path)


def checked_count(name: str, value: Any, most: int = checks.INT32_MAX) -> int:
    try:
        return checks.integer(name, value, 1, most)
    except (TypeError, ValueError) as error:
        raise ParamValueError(str(error)) from None


def checked_list(name: str, value: Any, kind: type) -> list[Any]:
    if not isinstance(value, list) or not all(isinstance(item, kind) for item in value):
        raise ParamTypeError(str(checks.wrong_type(name, f"a list of {kind.__name__}", value)))
    return value


def checked_size(name: str, value: Any, least: int, most: int) -> int:
    if not checks.is_integer(value):
        raise checks.wrong_type(name, "an int", value)
    if not least <= value <= most or value % 4:
        raise InputError(f"{name} must be a multiple of 4 from {least} to {most}, got {value}")
    return int(value)


def checked_schema(content: Any) -> Fields:
    if not isinstance(content, dict) or not content:
        raise MRMInvalidSchemaError(
            f"a schema must be a dict of one or more fields, got {reprlib.repr(content)}"
        )
    return Fields.of(_field(name, described) for name, described in content.items())


def _field(name: Any, described: Any) -> Field:
    if not isinstance(name, str) or not name or re.search(NOT_IN_A_NAME, name):
        raise MRMInvalidSchemaError(
            f"a field's name must be of ASCII letters, digits and underscores, got {name!r}"
        )
    match described:
        case {"type": str(kind), **others} if kind in TYPES and not others:
            return Field(name, kind, None)
        case {"type": "int32" | "int64" | "float32" | "float64" as kind, "shape": list(shape)} if (
            len(described) == 2
        ):
            return Field(name, kind, _shape(name, shape))
    raise MRMInvalidSchemaError(
        f'the field {name!r} must be a dict with a "type", one of {", ".join(TYPES)}, '
        f'and for an array of numbers a list as its "shape"; got {reprlib.repr(described)}'
    )


def _shape(name: str, shape: list[Any]) -> tuple[int, ...]:
    are_lengths = all(checks.is_integer(n) and (n == -1 or 0 < n <= MAX_PAGE_BYTES) for n in shape)
    if not are_lengths or shape.count(-1) > 1 or len(shape) > MAX_RANK:
        raise MRMBuildSchemaError(
            f"the shape of {name!r} must have up to {MAX_RANK} positive lengths, "
            f"of which one may be -1; got {reprlib.repr(shape)}"
        )
    return tuple(map(int, shape))
