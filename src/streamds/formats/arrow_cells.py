"""From Arrow arrays to cells."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from streamds.core.cells import Array, Boxed, Cell
from streamds.core.columns import Column, cells_of, stack_if_alike
from streamds.formats import nulls
from streamds.formats.arrow_arrays import fields_of, items_of, offsets_of, taken, unwrapped
from streamds.formats.arrow_types import (
    is_binary,
    is_list,
    is_number,
    is_tensor,
    is_text,
    is_time,
    type_name,
)
from streamds.formats.exact_cells import folded, nested, text_column, texts_cell
from streamds.formats.nulls import Fills


def check_fills(kinds: dict[str, Any], fills: Fills) -> None:
    """Each fill must be for one of these columns or their fields, and suit its type."""
    found: dict[str, list[Any]] = {}
    for column, kind in kinds.items():
        for name, level in _levels(column, pa.nulls(0, kind)):
            found.setdefault(name, []).append(level)
    nulls.check_names(fills, found)
    for name, fill in fills.items():
        # Any fill empties a null list, but only [] is meant for the list and not for its items.
        levels = [kind for kind in found[name] if is_list(kind) == (fill == [])]
        if not any(_stand_in(kind, fill) is not None for kind in levels):
            raise nulls.unfit(name, fill, type_name(name, found[name][0]))


def to_column(name: str, array: Any, fills: Fills) -> Column:
    """One cell for each of an array's values, in memory of our own."""
    array = _filled(name, _plain(array), fills)
    kind = array.type
    if _has_nulls(array):
        return [Boxed(None) if cell is None else cell for cell in _entries(name, array, fills)]
    if is_text(kind):
        return text_column(array.to_pylist())
    if is_binary(kind):
        return list(map(_bytes, array.to_pylist()))
    if types.is_struct(kind):
        return _dicts({key: _entries(f"{name}.{key}", f, fills) for key, f in fields_of(array)})
    if is_tensor(kind):
        if isinstance(block := _cell(name, array, fills), np.ndarray):
            return block
        cells = _cells(name, items_of(array.storage), offsets_of(array.storage).tolist(), fills)
        return [folded(cell, tuple(kind.shape)) for cell in cells]
    if not is_list(kind):
        return _cell(name, array, fills)
    items, offsets = _filled(name, items_of(array), fills), offsets_of(array)
    if is_number(kind.value_type) and not _has_nulls(items) and not np.diff(offsets, 2).any():
        return _cell(name, items, fills).reshape(len(array), offsets[1])
    return stack_if_alike(_cells(name, items, offsets.tolist(), fills))


def _entries(name: str, array: Any, fills: Fills) -> list[Cell]:
    """Cells, with a bare None for a null, as the values of one key of dict cells are."""
    array = _filled(name, _plain(array), fills)
    if not _has_nulls(array):
        return list(cells_of(to_column(name, array, fills)))
    are_valid = array.is_valid().to_numpy(zero_copy_only=False)
    valid = are_valid.any() and taken(array, np.flatnonzero(are_valid))
    cells = iter(cells_of(to_column(name, valid, fills)) if valid else ())
    return [next(cells) if is_valid else None for is_valid in are_valid.tolist()]


def _cell(name: str, array: Any, fills: Fills) -> Cell:
    """A whole array as one cell, with its values along the first axis."""
    return _cells(name, array, [0, len(array)], fills)[0]


def _cells(name: str, array: Any, offsets: list[int], fills: Fills) -> list[Cell]:
    """A cell for each stretch of an array between offsets, with its values along the first axis.

    All are made at once, since each call to pyarrow costs more than a short row does.
    """
    array = _filled(name, _plain(array), fills)
    kind, spans = array.type, list(itertools.pairwise(offsets))
    if _has_nulls(array):
        are_valid = array.is_valid().to_numpy(zero_copy_only=False)
        before = np.concatenate([[0], are_valid.cumsum()])[offsets].tolist()
        cells = _cells(name, taken(array, np.flatnonzero(are_valid)), before, fills)
        are_whole = np.diff(before) == np.diff(offsets)
        return _or_objects(cells, are_whole.tolist(), _objects(name, array, fills), spans)
    if types.is_struct(kind):
        return _dicts({k: _cells(f"{name}.{k}", f, offsets, fills) for k, f in fields_of(array)})
    if is_text(kind):
        texts = array.to_pylist()
        return [texts_cell(texts[start:stop], (stop - start,)) for start, stop in spans]
    if is_tensor(kind):
        size = kind.storage_type.list_size
        cells = _cells(name, items_of(array.storage), [each * size for each in offsets], fills)
        return [folded(c, (b - a, *kind.shape)) for c, (a, b) in zip(cells, spans, strict=True)]
    if is_binary(kind):
        values = array.to_pylist()
        lengths = list(map(len, values))
        cells = [_bytes(b"".join(values[start:stop])) for start, stop in spans]
    elif is_list(kind):
        inner = offsets_of(array)
        lengths = np.diff(inner).tolist()
        cells = _cells(name, items_of(array), inner[offsets].tolist(), fills)
    else:
        flat = np.empty(0) if types.is_null(kind) else array.to_numpy(zero_copy_only=False)
        return [flat[start:stop].copy() for start, stop in spans]
    are_even = [len(set(lengths[start:stop])) < 2 for start, stop in spans]
    cells = [
        folded(cell, (stop - start, lengths[start] if start < stop else 0)) if is_even else None
        for cell, is_even, (start, stop) in zip(cells, are_even, spans, strict=True)
    ]
    return (
        cells
        if all(are_even)
        else _or_objects(cells, are_even, _objects(name, array, fills), spans)
    )


def _or_objects(
    cells: list[Cell], are_kept: list[bool], objects: list[Any], spans: list[tuple[int, int]]
) -> list[Cell]:
    rows = zip(cells, are_kept, spans, strict=True)
    return [
        cell if is_kept else Boxed(objects[start:stop]) for cell, is_kept, (start, stop) in rows
    ]


def _dicts(fields: dict[str, list[Any]]) -> list[Cell]:
    rows = zip(*fields.values(), strict=True)
    return list(map(dict, map(zip, itertools.repeat(fields), rows)))


def _objects(name: str, array: Any, fills: Fills) -> list[Any]:
    """Python's values for what no array can hold. Fills apply, and times are still counts."""
    array = _filled(name, _plain(array), fills)
    kind = array.type
    if is_tensor(kind):
        rows = _objects(name, array.storage, fills)
        return [row and nested(row, tuple(kind.shape)) for row in rows]
    values: list[Any]
    if is_list(kind):
        items = _objects(name, items_of(array), fills)
        values = [items[a:b] for a, b in itertools.pairwise(offsets_of(array).tolist())]
    elif types.is_struct(kind):
        values = _dicts({key: _objects(f"{name}.{key}", f, fills) for key, f in fields_of(array)})
    elif is_number(kind) and (types.is_float16(kind) or not array.null_count):
        values = array.to_numpy(zero_copy_only=False).tolist()
    else:
        return array.to_pylist()
    if array.null_count:
        for row in np.flatnonzero(array.is_null().to_numpy(zero_copy_only=False)):
            values[row] = None
    return values


def _has_nulls(array: Any) -> bool:
    """Those among floats do not count, since they become NaN."""
    return array.null_count > 0 and not types.is_floating(array.type)


def _plain(array: Any) -> Any:
    """The same values as numbers, text, binary, lists, structs or tensors."""
    array = unwrapped(array)
    kind = array.type
    if types.is_decimal(kind):
        return array.cast(pa.string())
    if is_time(kind):
        return array.view(pa.int32() if kind.bit_width == 32 else pa.int64()).cast(pa.int64())
    return array


def _filled(name: str, array: Any, fills: Fills) -> Any:
    """A plain array whose nulls at the top level are replaced, if there is a fill for them."""
    kind = array.type
    if not (array.null_count or types.is_null(kind)):
        return array
    if (stand_in := _stand_in(kind, fills.get(name))) is not None:
        # pyarrow's fill_null lacks float16, and its take lacks lists of views.
        if is_list(kind):
            return pa.LargeListArray.from_arrays(offsets_of(array), items_of(array))
        rows = np.where(array.is_valid(), np.arange(len(array)), len(array))
        return pa.concat_arrays([array.cast(stand_in.type), stand_in]).take(rows)
    return array


def _stand_in(kind: Any, fill: Any) -> Any:
    """An array of the one value that replaces a null of this type, or None if `fill` gives none."""
    if fill is None:
        return None
    if is_list(kind) and not types.is_fixed_size_list(kind):
        return pa.array([[]], pa.list_(pa.null()))
    if is_text(kind) or is_binary(kind):
        wanted, wide = (str, pa.large_string()) if is_text(kind) else (bytes, pa.large_binary())
        return pa.array([fill], wide) if type(fill) is wanted else None
    if types.is_null(kind):
        return None if fill == [] else pa.array(np.array([fill]) if type(fill) is int else [fill])
    if not is_number(kind):
        return None
    dtype = pa.array([], kind).to_numpy(zero_copy_only=False).dtype
    return pa.array(np.array([fill], dtype)) if nulls.fits(fill, dtype) else None


def _levels(name: str, array: Any) -> Iterator[tuple[str, Any]]:
    """The plain type of an array, and those of its items and fields, with the name of each."""
    array = _plain(array)
    yield name, array.type
    if is_tensor(array.type):
        yield from _levels(name, array.storage)
    elif is_list(array.type):
        yield from _levels(name, items_of(array))
    elif types.is_struct(array.type):
        for key, field in fields_of(array):
            yield from _levels(f"{name}.{key}", field)


def _bytes(value: bytes) -> Array:
    return np.frombuffer(value, np.uint8).copy()
