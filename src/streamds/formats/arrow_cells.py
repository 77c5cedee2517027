"""From Arrow arrays to cells."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from streamds.core.cells import MAX_DICT_DEPTH, Array, Boxed, Cell
from streamds.core.columns import Column, cells_of, stack_if_alike
from streamds.formats import nulls
from streamds.formats.errors import FormatError
from streamds.formats.exact_cells import KEEP_AS_IS, folded, nested, text_column, texts_cell
from streamds.formats.nulls import LEAVE_OUT, Fills

_MAX_DEPTH = MAX_DICT_DEPTH - 2  # NumPy 1 has 32 dimensions, and a block and a batch take two.


def type_name(name: str, kind: Any, depth: int = 0) -> str:
    """A type in words, the same for all the ways in which Arrow can store the same values."""
    if depth > _MAX_DEPTH:
        raise FormatError(
            f"column {name!r} is nested more than {_MAX_DEPTH} levels deep; {KEEP_AS_IS}"
        )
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
    raise FormatError(
        f"column {name!r} has the unsupported type {kind}; {LEAVE_OUT}, or {KEEP_AS_IS}"
    )


def check_fills(kinds: dict[str, Any], fills: Fills) -> None:
    """Each fill must be for one of these columns or their fields, and suit its type."""
    found: dict[str, list[Any]] = {}
    for column, kind in kinds.items():
        for name, level in _levels(column, pa.nulls(0, kind)):
            found.setdefault(name, []).append(level)
    nulls.check_names(fills, found)
    for name, fill in fills.items():
        # Any fill empties a null list, but only [] is meant for the list and not for its items.
        levels = [kind for kind in found[name] if _is_list(kind) == (fill == [])]
        if not any(_stand_in(kind, fill) is not None for kind in levels):
            raise nulls.unfit(name, fill, type_name(name, found[name][0]))


def filled_type(kind: Any, fill: Any) -> Any:
    """Writers give the type null to a column that has only nulls. It takes the type of its fill."""
    stand_in = _stand_in(kind, fill) if types.is_null(kind) else None
    return kind if stand_in is None else stand_in.type


def to_column(name: str, array: Any, fills: Fills) -> Column:
    """One cell for each of an array's values, in memory of our own."""
    array = _filled(name, _plain(array), fills)
    if _has_nulls(array):
        return [Boxed(None) if cell is None else cell for cell in _entries(name, array, fills)]
    if _is_text(array.type):
        return text_column(array.to_pylist())
    if _is_binary(array.type):
        return list(map(_bytes, array.to_pylist()))
    if types.is_struct(array.type):
        fields = {key: _entries(f"{name}.{key}", field, fills) for key, field in _fields(array)}
        return [{key: cells[row] for key, cells in fields.items()} for row in range(len(array))]
    if isinstance(array.type, pa.FixedShapeTensorType):
        if isinstance(block := _cell(name, array, fills), np.ndarray):
            return block
        shape = tuple(array.type.shape)
        return [folded(_cell(name, row.values, fills), shape) for row in array.storage]
    if not _is_list(array.type):
        return _cell(name, array, fills)
    is_text = _is_text(array.type.value_type)
    is_flat = is_text or _is_number(array.type.value_type)
    if not is_flat or _has_nulls(items := _filled(name, array.flatten(), fills)):
        return stack_if_alike([_cell(name, row.values, fills) for row in array])
    lengths = _lengths(array)
    if is_text:
        texts = iter(items.to_pylist())
        return stack_if_alike([texts_cell([*itertools.islice(texts, n)], (n,)) for n in lengths])
    flat = _cell(name, items, fills)
    if len(set(lengths)) == 1:
        return flat.reshape(len(array), lengths[0])
    return [piece.copy() for piece in np.split(flat, np.cumsum(lengths[:-1], dtype=np.int64))]


def _entries(name: str, array: Any, fills: Fills) -> list[Cell]:
    """Cells, with a bare None for a null, as the values of one key of dict cells are."""
    array = _filled(name, _plain(array), fills)
    if not _has_nulls(array):
        return list(cells_of(to_column(name, array, fills)))
    cells: list[Cell] = []
    # Run by run, because pyarrow can slice every type but cannot filter them all.
    for is_valid, run in itertools.groupby(array.is_valid().to_pylist()):
        part = array.slice(len(cells), len(list(run)))
        cells.extend(cells_of(to_column(name, part, fills)) if is_valid else [None] * len(part))
    return cells


def _cell(name: str, array: Any, fills: Fills) -> Cell:
    """A whole array as one cell, with its values along the first axis."""
    array = _filled(name, _plain(array), fills)
    kind = array.type
    if _has_nulls(array):
        return Boxed(_objects(name, array, fills))
    if types.is_struct(kind):
        return {key: _cell(f"{name}.{key}", field, fills) for key, field in _fields(array)}
    if _is_text(kind):
        return texts_cell(array.to_pylist(), (len(array),))
    if isinstance(kind, pa.FixedShapeTensorType):
        return folded(_cell(name, array.storage.flatten(), fills), (len(array), *kind.shape))
    if (is_binary := _is_binary(kind)) or _is_list(kind):
        values = array.to_pylist() if is_binary else []
        lengths = set(map(len, values) if is_binary else _lengths(array))
        if len(lengths) > 1:
            return Boxed(_objects(name, array, fills))
        flat = _bytes(b"".join(values)) if is_binary else _cell(name, array.flatten(), fills)
        return folded(flat, (len(array), max(lengths, default=0)))
    return np.empty(0) if types.is_null(kind) else np.array(array.to_numpy(zero_copy_only=False))


def _objects(name: str, array: Any, fills: Fills) -> list[Any]:
    """Python's values for what no array can hold. Fills apply, and times are still counts."""
    array = _filled(name, _plain(array), fills)
    kind = array.type
    if isinstance(kind, pa.FixedShapeTensorType):
        rows = _objects(name, array.storage, fills)
        return [row and nested(row, tuple(kind.shape)) for row in rows]
    if _is_list(kind):
        items = iter(_objects(name, array.flatten(), fills))
        return [None if n is None else list(itertools.islice(items, n)) for n in _lengths(array)]
    if types.is_struct(kind):
        fields = {key: _objects(f"{name}.{key}", field, fills) for key, field in _fields(array)}
        return [
            {key: values[row] for key, values in fields.items()} if is_valid else None
            for row, is_valid in enumerate(array.is_valid().to_pylist())
        ]
    return array.to_pylist()


def _has_nulls(array: Any) -> bool:
    """Those among floats do not count, since they become NaN."""
    return array.null_count > 0 and not types.is_floating(array.type)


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


def _filled(name: str, array: Any, fills: Fills) -> Any:
    """A plain array whose nulls at the top level are replaced, if there is a fill for them."""
    kind = array.type
    if not (array.null_count or types.is_null(kind)):
        return array
    if (stand_in := _stand_in(kind, fills.get(name))) is not None:
        # pyarrow's fill_null lacks float16, and its take lacks lists of views.
        if _is_list(kind):
            offsets = np.cumsum([0, *(length or 0 for length in _lengths(array))], dtype=np.int64)
            return pa.LargeListArray.from_arrays(offsets, array.flatten())
        rows = np.where(array.is_valid(), np.arange(len(array)), len(array))
        return pa.concat_arrays([array.cast(stand_in.type), stand_in]).take(rows)
    return array


def _stand_in(kind: Any, fill: Any) -> Any:
    """An array of the one value that replaces a null of this type, or None if `fill` gives none."""
    if fill is None:
        return None
    if types.is_list(kind) or types.is_large_list(kind):
        return pa.array([[]], kind)
    if _is_text(kind) or _is_binary(kind):
        wanted, wide = (str, pa.large_string()) if _is_text(kind) else (bytes, pa.large_binary())
        return pa.array([fill], wide) if type(fill) is wanted else None
    if types.is_null(kind):
        return None if fill == [] else pa.array(np.array([fill]) if type(fill) is int else [fill])
    if not _is_number(kind):
        return None
    dtype = pa.array([], kind).to_numpy(zero_copy_only=False).dtype
    return pa.array(np.array([fill], dtype)) if nulls.fits(fill, dtype) else None


def _levels(name: str, array: Any) -> Iterator[tuple[str, Any]]:
    """The plain type of an array, and those of its items and fields, with the name of each."""
    array = _plain(array)
    yield name, array.type
    if isinstance(array.type, pa.FixedShapeTensorType):
        yield from _levels(name, array.storage)
    elif _is_list(array.type):
        yield from _levels(name, array.flatten())
    elif types.is_struct(array.type):
        for key, field in _fields(array):
            yield from _levels(f"{name}.{key}", field)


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
