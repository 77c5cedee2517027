"""Arrow arrays of any type: picking rows, measuring them, and giving them a wider type."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from streamds.core.cells import Array
from streamds.formats.arrow_types import (
    are_alike,
    is_binary,
    is_list,
    is_number,
    is_tensor,
    is_text,
    tensor_shape,
)
from streamds.formats.blocks import CHARACTER_BYTES


def taken(array: Any, rows: Sequence[int] | Array) -> Any:
    if isinstance(rows, range):
        return array[rows.start : rows.stop]
    # From a list, pyarrow would look for pandas each time.
    indices = pa.Array.from_buffers(
        pa.int64(), len(rows), [None, pa.py_buffer(np.array(rows, "q"))]
    )
    try:
        return array.take(indices)
    except pa.ArrowNotImplementedError:  # For views.
        return pa.concat_arrays([array[:0], *(array.slice(row, 1) for row in rows)])


def unwrapped(array: Any) -> Any:
    """The same values with no dictionary, map or extension at the top, but for a tensor."""
    kind = array.type
    if is_tensor(kind) and kind.permutation and kind.permutation != sorted(kind.permutation):
        size, storage = kind.storage_type.list_size, array.storage
        order = np.arange(size).reshape(kind.shape).transpose(kind.permutation).ravel()
        starts = (storage.offset + np.arange(len(array))) * size
        items = taken(storage.values, np.add.outer(starts, order).ravel())
        validity = storage.is_valid().buffers()[1]
        upright = pa.fixed_shape_tensor(kind.value_type, tensor_shape(kind))
        storage = pa.Array.from_buffers(
            upright.storage_type, len(array), [validity], -1, 0, [items]
        )
        return pa.ExtensionArray.from_storage(upright, storage)
    if isinstance(kind, pa.BaseExtensionType) and not is_tensor(kind):
        return unwrapped(array.storage)
    if types.is_dictionary(kind):
        return unwrapped(array.dictionary_decode())
    if types.is_map(kind):  # A view would lose the length of values that are all null.
        entries = pa.StructArray.from_arrays(array.values.flatten(), ["key", "value"])
        layout = len(array), array.buffers()[:2], array.null_count, array.offset
        return pa.Array.from_buffers(pa.list_(entries.type), *layout, [entries])
    return array


def fields_of(struct: Any) -> list[tuple[str, Any]]:
    return list(zip((field.name for field in struct.type), struct.flatten(), strict=True))


def items_of(lists: Any) -> Any:
    try:
        return lists.flatten()
    except pa.ArrowNotImplementedError:  # It cannot make an empty array of an extension type.
        if offsets_of(lists)[-1]:
            raise
        return lists.values[:0]


def offsets_of(lists: Any) -> Array:
    """Where each list starts among `items_of`, and then where the last ends."""
    return np.concatenate([[0], _counts(lists.value_lengths()).cumsum()])


def row_bytes(array: Any) -> Array:
    """About how much memory each row's values will take as cells."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return row_bytes(array.storage)
    if types.is_dictionary(kind) and 0 < len(array.dictionary) < len(array):
        return row_bytes(array.dictionary)[_counts(array.indices)] * _counts(array.is_valid())
    if types.is_struct(kind):
        return sum(map(row_bytes, array.flatten()), np.zeros(len(array), np.int64))
    if types.is_map(kind) or types.is_dictionary(kind):
        return row_bytes(unwrapped(array))
    if is_list(kind) and is_number(kind.value_type):
        return _counts(array.value_lengths()) * -(-kind.value_type.bit_width // 8)
    if is_list(kind):
        ends = np.concatenate([[0], row_bytes(items_of(array)).cumsum()])
        return np.diff(ends[offsets_of(array)])
    if is_text(kind) or is_binary(kind):
        import pyarrow.compute as pc

        array = array.cast(pa.large_binary()) if str(kind).endswith("view") else array
        return _counts(pc.binary_length(array)) * (CHARACTER_BYTES if is_text(kind) else 1)
    return np.full(len(array), 0 if types.is_null(kind) else -(-kind.bit_width // 8), np.int64)


def widened(array: Any, kind: Any, *, only_fields: bool = False) -> Any:
    """The same values in a canonical type that was unified from their own, or ArrowInvalid.

    With `only_fields`, structs get the fields of that type, and nothing else changes.
    """
    if are_alike(array.type, kind):
        return array
    if only_fields and not (is_list(array.type) or types.is_struct(array.type)):
        return array
    if types.is_null(array.type):
        return pa.nulls(len(array), kind)
    array = unwrapped(array)
    mask = array.is_null() if array.null_count else None
    if is_list(kind):
        items = widened(items_of(array), kind.value_type, only_fields=only_fields)
        return pa.LargeListArray.from_arrays(offsets_of(array), items, mask=mask)
    if types.is_struct(kind):
        own, absent = dict(fields_of(array)), pa.nulls(len(array))
        fields = [widened(own.get(f.name, absent), f.type, only_fields=only_fields) for f in kind]
        return pa.StructArray.from_arrays(fields, [field.name for field in kind], mask=mask)
    if types.is_float16(array.type):  # pyarrow 15 cannot cast it.
        floats = array.to_numpy(zero_copy_only=False).astype(np.float32)
        array = pa.array(floats, mask=_counts(array.is_null()).astype(bool))
    wide = array.cast(kind)
    # This is the one cast that rounds without a word.
    if types.is_decimal(array.type) and not wide.cast(array.type).equals(array):
        raise pa.ArrowInvalid("a decimal would be rounded")
    return wide


def _counts(numbers: Any) -> Array:
    """With 0 for a null."""
    counts = numbers.to_numpy(zero_copy_only=False)
    return np.asarray(np.nan_to_num(counts) if numbers.null_count else counts, np.int64)
