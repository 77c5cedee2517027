"""Making one row of a batch of rows that differ in size."""

import contextlib
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from streamds.core import checks
from streamds.core.cells import (
    Array,
    Boxed,
    Cell,
    DType,
    as_dict_cell,
    dtype_name,
    kind_of,
    unboxed,
)
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, cells_of
from streamds.core.conversion import array_cell, as_array, is_text, text_array, type_name
from streamds.core.errors import InputError
from streamds.core.failures import Fault
from streamds.core.ragged import Ragged, flat_array
from streamds.graph.node import Names, require_columns
from streamds.operators.shared.stacking import Unstackable, check_layouts, stack

Side: TypeAlias = Literal["right", "left"]
PadShape: TypeAlias = tuple[int | None, ...] | None
PadInfo: TypeAlias = dict[str, tuple[PadShape, Any]]


def checked_pad_info(pad_info: Any) -> PadInfo:
    if not isinstance(pad_info, Mapping) or not all(isinstance(name, str) for name in pad_info):
        raise checks.wrong_type("pad_info", "a dict from column names to (shape, value)", pad_info)
    return {name: _checked_entry(f"pad_info[{name!r}]", entry) for name, entry in pad_info.items()}


def _checked_entry(name: str, entry: Any) -> tuple[PadShape, Any]:
    if entry is None:
        return None, None
    if not isinstance(entry, tuple):
        raise checks.wrong_type(name, "a tuple (shape, value)", entry)
    if len(entry) != 2:
        raise checks.wrong_value(name, "a tuple (shape, value)", entry)
    shape, value = entry
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, int | float | str | bytes | None):
        raise checks.wrong_type(f"the value in {name}", "a number, text or None", value)
    if shape is None:
        return None, value
    axes = checks.sequence(f"the shape in {name}", shape)
    return tuple(checks.optional_integer(f"an axis in {name}", axis, 1) for axis in axes), value


@dataclass(frozen=True)
class Padding:
    """The arguments that say how to pad.

    Attributes:
        info: The columns to pad, or the keys in them, as ``"column.key"``. All, if it is empty.
        masks: For some of those, the name of a new column that is True where nothing was added.
    """

    info: PadInfo
    side: Side
    masks: Mapping[str, str]

    @classmethod
    def checked(cls, pad_info: Any, pad_side: Any, mask_columns: Any) -> Self:
        checks.choice("pad_side", pad_side, ("right", "left"))
        masks = {} if mask_columns is None else mask_columns
        if not isinstance(masks, Mapping):
            allowed = "a dict from padded columns to the names of their masks"
            raise checks.wrong_type("mask_columns", allowed, masks)
        if masks:
            checks.column_names("the keys of mask_columns", list(masks))
            checks.column_names("the values of mask_columns", list(masks.values()))
        info = checked_pad_info(pad_info)
        for name in masks if info else ():
            if not any(name == padded or name.startswith(f"{padded}.") for padded in info):
                raise ValueError(f"mask_columns names {name!r}, which pad_info does not pad")
        return cls(info, pad_side, dict(masks))

    def columns(self, before: Names) -> Names:
        named = [*self.info, *self.masks]
        require_columns((name for name in named if not _is_within(name, before)), before)
        for name in self.masks.values():
            if name in before:
                raise InputError(
                    f"the mask {name!r} has the name of a column that is there already"
                )
        return (*before, *self.masks.values())

    def to_length(self, length: int) -> Self:
        """With that length for each axis that would fit the longest row."""
        info = {
            name: (shape and tuple(axis or length for axis in shape), value)
            for name, (shape, value) in self.info.items()
        }
        return replace(self, info=info)


def collate(rows: Chunk, names: Iterable[str], padding: Padding | None = None) -> dict[str, Cell]:
    """The named columns as one row, followed by any masks."""
    try:
        if padding is None:
            return {name: stack(name, rows.columns[name]) for name in names}
        batch = _PaddedBatch(padding)
        default = None if padding.info else (None, None)
        cells = {name: batch.cell(name, rows.columns[name], default) for name in names}
        return cells | batch.masks()
    except Unstackable as error:
        raise Fault(error, *rows.whereabouts(error.index)) from None


def pad_chunk(rows: Chunk, names: Names, size: int, padding: Padding) -> dict[str, Column] | None:
    """Every `size` rows as a batch, at once. None unless all columns are numbers in one array."""
    columns: dict[str, Column] = {}
    masks: dict[str, list[Array]] = {}
    for name in names:
        column, entry = (
            rows.columns[name],
            padding.info.get(name, None if padding.info else (None, None)),
        )
        if isinstance(column, Ragged) and entry is not None and entry[0] in (None, (None,)):
            fill = checked_fill(name, entry[1], column.flat.dtype)
            columns[name], masks[name] = _pad_vectors(column, size, fill, padding.side)
        elif isinstance(column, np.ndarray) and (
            entry is None or not (entry[0] or column.ndim > 1)
        ):
            columns[name] = stack(name, column).reshape(-1, size, *column.shape[1:])
        else:
            return None
    if not (padding.info.keys() <= columns.keys() and padding.masks.keys() <= masks.keys()):
        return None
    return columns | {mask: masks[name] for name, mask in padding.masks.items()}


def _pad_vectors(
    rows: Ragged, size: int, fill: Array, side: Side
) -> tuple[list[Array], list[Array]]:
    """Batches of tokens and their masks, with no Python for each row. They lie end to end."""
    lengths = rows.lengths
    widths = lengths.reshape(-1, size).max(axis=1)
    runs = np.empty((len(lengths), 2), np.int64)
    is_token = np.zeros(runs.shape, bool)
    tokens = 0 if side == "right" else 1
    runs[:, tokens], runs[:, 1 - tokens] = lengths, widths.repeat(size) - lengths
    is_token[:, tokens] = True
    mask = is_token.repeat(runs.ravel())
    padded = flat_array(len(mask), fill.dtype)
    padded.fill(fill)
    padded[mask] = rows.flat
    ends = (widths.cumsum() * size).tolist()
    spans = list(itertools.pairwise([0, *ends]))

    def batches(flat: Array) -> list[Array]:
        return [flat[start:end].reshape(size, (end - start) // size) for start, end in spans]

    return batches(padded), batches(mask)


def lengths_of(column: Column, of_scalars: int = 0) -> Array:
    """Each cell's first axis, up to the first cell that has none. For -1, scalars have none."""
    if isinstance(column, Ragged):
        return column.lengths
    if isinstance(column, np.ndarray) and column.ndim > 1:
        return np.full(len(column), column.shape[1])
    lengths = (_first_axis(cell, of_scalars) for cell in cells_of(column))
    return np.fromiter(itertools.takewhile(lambda length: length >= 0, lengths), np.int64)


def _first_axis(cell: Cell, of_scalars: int) -> int:
    value = cell.value if isinstance(cell, Boxed) else cell
    if isinstance(value, list | tuple):
        return len(value)
    if isinstance(value, int | float | str | bytes):
        return of_scalars
    return (*value.shape, of_scalars)[0] if hasattr(value, "shape") else -1


class _PaddedBatch:
    def __init__(self, padding: Padding) -> None:
        self._padding = padding
        self._masks: dict[str, Array] = {}
        self._seen: set[str] = set()

    def cell(self, name: str, column: Column, inherited: tuple[PadShape, Any] | None) -> Cell:
        info = self._padding.info
        self._seen.add(name)
        entry = info.get(name, inherited)
        if entry is None and not any(_is_within(each, [name]) for each in info):
            return stack(name, column)
        shape, value = entry or (None, None)
        if entry is not None and isinstance(column, Ragged) and (shape is None or len(shape) == 1):
            return self._vectors(name, column, shape[0] if shape else None, value)
        cells = list(cells_of(column))
        values = [cell.value if isinstance(cell, Boxed) else cell for cell in cells]
        if all(isinstance(each, Mapping) for each in values):
            if any(isinstance(cell, Boxed) for cell in cells):
                values = [as_dict_cell(cell) for cell in cells]
            if not info and any(each.keys() != values[0].keys() for each in values):
                return stack(name, cells)
            check_layouts(name, values)
            return {k: self.cell(f"{name}.{k}", [v[k] for v in values], entry) for k in values[0]}
        if entry is None:
            return stack(name, column)
        arrays = [_array_of(each) for each in values]
        for index, array in enumerate(arrays):
            is_wanted = name in (*info, *self._padding.masks) or hasattr(
                values[index], "__dlpack__"
            )
            if array is None and is_wanted:
                problem = f"column {name!r} has {kind_of(cells[index])}, which cannot be padded"
                raise Unstackable(problem, index)
        found = [array for array in arrays if array is not None]
        has_axes = shape or any(array.ndim for array in found)
        if len(found) < len(arrays) or not (has_axes or name in self._padding.masks):
            return stack(name, cells)
        if value is not None and all(_is_untyped(cell, value) for cell in cells):
            found = [np.empty(0, np.array(value).dtype)] * len(cells)
        return self._arrays(name, _alike(name, found, shape, cells), shape, value)

    def masks(self) -> dict[str, Cell]:
        for name in (*self._padding.info, *self._padding.masks):
            if name not in self._seen:
                raise InputError(f"there is no {name!r} to pad: its column has no such key")
            if name in self._padding.masks and name not in self._masks:
                raise InputError(
                    f"{name!r} holds dicts, so name the key to mask, as in '{name}.ids'"
                )
        return {mask: self._masks[name] for name, mask in self._padding.masks.items()}

    def _vectors(self, name: str, rows: Ragged, width: int | None, value: Any) -> Array:
        """As with tokens, with no Python for each row."""
        lengths = rows.lengths
        longest = int(lengths.max())
        if width is not None and width < longest:
            return self._arrays(name, list(rows), (width,), value)
        steps = np.arange(width or longest)
        mask = (steps if self._padding.side == "right" else steps[::-1]) < lengths[:, np.newaxis]
        batch = np.full(mask.shape, checked_fill(name, value, rows.flat.dtype))
        batch[mask], self._masks[name] = rows.flat, mask
        return batch

    def _arrays(self, name: str, arrays: list[Array], shape: PadShape, value: Any) -> Cell:
        """Each is cut at its end if it is too long. Only the first axis has a side to choose."""
        longest = list(map(max, zip(*[array.shape for array in arrays], strict=True)))
        target = [
            axis or most for axis, most in zip(shape or [None] * len(longest), longest, strict=True)
        ]
        texts = is_text(first := max(arrays, key=np.size)) and type_name(first)
        fill = _text_fill(name, value, texts) if texts else checked_fill(name, value, first.dtype)
        batch = np.full((len(arrays), *target), fill)
        mask = np.zeros(batch.shape[:2], bool)
        for index, array in enumerate(arrays):
            corner = place = tuple(map(slice, map(min, array.shape, target)))
            if self._padding.side == "left" and corner:
                place = (slice(target[0] - corner[0].stop, None), *corner[1:])
            batch[index, ...][place], mask[index, ...][place[:1]] = array[corner], True
        self._masks[name] = mask
        if not texts:
            return batch
        if not batch.size:
            return batch.astype(str if texts == "string" else bytes)
        return array_cell(text_array(batch.ravel().tolist()).reshape(batch.shape))


def _is_within(name: str, columns: Iterable[str]) -> bool:
    return any(name.startswith(f"{column}.") for column in columns)


def _is_untyped(cell: Cell, pad: Any) -> bool:
    """Whether it is an empty list. One that has been converted looks like float64."""
    if isinstance(cell, Boxed):
        return type(cell.value) is list and not cell.value
    return isinstance(pad, str | bytes) and (cell.shape, cell.dtype) == ((0,), np.float64)


def _array_of(value: Any) -> Array | None:
    """Padding is asked for by name, so a framework's tensor is converted too."""
    if type(value) is np.ndarray:
        return value if value.dtype != object or is_text(value) else None
    is_tensor = hasattr(value, "__dlpack__") or isinstance(value, list | tuple)
    return as_array(value, only_plain=not is_tensor)


def _alike(name: str, arrays: list[Array], shape: PadShape, cells: list[Cell]) -> list[Array]:
    """An empty list has no type or rank of its own, and plain numbers share the widest type."""
    first = next((array for array in arrays if array.size), max(arrays, key=np.ndim))
    if len({array.dtype for array in arrays}) > 1 and any(
        type(unboxed(c)) in (list, tuple) for c in cells
    ):
        flat = as_array([item for array in arrays for item in array.ravel().tolist()])
        if flat is not None and not is_text(flat):
            arrays, first = [array.astype(flat.dtype) for array in arrays], first.astype(flat.dtype)
    kind, result = (type_name(first), first.ndim), []
    for index, array in enumerate(arrays):
        if array.dtype is not first.dtype or array.ndim != first.ndim:
            if not array.size and array.ndim in (1, first.ndim) and first.ndim:
                array = np.empty((*array.shape, *[0] * (first.ndim - array.ndim)), first.dtype)
            elif (type_name(array), array.ndim) != kind:
                raise Unstackable(
                    f"column {name!r} has {_kind(array)}, against {_kind(first)}", index
                )
        result.append(array)
    if shape is not None and first.ndim != len(shape):
        if first.size or first.ndim != 1 or not shape:
            raise Unstackable(
                f"column {name!r} has {_kind(first)}, against a pad shape of {shape}", 0
            )
        return [array.reshape([0] * len(shape)) for array in result]
    return result


def _kind(array: Array) -> str:
    return f"{type_name(array)} of rank {array.ndim}"


def _text_fill(name: str, value: Any, kind: str) -> Array:
    empty = "" if kind == "string" else b""
    if not isinstance(value, type(empty) | None):
        raise InputError(f"column {name!r} is {kind}, which cannot hold the pad {value!r}")
    return np.array(value or empty, object)


def checked_fill(name: str, value: Any, dtype: DType) -> Array:
    dtype = dtype.newbyteorder("=")
    if value is None:
        return np.zeros((), dtype)
    if not isinstance(value, str | bytes):
        with np.errstate(all="ignore"), contextlib.suppress(OverflowError):
            cast = np.array(value).astype(dtype)
            if dtype.kind == "f" or cast.item() == value:
                return cast
    raise InputError(f"column {name!r} is {dtype_name(dtype)}, which cannot hold the pad {value!r}")
