"""From one feature of several records to one column."""

import math
from dataclasses import replace

import numpy as np

from streamds.core.cells import TEXT_KINDS, Boxed, Cell, DType, dtype_name, unboxed
from streamds.core.columns import Column, are_alike, cells_of, stack_if_alike
from streamds.core.errors import InputError
from streamds.formats.exact_cells import texts_cell
from streamds.formats.schema import Field, Shape
from streamds.formats.tfrecord.example import (
    Features,
    Kind,
    byte_strings,
    features_of,
    kind_of,
    lone_strings,
    packed_numbers,
)
from streamds.formats.tfrecord.slices import Slices
from streamds.formats.tfrecord.varints import decode_varints

MAX_PADDING_BYTES = 256 * 2**20

NATURAL_TYPES: dict[Kind, DType] = {
    Kind.BYTES: np.dtype(np.uint8),
    Kind.FLOAT: np.dtype(np.float32),
    Kind.INT64: np.dtype(np.int64),
}


def decode_column(features: Features, field: Field, kind: Kind | None, pad: bool) -> Column:
    """Each feature as a cell of the field's type and shape.

    Args:
        kind: What all the features must be. None means whatever the first is.
        pad: Whether to pad a feature's byte strings to the longest before joining them.
    """
    if field.dtype.kind in TEXT_KINDS:
        return _text_column(byte_strings(features), field)
    kinds = (kind_of(features.encoded[row]) for row in range(len(features.encoded)))
    kind = kind or next(filter(None, kinds), Kind.INT64)
    if kind is Kind.INT64:
        return _number_column(*decode_varints(packed_numbers(features, kind)), field)
    if kind is Kind.FLOAT:
        return _number_column(packed_numbers(features, kind), np.dtype("<f4"), field)
    if not (field.raw or field.dtype == np.uint8):
        raise InputError(
            f"a bytes_list can be read as uint8, string or bytes, not as {dtype_name(field.dtype)}"
        )
    if (strings := lone_strings(features)) is None:
        lists = _padded(byte_strings(features)) if pad else byte_strings(features)
        strings = Slices.of(list(map(b"".join, lists)))
    field = replace(field, lone_scalar=field.lone_scalar and field.raw)  # A byte stays flat.
    return _number_column(strings, np.dtype("<f8" if field.raw else "u1"), field)


def decode_steps(steps: list[bytes], field: Field, kind: Kind | None, pad: bool) -> Cell:
    """A feature list as one cell, whose first axis is its steps. It is a list if they differ."""
    shape = field.shape
    if shape is not None and shape[:1] not in ((-1,), (len(steps),)):
        raise InputError(
            f"its {len(steps)} step(s) do not fit the schema's shape {list(shape)}; "
            "a -1 first would allow any number"
        )
    if not steps:  # Without a schema it has the rank of the others. A schema's may be a feature.
        shape = shape or ((0, 0) if kind else (0,))
        return np.empty([max(axis, 0) for axis in shape], field.dtype)
    column = decode_column(features_of(steps), replace(field, shape=shape and shape[1:]), kind, pad)
    if isinstance(column, np.ndarray):
        return column
    cells = list(cells_of(column))
    if field.dtype.kind in TEXT_KINDS:
        return Boxed([unboxed(cell).tolist() for cell in cells])
    return np.stack(cells) if are_alike(cells) else Boxed(cells)


def _number_column(lists: Slices, stored: DType, field: Field) -> Column:
    """Each list's bytes, read as the `stored` type and cast to the field's."""
    counts, leftovers = np.divmod(lists.sizes, stored.itemsize)
    if np.count_nonzero(leftovers):
        raise InputError(f"its bytes are not a whole number of {stored.name} values")
    with np.errstate(all="ignore"):
        if (matrix := lists.matrix()) is not None:
            values = matrix.view(stored).astype(field.dtype, copy=False)
            return values.reshape(len(lists), *_shape_for(field, int(counts[0])))
        shapes = {count: _shape_for(field, count) for count in dict.fromkeys(counts.tolist())}
        # Copies, so that a row which is kept does not keep the whole block.
        return [
            np.ndarray(shapes[count], stored, lists.data, start).astype(field.dtype)
            for count, start in zip(counts.tolist(), lists.starts.tolist(), strict=True)
        ]


def _text_column(lists: list[list[bytes]], field: Field) -> Column:
    cells, kind = [], str if field.dtype.kind == "U" else bytes
    for strings in lists:
        try:
            items = [each.decode() for each in strings] if kind is str else strings
        except UnicodeDecodeError as error:
            raise InputError(f"it is not UTF-8 text, so read it as uint8: {error}") from None
        cells.append(texts_cell(items, _shape_for(field, len(items)), kind))
    return stack_if_alike(cells)


def _padded(lists: list[list[bytes]]) -> list[list[bytes]]:
    _check_padding(lists)
    widths = (max(map(len, strings), default=0) for strings in lists)
    return [[s.ljust(width) for s in strings] for strings, width in zip(lists, widths, strict=True)]


def _check_padding(lists: list[list[bytes]]) -> None:
    """One long string among many short ones is a small record but a huge array."""
    lengths = (list(map(len, strings)) for strings in lists if len(strings) > 1)
    padding = sum(max(each) * len(each) - sum(each) for each in lengths)
    if padding > MAX_PADDING_BYTES:
        raise InputError(
            f"padding its strings to the longest would add {padding} bytes, "
            f"which is over the limit of {MAX_PADDING_BYTES}; "
            "pass a schema that gives it the type string or bytes"
        )


def _shape_for(field: Field, count: int) -> Shape:
    if field.shape is None:
        return () if field.lone_scalar and count == 1 else (count,)
    known = math.prod(axis for axis in field.shape if axis != -1)
    shape = tuple(count // max(known, 1) if axis == -1 else axis for axis in field.shape)
    if math.prod(shape) != count:
        raise InputError(
            f"its {count} value(s) do not fit the schema's shape {list(field.shape)}; "
            "a -1 there would allow any length"
        )
    return shape
