"""Arrow's types: which hold the same values, and which one holds the values of two."""

from typing import Any

import pyarrow as pa
from pyarrow import types

from streamds.core.cells import MAX_DICT_DEPTH
from streamds.formats.errors import FormatError
from streamds.formats.exact_cells import KEEP_AS_IS
from streamds.formats.nulls import LEAVE_OUT

_MAX_DEPTH = MAX_DICT_DEPTH - 2  # NumPy 1 has 32 dimensions, and a block and a batch take two.


def type_name(name: str, kind: Any, depth: int = 0) -> str:
    """A type in words, the same for all the ways in which Arrow can store the same values.

    It refuses a type that cannot become cells.
    """
    if depth > _MAX_DEPTH:
        raise FormatError(
            f"column {name!r} is nested more than {_MAX_DEPTH} levels deep; {KEEP_AS_IS}"
        )
    if is_tensor(kind):
        return f"tensor<{type_name(name, kind.value_type, depth + 1)}, {tensor_shape(kind)}>"
    if isinstance(kind, pa.BaseExtensionType):
        return type_name(name, kind.storage_type, depth)
    if types.is_dictionary(kind):
        return type_name(name, kind.value_type, depth)
    if types.is_map(kind):
        return type_name(name, as_list(kind), depth)
    if is_list(kind):
        return f"list<{type_name(name, kind.value_type, depth + 1)}>"
    if types.is_struct(kind):
        fields = {field.name: type_name(name, field.type, depth + 1) for field in kind}
        if len(fields) == kind.num_fields:
            return f"struct<{', '.join(f'{key}: {each}' for key, each in fields.items())}>"
    elif is_text(kind) or is_binary(kind):
        return "string" if is_text(kind) else "binary"
    elif is_number(kind) or is_time(kind) or types.is_decimal(kind) or types.is_null(kind):
        return str(kind)
    raise FormatError(
        f"column {name!r} has the unsupported type {kind}; {LEAVE_OUT}, or {KEEP_AS_IS}"
    )


def canonical(kind: Any) -> Any:
    """One type for all the ways in which Arrow can store the same values."""
    if is_tensor(kind):
        return pa.fixed_shape_tensor(canonical(kind.value_type), tensor_shape(kind))
    if isinstance(kind, pa.BaseExtensionType):
        return canonical(kind.storage_type)
    if types.is_dictionary(kind):
        return canonical(kind.value_type)
    if types.is_map(kind):
        return canonical(as_list(kind))
    if is_list(kind):
        return pa.large_list(canonical(kind.value_type))
    if types.is_struct(kind):
        return pa.struct([(field.name, canonical(field.type)) for field in kind])
    return pa.large_string() if is_text(kind) else pa.large_binary() if is_binary(kind) else kind


def are_alike(one: Any, other: Any) -> bool:
    return bool(one == other or canonical(one) == canonical(other))


def unified(one: Any, other: Any) -> Any:
    """The type that pyarrow's permissive unification makes of two, or None if there is none."""
    if are_alike(one, other):
        return one
    schemas = [pa.schema({"": canonical(kind)}) for kind in (one, other)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None


def tensor_shape(kind: Any) -> list[int]:
    """As a row has it, which is not as it is stored if the axes are permuted."""
    return [kind.shape[axis] for axis in kind.permutation or range(len(kind.shape))]


def as_list(map_type: Any) -> Any:
    return pa.list_(pa.struct([("key", map_type.key_type), ("value", map_type.item_type)]))


def is_tensor(kind: Any) -> bool:
    return isinstance(kind, pa.FixedShapeTensorType)


def is_number(kind: Any) -> bool:
    return kind.id in _NUMBERS


def is_time(kind: Any) -> bool:
    return types.is_temporal(kind) and not types.is_interval(kind)


def is_list(kind: Any) -> bool:
    return kind.id in _LISTS


def is_text(kind: Any) -> bool:
    return kind.id in _TEXTS


def is_binary(kind: Any) -> bool:
    return kind.id in _BINARIES


def _ids(names: str, *arguments: Any) -> set[int]:
    """Of the types that this pyarrow has: version 15 lacks the views."""
    return {getattr(pa, name)(*arguments).id for name in names.split() if hasattr(pa, name)}


_NUMBERS = _ids("bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64")
_LISTS = _ids("list_ large_list list_view large_list_view", pa.int8()) | _ids("list_", pa.int8(), 1)
_TEXTS = _ids("string large_string string_view")
_BINARIES = _ids("binary large_binary binary_view") | _ids("binary", 1)
