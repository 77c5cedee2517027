"""From Arrow arrays to cells."""

import itertools
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from streamds.core.cells import MAX_DICT_DEPTH, Array, Cell, map_arrays
from streamds.core.columns import Column, cells_of, stack_if_alike
from streamds.formats.errors import FormatError

_MAX_DEPTH = MAX_DICT_DEPTH - 2  # NumPy 1 has 32 dimensions, and a block and a batch take two.
_LEAVE_OUT = "pass columns_list to leave it out"


def type_name(name: str, kind: Any, depth: int = 0) -> str:
    """A type in words, the same for all the ways in which Arrow can store the same values."""
    if depth > _MAX_DEPTH:
        raise FormatError(f"column {name!r} is nested more than {_MAX_DEPTH} levels deep")
    if isinstance(kind, pa.FixedShapeTensorType):
        if kind.permutation in (None, list(range(len(kind.shape)))):
            return f"tensor<{type_name(name, kind.value_type, depth + 1)}, {kind.shape}>"
    elif isinstance(kind, pa.BaseExtensionType):
        return type_name(name, kind.storage_type, depth)
    elif types.is_dictionary(kind):
        return type_name(name, kind.value_type, depth)
    elif types.is_map(kind):
        return type_name(name, _as_list(kind), depth)
    elif _is_list(kind):
        return f"list<{type_name(name, kind.value_type, depth + 1)}>"
    elif types.is_struct(kind):
        fields = {field.name: type_name(name, field.type, depth + 1) for field in kind}
        if len(fields) == kind.num_fields:
            return f"struct<{', '.join(f'{key}: {each}' for key, each in fields.items())}>"
    elif _is_text(kind):
        return "string"
    elif _is_binary(kind):
        return "binary"
    elif _is_number(kind) or _is_time(kind) or types.is_decimal(kind) or types.is_null(kind):
        return str(kind)
    raise FormatError(f"column {name!r} has the unsupported type {kind}; {_LEAVE_OUT}")


def to_column(name: str, array: Any) -> Column:
    """One cell for each of an array's values, in memory of our own."""
    array = _plain(array)
    _refuse_nulls(name, array)
    if _is_text(array.type):
        return list(map(np.array, array.to_pylist()))
    if _is_binary(array.type):
        return list(map(_bytes, array.to_pylist()))
    if types.is_struct(array.type):
        fields = {key: _entries(f"{name}.{key}", field) for key, field in _fields(array)}
        return [{key: cells[row] for key, cells in fields.items()} for row in range(len(array))]
    if not _is_list(array.type):
        return _cell(name, array)
    if not _is_number(array.type.value_type):
        return stack_if_alike([_cell(name, row.values) for row in array])
    lengths, flat = _lengths(array), _cell(name, array.flatten())
    if len(set(lengths)) == 1:
        return flat.reshape(len(array), lengths[0])
    return [piece.copy() for piece in np.split(flat, np.cumsum(lengths[:-1], dtype=np.int64))]


def _entries(name: str, array: Any) -> list[Cell]:
    """The values of one key of dict cells, which unlike whole cells may be None."""
    array = _plain(array)
    if not array.null_count or types.is_floating(array.type):
        return list(cells_of(to_column(name, array)))
    cells: list[Cell] = []
    # Run by run, because pyarrow can slice every type but cannot filter them all.
    for is_valid, run in itertools.groupby(array.is_valid().to_pylist()):
        part = array.slice(len(cells), len(list(run)))
        cells.extend(cells_of(to_column(name, part)) if is_valid else [None] * len(part))
    return cells


def _cell(name: str, array: Any) -> Cell:
    """A whole array as one cell, with its values along the first axis."""
    array = _plain(array)
    _refuse_nulls(name, array)
    kind = array.type
    if types.is_struct(kind):
        return {key: _cell(f"{name}.{key}", field) for key, field in _fields(array)}
    if _is_text(kind):
        return np.array(array.to_pylist(), np.str_)
    if isinstance(kind, pa.FixedShapeTensorType):
        return _cell(name, array.storage).reshape(len(array), *kind.shape)
    if _is_binary(kind):
        values = array.to_pylist()
        return _folded(name, _bytes(b"".join(values)), list(map(len, values)))
    if _is_list(kind):
        return _folded(name, _cell(name, array.flatten()), _lengths(array))
    return np.empty(0) if types.is_null(kind) else np.array(array.to_numpy(zero_copy_only=False))


def _folded(name: str, flat: Cell, lengths: list[int]) -> Cell:
    if len(set(lengths)) > 1:
        raise FormatError(f"column {name!r} has items of different lengths in a row; {_LEAVE_OUT}")
    shape = len(lengths), max(lengths, default=0)
    return map_arrays(lambda array: array.reshape(shape + array.shape[1:]), flat)


def _plain(array: Any) -> Any:
    """The same values as numbers, text, binary, lists, structs or tensors."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType) and not isinstance(kind, pa.FixedShapeTensorType):
        return _plain(array.storage)
    if types.is_dictionary(kind):
        return _plain(array.dictionary_decode())
    if types.is_map(kind):
        return array.view(_as_list(kind))
    if types.is_decimal(kind):
        return array.cast(pa.string())
    if _is_time(kind):
        return array.view(pa.int32() if kind.bit_width == 32 else pa.int64()).cast(pa.int64())
    return array


def _refuse_nulls(name: str, array: Any) -> None:
    if array.null_count and not types.is_floating(array.type):
        raise FormatError(
            f"column {name!r} has a null, which only floats can hold (as NaN); "
            f"fill it in, or {_LEAVE_OUT}"
        )


def _fields(struct: Any) -> list[tuple[str, Any]]:
    return list(zip((field.name for field in struct.type), struct.flatten(), strict=True))


def _lengths(lists: Any) -> list[int]:
    return lists.value_lengths().to_pylist()


def _bytes(value: bytes) -> Array:
    return np.frombuffer(value, np.uint8).copy()


def _as_list(map_type: Any) -> Any:
    return pa.list_(pa.struct([("key", map_type.key_type), ("value", map_type.item_type)]))


def _is_number(kind: Any) -> bool:
    return types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)


def _is_time(kind: Any) -> bool:
    return types.is_temporal(kind) and not types.is_interval(kind)


def _is_list(kind: Any) -> bool:
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


# Views are matched by name, because pyarrow 15 has no test for them.
def _is_text(kind: Any) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def _is_binary(kind: Any) -> bool:
    is_fixed = types.is_fixed_size_binary(kind)
    return is_fixed or str(kind) in ("binary", "large_binary", "binary_view")
