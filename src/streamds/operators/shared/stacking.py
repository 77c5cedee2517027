"""Making one row of a batch of rows: stacking them, after padding if that is asked for."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from streamds.core import checks
from streamds.core.cells import TEXT_KINDS, Array, Cell, dtype_name, kind_of
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, are_alike, cells_of
from streamds.core.errors import InputError
from streamds.core.failures import Fault


class Unstackable(InputError):
    """The cell at `index` differs from the first of its batch."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


def stack(name: str, cells: Column) -> Cell:
    """One cell with a new first axis, in this machine's byte order. Dicts go key by key."""
    if isinstance(cells, np.ndarray):
        return cells if cells.dtype.isnative else cells.astype(cells.dtype.newbyteorder())
    if are_alike(cells):
        return stack(name, np.array(cells))
    first = cells[0]
    expected = _layout(first)
    for index, cell in enumerate(cells):
        if _layout(cell) != expected:
            raise Unstackable(
                f"column {name!r} has {_describe(cell)} here, but {_describe(first)} in the first"
                " row of the batch; resize or cast the rows, or use padded_batch(pad_info={})",
                index,
            )
    if isinstance(first, dict):
        return {key: stack(f"{name}.{key}", [cell[key] for cell in cells]) for key in first}
    return None if first is None else np.array(cells)


def _layout(cell: Cell) -> object:
    if isinstance(cell, np.ndarray):
        return cell.shape, cell.dtype.kind, 0 if cell.dtype.kind in "US" else cell.itemsize
    return None if cell is None else cell.keys()


def _describe(cell: Cell) -> str:
    if isinstance(cell, np.ndarray):
        return f"shape {cell.shape} and type {dtype_name(cell.dtype)}"
    return "None" if cell is None else f"a dict with the keys {list(cell)}"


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


def padded(name: str, column: Column, shape: PadShape, value: Any) -> Array:
    """The cells stacked, each padded or cut at its end. An axis of None fits the longest."""
    cells = list(cells_of(column))
    first = cells[0]
    _check_alike(name, cells, shape)
    longest = list(map(max, zip(*[cell.shape for cell in cells], strict=True)))
    target = [
        axis or most for axis, most in zip(shape or [None] * first.ndim, longest, strict=True)
    ]
    fill = _fill(name, value, cells)
    batch = np.full((len(cells), *target), fill, fill.dtype)
    if first.ndim == 1 and target >= longest:  # As with tokens, where the general way is slow.
        for index, cell in enumerate(cells):
            batch[index, : len(cell)] = cell
        return batch
    for index, cell in enumerate(cells):
        corner: tuple[slice, ...] = tuple(map(slice, map(min, cell.shape, target)))
        batch[index, ...][corner] = cell[corner]
    return batch


def _check_alike(name: str, cells: list[Cell], shape: PadShape) -> None:
    first = cells[0]
    for index, cell in enumerate(cells):
        if not isinstance(cell, np.ndarray):
            raise Unstackable(f"column {name!r} holds dicts, which cannot be padded", index)
        if index and cell.dtype is first.dtype and cell.ndim == first.ndim:
            continue
        if kind_of(cell) != kind_of(first):
            expected = kind_of(first)
        elif shape is not None and cell.ndim != len(shape):
            expected = f"a pad shape of {shape}"
        else:
            continue
        raise Unstackable(f"column {name!r} has {kind_of(cell)}, against {expected}", index)


def _fill(name: str, value: Any, cells: list[Array]) -> Array:
    dtype = np.result_type(*{cell.dtype for cell in cells})
    if value is None:
        return np.zeros((), dtype)
    fill = np.array(value)
    if dtype.kind in TEXT_KINDS and fill.dtype.kind == dtype.kind:
        return fill.astype(np.result_type(dtype, fill.dtype))
    if dtype.kind not in TEXT_KINDS and fill.dtype.kind not in TEXT_KINDS:
        with np.errstate(all="ignore"), contextlib.suppress(OverflowError):
            cast = fill.astype(dtype)
            if dtype.kind == "f" or cast.item() == value:
                return cast
    raise InputError(f"column {name!r} is {dtype_name(dtype)}, which cannot hold the pad {value!r}")


def collate(group: Chunk, names: Iterable[str], pad_info: PadInfo | None = None) -> dict[str, Cell]:
    """The named columns stacked. Those in `pad_info` are padded, or all if it is empty."""
    cells = {}
    for name in names:
        column = group.columns[name]
        try:
            if pad_info is not None and (name in pad_info or not pad_info):
                cells[name] = padded(name, column, *pad_info.get(name, (None, None)))
            else:
                cells[name] = stack(name, column)
        except Unstackable as error:
            raise Fault(
                error, int(group.positions[error.index]), group.origin(error.index)
            ) from None
    return cells
